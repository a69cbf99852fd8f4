//! How to read one of wasmhouse's own tables so that nothing written through another server is missed.

use super::sql;
use crate::record::TableName;

#[derive(Debug, Clone)]
pub struct Source {
    pub table: TableName,
    /// A condition that fails the query on a replica that lags.
    pub is_caught_up: String,
    /// The cluster, if each of its shards has its own copy of the table.
    pub on_shards_of: Option<String>,
}

impl Source {
    /// What follows FROM, to read the rows of a ReplacingMergeTree for which `condition` holds. `latest_of_each` is
    /// the ORDER BY and LIMIT BY that do across shards what FINAL does within one.
    pub fn rows(&self, condition: &str, latest_of_each: &str) -> String {
        let Self {
            table,
            is_caught_up,
            on_shards_of,
        } = self;
        let here = format!(
            "{} FINAL WHERE {is_caught_up} AND {condition}",
            sql::table(table)
        );
        match on_shards_of {
            None => here,
            Some(cluster) => {
                format!(
                    "(SELECT * FROM cluster({}, view(SELECT * FROM {here})) {latest_of_each})",
                    sql::text(cluster)
                )
            }
        }
    }
}
