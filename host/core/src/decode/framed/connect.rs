//! Builds the Connect schemas that Avro, Protobuf and JSON Schema have in common.

use wasmhouse_values::schema::{CONNECT_DECIMAL, Layout, Schema, TIME_PRECISION};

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

/// A time in UTC as ISO text, with `digits` after the second.
pub fn instant(digits: u32) -> Schema {
    required(Layout::String)
        .named("io.debezium.time.ZonedTimestamp")
        .with_parameter(TIME_PRECISION, &digits.to_string())
}

pub fn decimal(precision: Option<&str>, scale: &str) -> Schema {
    let schema = required(Layout::Bytes)
        .named(CONNECT_DECIMAL)
        .with_parameter("scale", scale);
    match precision {
        Some(precision) => schema.with_parameter("connect.decimal.precision", precision),
        None => schema,
    }
}

/// The layout that a converter's `connect.type` names.
pub fn layout_named(name: &str) -> Option<Layout> {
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
pub fn with_parameters(mut schema: Schema, node: &serde_json::Value) -> Schema {
    for (name, value) in node["connect.parameters"].as_object().into_iter().flatten() {
        schema = schema.with_parameter(name, value.as_str().unwrap_or_default());
    }
    schema
}
