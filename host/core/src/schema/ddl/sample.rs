//! The record that a table is created from, or checked against.

use crate::record::Shape;
use wasmhouse_values::json::Value;

/// A shape and one of its rows.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub shape: &'a Shape,
    pub key: Option<Value<'a>>,
    pub value: Value<'a>,
    pub is_delete: bool,
    pub topic: &'a str,
    /// Whether a plugin chose the table, in place of the one that the topic is routed to.
    pub is_from_plugin: bool,
    /// Whether a table that is created for it has to keep several topics apart.
    pub shared: bool,
}

impl Sample<'_> {
    /// The names of the key's fields. There are none if the key is missing or is not an object.
    pub fn key_fields(&self) -> Vec<String> {
        let fields = self.key.iter().flat_map(|key| key.fields());
        fields.map(|field| field.name().into()).collect()
    }
}
