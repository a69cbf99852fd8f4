//! A table's identity: its name, the topics that it is for, and its key. Rows are checked against it before they are
//! encoded, because ClickHouse would accept them and silently replace other rows.

pub mod filled;
pub mod key;
pub mod names;
#[cfg(test)]
mod tests;
pub mod topics;
