//! DDL statements, each with what is needed to run it safely on a cluster.

use crate::record::TableName;
use crate::schema::description::{ColumnDescription, Description};

/// Statements to run in order, and the table that they leave.
pub struct Alteration {
    pub steps: Vec<Step>,
    /// What a dry run goes on with in place of the real table.
    pub result: Description,
}

#[derive(Clone)]
pub struct Step {
    /// The table that it creates or alters.
    pub table: TableName,
    pub statement: String,
    /// The table's columns when the step was planned. On a cluster, DDL takes effect later, and counts as applied once
    /// the columns differ from these.
    pub before: Vec<ColumnDescription>,
    /// What the shards need to have before the statement may run.
    pub after: Option<ShardColumns>,
    /// If this alters a table that wasmhouse created ON CLUSTER, that cluster.
    pub created_on: Option<String>,
}

impl Step {
    pub fn creating(table: TableName, statement: String) -> Self {
        Self {
            table,
            statement,
            before: Vec::new(),
            after: None,
            created_on: None,
        }
    }
}

/// Columns that need to have the same types on all shards of a cluster.
#[derive(Clone)]
pub struct ShardColumns {
    pub cluster: String,
    pub table: TableName,
    pub columns: Vec<String>,
}
