//! Reads the captures under `tests/cdc`.

use super::event::Event;
use base64::prelude::*;
use flate2::read::GzDecoder;
use serde_json::Value;
use std::fs::File;
use std::path::PathBuf;

/// A user's table for the `orders` events.
pub const ORDERS: &str = "CREATE TABLE orders (
    id Int64, customer_id Int32, quantity Int16, warehouse_id Nullable(Int32), total Decimal(12, 2),
    discount_rate Nullable(Decimal(5, 4)), created_at DateTime64(3, 'UTC'), updated_at DateTime64(6, 'UTC'),
    shipped_at Nullable(DateTime('UTC')), delivery_date Nullable(Date), status LowCardinality(String), address String,
    attributes Nullable(String), is_gift UInt8, __version UInt128, __deleted UInt8
) ENGINE = ReplacingMergeTree(__version, __deleted) ORDER BY id";

/// Without a schema nothing says that the decimals of `orders` are base64.
pub const BASE64_ROUTE: &str = "[[route]]\ntopic = '^.*'\ndecimals = 'base64'\n";

pub fn path(name: &str) -> PathBuf {
    crate::source("tests/cdc").join(name)
}

/// A file's text. The large ones are kept as `name.gz`.
pub fn read(name: &str) -> String {
    if path(name).exists() {
        return std::fs::read_to_string(path(name)).unwrap();
    }
    let compressed = File::open(path(&format!("{name}.gz"))).expect(name);
    std::io::read_to_string(GzDecoder::new(compressed)).unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.split('\n')
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

/// The events of a file such as `person/events.plain.jsonl`.
pub fn events(name: &str) -> Vec<Event> {
    json_lines(&read(name)).iter().map(captured_event).collect()
}

/// It has no partition, so that it can go to a topic of any size.
fn captured_event(line: &Value) -> Event {
    let bytes = |value: &Value| value.as_str().map(|text| text.as_bytes().to_vec());
    let mut headers = Vec::new();
    if let Some(captured) = line["headers"].as_object() {
        for (name, value) in captured {
            headers.push((name.clone(), bytes(value).unwrap_or_default()));
        }
    }
    Event {
        topic: line["topic"].as_str().map(String::from),
        partition: None,
        offset: line["offset"].as_i64(),
        timestamp_ms: line["ts"].as_i64(),
        headers,
        key: bytes(&line["key"]),
        value: bytes(&line["payload"]),
    }
}

/// Like [`events`], for a file whose keys, values and schema headers are base64.
pub fn binary_events(name: &str) -> Vec<Event> {
    let decode = |text: &[u8]| BASE64_STANDARD.decode(text).unwrap();
    let mut events = events(name);
    for event in &mut events {
        event.key = event.key.as_deref().map(decode);
        event.value = event.value.as_deref().map(decode);
        for (name, value) in &mut event.headers {
            if name.ends_with("_schema_id") {
                *value = decode(value);
            }
        }
    }
    events
}
