//! Writes the JSON of an `orders` event as Avro in Confluent's framing.

use base64::prelude::*;
use serde_json::{Value, json};
use wasmhouse_tests::cdc;
use wasmhouse_tests::registry::Registry;

fn text(id: u8) -> String {
    cdc::read(&format!("orders/avro-schemas/{id}.avsc"))
}

pub fn registry() -> Registry {
    Registry::start(
        json!({"/schemas/ids/1": {"schema": text(1)}, "/schemas/ids/2": {"schema": text(2)}}),
        None,
    )
}

pub struct Writer {
    id: u8,
    schema: Value,
}

fn push_long(out: &mut Vec<u8>, number: i64) {
    let mut rest = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    push_long(out, bytes.len() as i64);
    out.extend(bytes);
}

impl Writer {
    pub fn new(id: u8) -> Self {
        Self {
            id,
            schema: serde_json::from_str(&text(id)).unwrap(),
        }
    }

    pub fn write(&self, value: &Value) -> Vec<u8> {
        let mut out = vec![0, 0, 0, 0, self.id];
        self.push(&mut out, &self.schema, value);
        out
    }

    fn push(&self, out: &mut Vec<u8>, schema: &Value, value: &Value) {
        if let Some(branches) = schema.as_array() {
            let at = branches
                .iter()
                .position(|branch| (branch == "null") == value.is_null())
                .unwrap();
            push_long(out, at as i64);
            return self.push(out, &branches[at], value);
        }
        match schema.as_str().or(schema["type"].as_str()).unwrap() {
            "null" => {}
            "int" | "long" => push_long(out, value.as_i64().unwrap()),
            "string" => push_bytes(out, value.as_str().unwrap().as_bytes()),
            "bytes" => push_bytes(
                out,
                &BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap(),
            ),
            "record" => {
                for field in schema["fields"].as_array().unwrap() {
                    self.push(out, &field["type"], &value[field["name"].as_str().unwrap()]);
                }
            }
            // `after` names the type of `before`.
            _ => self.push(out, &self.schema["fields"][0]["type"][1], value),
        }
    }
}
