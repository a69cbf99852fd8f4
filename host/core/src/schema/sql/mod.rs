//! Writing SQL safely, and reading the SQL that ClickHouse prints.

mod read;
mod write;

pub use read::{after_call, call, mentions, skip_to, take_word, unquote};
pub use write::{distributed, insert, is_table, name, names, on_cluster, table, text, with_macros};
