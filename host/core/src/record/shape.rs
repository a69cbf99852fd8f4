//! What a group of rows has in common: their table and their schemas.

use super::table_name::TableName;
use std::sync::Arc;
use wasmhouse_values::schema::Schema;

/// A Connect schema, parsed once.
#[derive(Debug)]
pub struct SchemaText {
    pub text: String,
    pub tree: Schema,
}

impl PartialEq for SchemaText {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.text == other.text
    }
}

/// Where rows go and what they look like.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub table: TableName,
    pub key_schema: Option<Arc<SchemaText>>,
    pub value_schema: Option<Arc<SchemaText>>,
    /// Names and values that a plugin has attached for later stages.
    pub extras: Vec<(String, String)>,
}

impl Shape {
    /// The connector's name, if `unwrap` recognised these rows as Debezium's. The name is empty if they had no schema.
    pub fn debezium(&self) -> Option<&str> {
        self.extras
            .iter()
            .find(|(name, _)| name == "debezium")
            .map(|(_, connector)| connector.as_str())
    }
}
