//! How many replicas must have an insert.

use serde::Deserialize;
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Quorum {
    /// More than half of a table's replicas.
    Majority,
    Replicas(u32),
}

impl TryFrom<toml::Value> for Quorum {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        // A number that comes from `${NAME}` is a string.
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        match text.parse() {
            Ok(replicas @ 1..) => Ok(Self::Replicas(replicas)),
            _ if text == "auto" => Ok(Self::Majority),
            _ => Err(
                "quorum has to be a number of replicas, such as 2, or \"auto\" for more than half of them",
            ),
        }
    }
}

/// As ClickHouse's `insert_quorum` takes it.
impl fmt::Display for Quorum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Majority => f.write_str("auto"),
            Self::Replicas(replicas) => replicas.fmt(f),
        }
    }
}
