//! What the decoder needs from a schema registry. The host implements [`Lookup`].

use crate::problem::Problem;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

/// How a record names its schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => f.write_str(&uuid_text(*guid)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Key,
    Value,
}

/// Where a schema's ID was found. A registry with contexts can have several schemas of one ID, and tells them apart by
/// this.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    pub topic: &'a str,
    pub side: Side,
}

/// The name that Confluent's serializers register a schema under by default.
impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.side {
            Side::Key => write!(f, "{}-key", self.topic),
            Side::Value => write!(f, "{}-value", self.topic),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Avro,
    Protobuf,
    Json,
}

/// A schema as the registry has it.
#[derive(Debug, PartialEq, Eq)]
pub struct Registered {
    pub language: Language,
    pub text: String,
    /// The text of each schema that it refers to, directly or not, by the name that it is known under.
    pub references: HashMap<String, String>,
}

/// Why a key or a value was not decoded.
#[derive(Debug, Clone)]
pub enum Miss {
    /// The record is at fault, and becomes a dead letter.
    Bad(Problem),
    /// The registry cannot answer now. The record has to be decoded again later.
    Wait(Problem),
}

impl From<Problem> for Miss {
    fn from(problem: Problem) -> Self {
        Self::Bad(problem)
    }
}

pub trait Lookup: Send + Sync {
    /// Fetches a schema. It may block on the network.
    fn schema(&self, id: SchemaId, subject: Subject<'_>) -> Result<Arc<Registered>, Miss>;
}

/// A UUID in its usual form, with dashes.
pub fn uuid_text(uuid: u128) -> String {
    let hex = format!("{uuid:032x}");
    let groups = [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ];
    groups.join("-")
}
