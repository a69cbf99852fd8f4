//! Makes up change events as Debezium writes them in JSON, with and without their schemas.

use super::event::Event;
use serde_json::{Value, json};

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
        let row = row_schema(fields);
        let sides = [field("before", row.clone()), field("after", row)];
        let envelope = json!({"type": "struct", "fields": sides});
        Self {
            key: self.key.map(|key| wrap(&row_schema(&[]), &key)),
            value: self.value.map(|value| wrap(&envelope, &value)),
            ..self
        }
    }
}

fn field(name: &str, mut schema: Value) -> Value {
    schema["field"] = name.into();
    schema
}

/// It starts with an `id` of 32 bits, unless `fields` has an `id`.
fn row_schema(fields: &[(&str, &str)]) -> Value {
    let mut schemas = Vec::new();
    if fields.iter().all(|(name, _)| *name != "id") {
        schemas.push(field("id", schema("!int32")));
    }
    for (name, short) in fields {
        schemas.push(field(name, schema(short)));
    }
    json!({"type": "struct", "optional": true, "fields": schemas})
}

/// What Connect's JsonConverter writes with `schemas.enable`. The payload is not parsed, so it keeps all its digits.
fn wrap(schema: &Value, payload: &[u8]) -> Vec<u8> {
    let payload = str::from_utf8(payload).unwrap();
    format!(r#"{{"schema":{schema},"payload":{payload}}}"#).into_bytes()
}
