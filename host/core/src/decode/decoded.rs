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
}

impl<'a> Decoded<'a> {
    #[inline]
    pub fn schemaless(json: impl Into<Cow<'a, str>>) -> Self {
        Self {
            schema: None,
            json: json.into(),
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
        })
    }

    pub fn into_owned(self) -> Decoded<'static> {
        Decoded {
            schema: self.schema,
            json: self.json.into_owned().into(),
        }
    }
}
