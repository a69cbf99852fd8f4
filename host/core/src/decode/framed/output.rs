//! Appends values to JSON text, for the Avro and Protobuf readers.

use crate::decode::decimal;
use base64::prelude::*;
use wasmhouse_values::json::ToJson;
use wasmhouse_values::time::{self, Moment};

pub fn push_integer(out: &mut String, number: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(number));
}

/// With NaN and the infinities spelt as Connect spells them.
pub fn push_float<F: Into<f64> + ToJson + Copy>(out: &mut String, number: F) {
    match number.into() {
        f64::INFINITY => out.push_str("\"Infinity\""),
        f64::NEG_INFINITY => out.push_str("\"-Infinity\""),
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

/// Ends an array or an object in which every item was followed by a comma.
pub fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}
