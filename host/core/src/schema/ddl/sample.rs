//! The record that a table is created from, or checked against.

use crate::record::Shape;
use wasmhouse_values::json::Value;

/// A shape and one of its rows.
pub struct Sample<'a> {
    pub shape: &'a Shape,
    pub key: Option<Value<'a>>,
    pub value: Value<'a>,
    /// Whether the routes can send several topics to the table.
    pub shared: bool,
}

impl Sample<'_> {
    /// The names of the key's fields. There are none if the key is missing or is not an object.
    pub fn key_fields(&self) -> Vec<String> {
        let fields = self.key.iter().flat_map(|key| key.fields());
        fields.map(|field| field.name().into()).collect()
    }
}
