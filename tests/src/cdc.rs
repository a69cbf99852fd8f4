//! Events: the captured ones under `cdc/`, and made-up ones in the same forms.

use base64::prelude::*;
use serde_json::{Value, json};
use std::io::Read;
use std::path::{Path, PathBuf};

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cdc").join(name)
}

/// A fixture's text, whether or not it is kept compressed.
pub fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap_or_else(|_| {
        let (mut text, file) = (
            String::new(),
            std::fs::File::open(path(&format!("{name}.gz"))).expect(name),
        );
        flate2::read::GzDecoder::new(file)
            .read_to_string(&mut text)
            .unwrap();
        text
    })
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.split('\n')
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

#[derive(Debug, Clone, Default)]
pub struct Event {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp_ms: Option<i64>,
    pub headers: Vec<(String, Vec<u8>)>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

impl Event {
    /// With no key.
    pub fn of(value: impl ToString) -> Self {
        Self {
            value: Some(value.to_string().into()),
            ..Self::default()
        }
    }

    pub fn keyed(self, key: impl ToString) -> Self {
        Self {
            key: Some(key.to_string().into()),
            ..self
        }
    }

    /// `{"id":N}`, which is also its key.
    pub fn numbered(id: usize) -> Self {
        Self::of(json!({"id": id})).keyed(json!({"id": id}))
    }

    pub fn tombstone(id: usize) -> Self {
        Self::default().keyed(json!({"id": id}))
    }

    pub fn on(self, topic: &str) -> Self {
        Self {
            topic: Some(topic.to_owned()),
            ..self
        }
    }

    pub fn at(self, timestamp_ms: i64) -> Self {
        Self {
            timestamp_ms: Some(timestamp_ms),
            ..self
        }
    }

    pub fn to_line(&self, index: usize) -> String {
        let text = |bytes: &Option<Vec<u8>>| {
            bytes
                .as_ref()
                .map(|bytes| String::from_utf8(bytes.clone()).unwrap())
        };
        let headers = self
            .headers
            .iter()
            .flat_map(|(name, value)| [name.clone(), String::from_utf8(value.clone()).unwrap()]);
        let headers: Vec<_> = headers.collect();
        let line = json!({
            "topic": self.topic.as_deref().unwrap_or("t"), "partition": self.partition.unwrap_or(0),
            "offset": self.offset.unwrap_or(index as i64), "ts": self.timestamp_ms, "headers": headers,
            "key": text(&self.key), "payload": text(&self.value),
        });
        line.to_string()
    }
}

/// The events of a file such as `person/events.plain.jsonl`.
pub fn events(name: &str) -> Vec<Event> {
    let event = |line: Value| {
        let bytes = |part: &str| line[part].as_str().map(|text| text.as_bytes().to_vec());
        let headers = line["headers"].as_object().into_iter().flatten();
        Event {
            topic: line["topic"].as_str().map(String::from),
            partition: None,
            offset: line["offset"].as_i64(),
            timestamp_ms: line["ts"].as_i64(),
            headers: headers
                .map(|(name, value)| (name.clone(), value.as_str().unwrap_or_default().into()))
                .collect(),
            key: bytes("key"),
            value: bytes("payload"),
        }
    };
    json_lines(&read(name)).into_iter().map(event).collect()
}

/// Likewise, for a file whose keys, values and schema headers are base64.
pub fn binary_events(name: &str) -> Vec<Event> {
    let mut events = events(name);
    for Event {
        key,
        value,
        headers,
        ..
    } in &mut events
    {
        let ids = headers
            .iter_mut()
            .filter(|(name, _)| name.ends_with("_schema_id"))
            .map(|(_, id)| id);
        ids.chain(key)
            .chain(value)
            .for_each(|bytes| *bytes = BASE64_STANDARD.decode(&bytes).unwrap());
    }
    events
}

/// A user's table for the `orders` events.
pub const ORDERS: &str = "CREATE TABLE orders (
    id Int64, customer_id Int32, quantity Int16, warehouse_id Nullable(Int32), total Decimal(12, 2),
    discount_rate Nullable(Decimal(5, 4)), created_at DateTime64(3, 'UTC'), updated_at DateTime64(6, 'UTC'),
    shipped_at Nullable(DateTime('UTC')), delivery_date Nullable(Date), status LowCardinality(String), address String,
    attributes Nullable(String), is_gift UInt8, __version UInt128, __deleted UInt8
) ENGINE = ReplacingMergeTree(__version, __deleted) ORDER BY id";

/// Without a schema nothing says that the decimals of `orders` are base64.
pub const BASE64_ROUTE: &str = "[[route]]\ntopic = '^.*'\ndecimals = 'base64'\n";

/// A Debezium change event with no schema, for the key `{"id":1}`.
pub fn change(op: &str, before: &str, after: &str) -> Event {
    let source = r#"{"connector":"postgresql","ts_ms":1710504000000}"#;
    Event::of(format!(
        r#"{{"before":{before},"after":{after},"source":{source},"op":"{op}"}}"#
    ))
    .keyed(r#"{"id":1}"#)
}

/// A field's schema from a short form: `int32`, `int64 time.Timestamp`, `bytes Decimal scale=2`, `[string]`, with a
/// leading `!` for one that is not optional.
pub fn schema(short: &str) -> Value {
    if let Some(required) = short.strip_prefix('!') {
        let mut schema = schema(required);
        schema["optional"] = false.into();
        return schema;
    }
    if let Some(items) = short.strip_prefix('[') {
        return json!({"type": "array", "optional": true, "items": schema(&items[..items.len() - 1])});
    }
    let mut words = short.split(' ');
    let mut schema = json!({"type": words.next(), "optional": true});
    if schema["type"] == "struct" {
        schema["fields"] = json!([]);
    }
    for word in words {
        match word.split_once('=') {
            Some((name, value)) => schema["parameters"][name] = value.replace('+', " ").into(),
            None if word.contains('.') => schema["name"] = format!("io.debezium.{word}").into(),
            None => schema["name"] = format!("org.apache.kafka.connect.data.{word}").into(),
        }
    }
    schema
}

impl Event {
    /// Gives a change event its schemas. Its rows have `id` and these fields, each with its short form.
    pub fn with_schema(self, fields: &[(&str, &str)]) -> Self {
        let field = |name: &str, mut schema: Value| {
            schema["field"] = name.into();
            schema
        };
        let row = |fields: &[(&str, &str)]| {
            let id = fields
                .iter()
                .all(|(name, _)| *name != "id")
                .then_some(&("id", "!int32"));
            let fields: Vec<_> = id
                .into_iter()
                .chain(fields)
                .map(|(name, short)| field(name, schema(short)))
                .collect();
            json!({"type": "struct", "optional": true, "fields": fields})
        };
        let envelope = json!({"type": "struct", "fields": [field("before", row(fields)), field("after", row(fields))]});
        let wrap = |schema: Value, payload: Vec<u8>| {
            format!(
                r#"{{"schema":{schema},"payload":{}}}"#,
                String::from_utf8(payload).unwrap()
            )
            .into_bytes()
        };
        Self {
            key: self.key.map(|key| wrap(row(&[]), key)),
            value: self.value.map(|value| wrap(envelope, value)),
            ..self
        }
    }
}
