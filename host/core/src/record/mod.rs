//! What flows: records from a source, the chunks that hold them, and their JSON on its way through the chain.

mod by_partition;
mod chunk;
mod flow;
mod headers;
pub mod memory;
pub mod zigzag;

pub use by_partition::ByPartition;
pub use chunk::{Chunk, Entry, Packed};
pub use flow::{Flow, Group, Lines, Row, SchemaText, Shape};
pub use headers::Headers;

use crate::problem::Problem;
use std::fmt;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: &str, index: i32) -> Self {
        Self {
            topic: topic.into(),
            index,
        }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.topic, self.index)
    }
}

/// Where to go on reading a partition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    pub offset: i64,
    /// The highest record timestamp so far, which `__version` starts with.
    pub high_mark_ms: i64,
}

/// Names a batch in the outbox. It is random, so no two batches share their deduplication tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchName(u128);

impl BatchName {
    pub fn random() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the system has random numbers");
        Self(u128::from_le_bytes(bytes))
    }

    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self)
    }
}

impl fmt::Display for BatchName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// What a group has committed for a partition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Commit {
    pub cursor: Cursor,
    /// The batch in the outbox that holds the last rows before the cursor, while those may not be in their tables.
    pub batch: Option<BatchName>,
}

impl From<Cursor> for Commit {
    fn from(cursor: Cursor) -> Self {
        Self {
            cursor,
            batch: None,
        }
    }
}

/// A record as a source lends it.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Upsert,
    Delete,
    Truncate,
}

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
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// Where on its way a record failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stage {
    Decode,
    /// The plugin of this name failed it on purpose.
    Plugin(Arc<str>),
    /// The plugin of this name trapped on it, or gave an answer that cannot be used.
    Trap(Arc<str>),
    Encode,
    Insert,
}

impl Stage {
    pub const NAMES: [&str; 5] = ["decode", "plugin", "trap", "encode", "insert"];

    pub fn name(&self) -> &'static str {
        let [decode, plugin, trap, encode, insert] = Self::NAMES;
        match self {
            Self::Decode => decode,
            Self::Plugin(_) => plugin,
            Self::Trap(_) => trap,
            Self::Encode => encode,
            Self::Insert => insert,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Cause {
    pub stage: Stage,
    pub problem: Problem,
}

#[derive(Debug, Clone)]
pub struct DeadLetter {
    pub chunk: Arc<Chunk>,
    pub index: u32,
    pub generation: u64,
    pub cause: Cause,
}

impl fmt::Display for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            self.chunk.position(self.index),
            self.cause.problem
        )
    }
}
