//! A column's DEFAULT as a value, where it is a literal that ClickHouse and the encoder are sure to read alike.
//!
//! Rows that leave a column to the server need a Native block for each set of such columns, and a sparse table can
//! have thousands of sets. A literal is written in the row instead.

use super::Rules;
use super::value::{Seen, Writer};
use crate::config::OutOfRange;
use crate::schema::logical_type::LogicalType;
use crate::schema::types::Type;
use crate::schema::{Server, sql};
use wasmhouse_values::json::{self, Value};

/// The value in its row form. None for any other expression.
pub fn literal(kind: &Type, expression: &str, server: &Server) -> Option<Vec<u8>> {
    let json = as_json(kind, expression)?;
    let mut out = Vec::new();
    let rules = Rules {
        decimals: None,
        out_of_range: OutOfRange::DeadLetter,
        server,
        debezium: false,
    };
    let mut writer = Writer {
        out: &mut out,
        rules: &rules,
        scratch: &mut String::new(),
        seen: Seen::default(),
    };
    writer
        .value(kind, &LogicalType::Plain, Value::parse(&json).ok()?)
        .ok()?;
    Some(out)
}

fn as_json(kind: &Type, expression: &str) -> Option<String> {
    // The server reads `0.1` as a Float64 first, and may round it on the way to any other type.
    let is_whole = expression.parse::<i64>().is_ok();
    let is_alike = match (kind.without_null(), expression) {
        (_, "NULL") => return matches!(kind, Type::Nullable(_)).then(|| "null".to_owned()),
        (Type::String | Type::Enum { .. }, _) if expression.starts_with('\'') => {
            let (text, rest) = sql::take_word(expression);
            return (rest.is_empty() && !expression.contains('\\')).then(|| json::quoted(&text));
        }
        (Type::Int(_) | Type::Decimal { .. } | Type::Float32, _) => is_whole,
        // It prints a whole float as `1.`, which is no JSON.
        (Type::Float64, _) if expression.parse().is_ok_and(f64::is_finite) => {
            return Some(expression.trim_end_matches('.').to_owned());
        }
        (Type::Bool, "true" | "false" | "0" | "1") | (Type::Array(_), "[]") => true,
        _ => false,
    };
    is_alike.then(|| expression.to_owned())
}
