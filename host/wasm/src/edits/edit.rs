//! One change to one field of a row.

use std::borrow::Cow;
use wasmhouse_values::json::{Field, Kind, Value};

pub struct Edit<'a> {
    /// The field's name as a JSON string, with its quotes.
    pub key: Value<'a>,
    pub name: Cow<'a, str>,
    /// The field's value before the edit. It is filled in when the row is written.
    pub old: Option<Value<'a>>,
    /// The new value. None removes the field.
    pub value: Option<Value<'a>>,
    /// For `{"from": name}`, the field whose value and type this one takes.
    pub source: Option<Cow<'a, str>>,
}

impl<'a> Edit<'a> {
    /// Reads one entry of the edits to a row that has these `fields`. None if it is malformed, or
    /// copies from a field that the row lacks.
    pub fn parse(entry: Field<'a>, fields: &[Field<'a>]) -> Option<Self> {
        let mut edit = Self {
            key: entry.key,
            name: entry.name(),
            old: None,
            value: None,
            source: None,
        };
        if entry.value.kind() == Kind::Null {
            return Some(edit);
        }
        let operation = entry.value.fields().next()?;
        match operation.key.json() {
            "\"set\"" => edit.value = Some(operation.value),
            "\"from\"" => {
                let source = operation.value.as_str()?;
                edit.value = Some(fields.iter().find(|field| field.is(&source))?.value);
                edit.source = Some(source);
            }
            _ => return None,
        }
        Some(edit)
    }

    /// The edits that would make `object` from an empty one.
    pub fn setting_all(object: Value<'a>) -> Vec<Self> {
        object
            .fields()
            .map(|field| Self {
                key: field.key,
                name: field.name(),
                old: None,
                value: Some(field.value),
                source: None,
            })
            .collect()
    }
}
