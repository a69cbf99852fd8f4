//! PostgreSQL leaves a large unchanged (TOASTed) value out of an update, and Debezium sends a placeholder for it.
//! Stored, the placeholder would wipe the real value.

use wasmhouse_sdk::json::{self, Field};
use wasmhouse_sdk::{Result, Value};

const TEXT: &str = "__debezium_unavailable_value";
/// The same bytes as base64 (without its padding), as hex, and as a name-based UUID.
const ENCODED: [&str; 3] = [
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ",
    "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];
const CODES_START: &str = "[95,95,100,";

/// A quick test that is never wrong when it says no.
pub fn may_hold(row: Value<'_>) -> bool {
    [TEXT, CODES_START]
        .iter()
        .chain(&ENCODED)
        .any(|form| json::contains(row.json(), form))
}

fn is_placeholder(value: Value<'_>) -> bool {
    if let Some(text) = value.escaped() {
        // An hstore is the JSON text of a map from the placeholder to itself.
        let in_hstore = text.starts_with("{\\\"") && text[3..].starts_with(TEXT);
        return text == TEXT || ENCODED.contains(&text.trim_end_matches('=')) || in_hstore;
    }
    let mut items = value.items();
    value.get(TEXT).is_some()
        || items
            .next()
            .is_some_and(|only| items.next().is_none() && is_placeholder(only))
        || value
            .items()
            .map(Value::as_i64)
            .eq(TEXT.bytes().map(|byte| Some(byte.into())))
}

/// The field's value, or for a placeholder the real one from `before`.
pub fn real_value<'a>(field: Field<'a>, before: Option<Value<'a>>) -> Result<Value<'a>> {
    if !is_placeholder(field.value) {
        return Ok(field.value);
    }
    let old = before.and_then(|before| before.get(&field.name()));
    Ok(old.filter(|old| !old.is_null() && !is_placeholder(*old) && old.json() != "\"\"").ok_or_else(|| {
        format!(
            "PostgreSQL left the unchanged value of {} out of this update (TOAST); run ALTER TABLE … REPLICA IDENTITY \
             FULL on the source table, then update the row again",
            field.key
        )
    })?)
}

/// For rows that come with no `before` to take a value from.
pub fn refuse_placeholders(row: Value<'_>) -> Result {
    if may_hold(row) {
        row.fields()
            .try_for_each(|field| real_value(field, None).map(drop))
    } else {
        Ok(())
    }
}
