//! A key or a value after decoding.

use super::schemas::CachedSchema;
use crate::problem::Problem;
use std::borrow::Cow;
use std::sync::Arc;
use wasmhouse_values::json::Value;

/// The default stands for a null key or value.
#[derive(Default)]
pub struct Decoded<'a> {
    pub schema: Option<Arc<CachedSchema>>,
    /// Valid JSON, or empty for a null key or value.
    pub json: Cow<'a, str>,
    /// How many Protobuf fields were left out because the schema lacks them.
    pub unknown_fields: u64,
}

impl<'a> Decoded<'a> {
    #[inline]
    pub fn schemaless(json: impl Into<Cow<'a, str>>) -> Self {
        Self {
            schema: None,
            json: json.into(),
            unknown_fields: 0,
        }
    }

    /// For JSON that one of our readers has written, whose decimals are digits already.
    #[inline]
    pub fn written(json: String, schema: Arc<CachedSchema>) -> Self {
        Self {
            schema: Some(schema),
            ..Self::schemaless(json)
        }
    }

    /// Rewrites the decimals that the schema declares from base64 to digits. Fails if one of them is neither base64 nor
    /// a number.
    pub fn with_schema(payload: Value<'a>, schema: Arc<CachedSchema>) -> Result<Self, Problem> {
        let json = match &schema.decimals {
            Some(decimals) => decimals.as_text(payload)?.into(),
            None => payload.json().into(),
        };
        Ok(Self {
            schema: Some(schema),
            json,
            unknown_fields: 0,
        })
    }

    pub fn into_owned(self) -> Decoded<'static> {
        Decoded {
            schema: self.schema,
            json: self.json.into_owned().into(),
            unknown_fields: self.unknown_fields,
        }
    }
}
