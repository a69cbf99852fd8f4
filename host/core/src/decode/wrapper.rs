//! The `{"schema":…,"payload":…}` that Connect's JsonConverter puts around each key and value.

use std::sync::Arc;
use wasmhouse_values::json::Value;

const START: &str = r#"{"schema":"#;
const MIDDLE: &str = r#","payload":"#;

/// The schema and the payload, where `value` is a wrapper.
pub fn open(value: Value<'_>) -> Option<(Value<'_>, Value<'_>)> {
    let start = value.json().strip_prefix('{')?.trim_ascii_start();
    if !start.starts_with("\"schema\"") && !start.starts_with("\"payload\"") {
        return None;
    }
    let (schema, payload) = (value.get("schema")?, value.get("payload")?);
    (value.fields().count() == 2 && (schema.is_null() || schema.get("type").is_some()))
        .then_some((schema, payload))
}

/// The schema in one of the [`Prefixes`].
pub fn schema_of(prefix: &[u8]) -> Option<&str> {
    str::from_utf8(prefix)
        .ok()?
        .strip_prefix(START)?
        .strip_suffix(MIDDLE)
}

/// Recognises a wrapper's start by its bytes. A schema is often nine tenths of a record, and then is neither copied
/// nor scanned again.
#[derive(Debug, Default)]
pub struct Prefixes {
    /// The most recently used first.
    known: Vec<Arc<[u8]>>,
}

impl Prefixes {
    pub fn find(&mut self, bytes: &[u8]) -> Option<&Arc<[u8]>> {
        if !bytes.starts_with(START.as_bytes()) {
            return None;
        }
        match self
            .known
            .iter()
            .position(|prefix| bytes.starts_with(prefix))
        {
            Some(at) => self.known[..=at].rotate_right(1),
            None => {
                let schema = Value::trusted(simdutf8::basic::from_utf8(bytes).ok()?)
                    .fields()
                    .next()?
                    .value;
                let prefix = [START, schema.json(), MIDDLE].concat();
                if !schema.is_object() || !bytes.starts_with(prefix.as_bytes()) {
                    return None;
                }
                self.known.truncate(3);
                self.known.insert(0, prefix.as_bytes().into());
            }
        }
        self.known.first()
    }
}
