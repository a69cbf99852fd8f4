//! The `{"schema":…,"payload":…}` that Connect's JsonConverter puts around each key and value.

use std::sync::Arc;
use wasmhouse_values::json::Value;

const START: &str = r#"{"schema":"#;
const MIDDLE: &str = r#","payload":"#;
const MAX_PREFIXES: usize = 4;

pub struct Wrapper<'a> {
    /// An object, or null.
    pub schema: Value<'a>,
    pub payload: Value<'a>,
}

/// None if `value` is no wrapper. A row may have fields of these names too, so the test is strict.
pub fn open(value: Value<'_>) -> Option<Wrapper<'_>> {
    let start = value.json().strip_prefix('{')?.trim_ascii_start();
    if !start.starts_with("\"schema\"") && !start.starts_with("\"payload\"") {
        return None;
    }
    let schema = value.get("schema")?;
    let payload = value.get("payload")?;
    let is_schema = schema.is_null() || schema.get("type").is_some();
    (is_schema && value.fields().count() == 2).then_some(Wrapper { schema, payload })
}

/// The schema in one of the [`Prefixes`].
pub fn schema_of(prefix: &[u8]) -> Option<&str> {
    str::from_utf8(prefix)
        .ok()?
        .strip_prefix(START)?
        .strip_suffix(MIDDLE)
}

/// Recognises the start of a wrapper, `{"schema":…,"payload":`, by comparing bytes. The schema is often nine tenths of
/// a record, and this way it is neither copied nor parsed again.
#[derive(Debug, Default)]
pub struct Prefixes {
    /// The most recently used first.
    known: Vec<Arc<[u8]>>,
}

impl Prefixes {
    /// The prefix that a key or a value starts with, if it is a wrapper with a schema.
    pub fn find(&mut self, bytes: &[u8]) -> Option<&Arc<[u8]>> {
        if !bytes.starts_with(START.as_bytes()) {
            return None;
        }
        if let Some(at) = self
            .known
            .iter()
            .position(|prefix| bytes.starts_with(prefix))
        {
            self.known[..=at].rotate_right(1);
        } else {
            let prefix = read_prefix(bytes)?;
            self.known.truncate(MAX_PREFIXES - 1);
            self.known.insert(0, prefix);
        }
        self.known.first()
    }
}

fn read_prefix(bytes: &[u8]) -> Option<Arc<[u8]>> {
    let text = simdutf8::basic::from_utf8(bytes).ok()?;
    // The text has not been validated. The schema is, when the decoder parses it.
    let schema = Value::trusted(text).fields().next()?.value;
    let prefix = [START, schema.json(), MIDDLE].concat();
    if !schema.is_object() || !text.starts_with(&prefix) {
        return None;
    }
    Some(prefix.as_bytes().into())
}
