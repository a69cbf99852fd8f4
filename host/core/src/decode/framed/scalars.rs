//! The values and schemas that Avro, Protobuf and JSON Schema have in common.

use crate::decode::decimal;
use base64::prelude::*;
use std::fmt::Write;
use wasmhouse_values::json::{MAX_DEPTH, ToJson};
use wasmhouse_values::schema::{CONNECT_DECIMAL, Layout, Schema, TIME_PRECISION};
use wasmhouse_values::time::{self, Moment};

pub const TOO_DEEP: &str = "it is nested deeper than 128";
pub const TOO_LARGE: &str = "as JSON it is over four times `record` under [limits]";

/// Counts the parts of a schema as its named types are written out, since a short text can name very many.
#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, depth: usize) -> Result<(), String> {
        self.0 += 1;
        match (self.0, depth as u32) {
            (100_001.., _) => Err("it has more than 100,000 parts".into()),
            (_, MAX_DEPTH..) => Err(TOO_DEEP.into()),
            _ => Ok(()),
        }
    }
}

pub fn required(layout: Layout) -> Schema {
    Schema {
        optional: false,
        ..Schema::new(layout)
    }
}

/// For what no Connect type can describe, such as a type that contains itself.
pub fn json_text() -> Schema {
    required(Layout::String).named("io.debezium.data.Json")
}

pub fn instant(digits: u32) -> Schema {
    required(Layout::String)
        .named("io.debezium.time.ZonedTimestamp")
        .with_parameter(TIME_PRECISION, &digits.to_string())
}

pub fn decimal(precision: Option<&str>, scale: &str) -> Schema {
    let schema = required(Layout::Bytes)
        .named(CONNECT_DECIMAL)
        .with_parameter("scale", scale);
    precision.into_iter().fold(schema, |schema, precision| {
        schema.with_parameter("connect.decimal.precision", precision)
    })
}

/// The layout that a converter's `connect.type` names.
pub fn connect_type(name: &str) -> Option<Layout> {
    Some(match name {
        "int8" => Layout::Int8,
        "int16" => Layout::Int16,
        "int32" => Layout::Int32,
        "int64" => Layout::Int64,
        "float32" => Layout::Float,
        "float64" => Layout::Double,
        "bytes" => Layout::Bytes,
        _ => return None,
    })
}

/// Adds the `connect.parameters` that a converter has put on a type.
pub fn with_parameters(schema: Schema, node: &serde_json::Value) -> Schema {
    let parameters = node["connect.parameters"].as_object().into_iter().flatten();
    parameters.fold(schema, |schema, (name, value)| {
        schema.with_parameter(name, value.as_str().unwrap_or_default())
    })
}

pub fn uuid(number: u128) -> String {
    let hex = format!("{number:032x}");
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

pub fn push_integer(out: &mut String, number: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(number));
}

/// With NaN and the infinities spelt as Connect spells them.
pub fn push_float<F: Into<f64> + ToJson + Copy>(out: &mut String, number: F) {
    match number.into() {
        wide if wide.is_infinite() => {
            _ = write!(out, "\"{}Infinity\"", if wide < 0.0 { "-" } else { "" })
        }
        _ => number.write_json(out),
    }
}

pub fn push_bytes(out: &mut String, bytes: &[u8]) {
    out.push('"');
    BASE64_STANDARD.encode_string(bytes, out);
    out.push('"');
}

pub fn push_decimal(out: &mut String, bytes: &[u8], scale: i32) -> Result<(), &'static str> {
    out.push('"');
    decimal::push_bytes(out, bytes, scale).ok_or("a decimal has no digits, or too many")?;
    out.push('"');
    Ok(())
}

pub fn push_instant(out: &mut String, moment: Moment, digits: u32) {
    out.push('"');
    time::push_date_time(out, moment, digits);
    out.push_str("Z\"");
}

/// Ends a list or an object in which a comma follows every item.
pub fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}
