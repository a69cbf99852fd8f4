//! A record that cannot be stored, and why.

use super::chunk::Chunk;
use crate::problem::Problem;
use std::fmt;
use std::sync::Arc;

/// Where on its way a record failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stage {
    Decode,
    /// The plugin of this name returned an error for it.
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

/// Why a record failed.
#[derive(Debug, Clone)]
pub struct Cause {
    pub stage: Stage,
    pub problem: Problem,
}

/// A record for the dead-letter queue. Its original bytes are in its chunk.
#[derive(Debug, Clone)]
pub struct DeadLetter {
    pub chunk: Arc<Chunk>,
    /// The index of the record in `chunk`.
    pub index: u32,
    /// The ID of the chain of plugins that was running.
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
