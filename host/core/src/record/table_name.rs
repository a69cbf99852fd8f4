//! The name of a ClickHouse table.

use crate::text::printable;
use std::fmt;
use std::sync::Arc;

/// It prints as `database.table` without quotes or control characters, which suits messages but not SQL.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub database: Arc<str>,
    pub table: Arc<str>,
}

impl TableName {
    pub fn new(database: &str, table: &str) -> Self {
        Self {
            database: database.into(),
            table: table.into(),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{}.{}", self.database, self.table);
        f.write_str(&printable(&name).replace('\n', "\\n"))
    }
}
