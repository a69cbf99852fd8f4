//! What wasmhouse keeps in the metadata of a committed Kafka offset, format 1.
//!
//! It is a JSON object such as `{"wasmhouse":1,"high_mark_ms":1700000000000,"topic_id":"…","batch":"…"}`.

use crate::record::BatchName;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OffsetMetadata {
    /// The highest record timestamp before the offset.
    pub high_mark_ms: i64,
    /// Tells the topic from an earlier one of the same name. None if the broker has no topic IDs.
    pub topic_id: Option<String>,
    /// The batch in the outbox that holds the last rows before the offset.
    pub batch: Option<BatchName>,
    /// A mark for each table that the partition has had rows for; see `schema/identity/filled.rs`.
    pub tables: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Json {
    /// The version of the format.
    wasmhouse: u32,
    high_mark_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tables: Vec<String>,
}

impl OffsetMetadata {
    pub fn write(&self) -> String {
        let json = Json {
            wasmhouse: VERSION,
            high_mark_ms: self.high_mark_ms,
            topic_id: self.topic_id.clone(),
            batch: self.batch.map(|name| name.to_string()),
            tables: self.tables.clone(),
        };
        serde_json::to_string(&json).expect("numbers and text can be written")
    }

    /// None if another program committed the offset.
    pub fn read(text: &str) -> Option<Self> {
        let json: Json = serde_json::from_str(text).ok()?;
        Some(Self {
            high_mark_ms: json.high_mark_ms,
            topic_id: json.topic_id,
            batch: json.batch.as_deref().and_then(BatchName::parse),
            tables: json.tables,
        })
    }
}
