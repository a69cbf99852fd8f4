//! A cache of Connect schemas, so that each is parsed once.

use super::decimal_fields::DecimalFields;
use super::wrapper;
use crate::record::SchemaText;
use std::collections::HashMap;
use std::sync::Arc;
use wasmhouse_values::json::Value;
use wasmhouse_values::schema::Schema;

/// When the cached schemas have more text than this, the cache is emptied.
const MAX_BYTES: usize = 8 << 20;
const MAX_RECENT_PREFIXES: usize = 8;

pub struct CachedSchema {
    pub schema: Arc<SchemaText>,
    /// None if the schema declares no decimal.
    pub decimals: Option<DecimalFields>,
}

#[derive(Default)]
pub struct Schemas {
    by_text: HashMap<String, Arc<CachedSchema>>,
    bytes: usize,
    /// Found by pointer, which saves hashing the schema's text for each record.
    recent_prefixes: Vec<(Arc<[u8]>, Arc<CachedSchema>)>,
}

impl Schemas {
    /// Parses the JSON of a Connect schema, or finds it in the cache.
    pub fn parse(&mut self, text: &str) -> Result<Arc<SchemaText>, String> {
        self.cached(text).map(|cached| cached.schema.clone())
    }

    pub(super) fn cached(&mut self, text: &str) -> Result<Arc<CachedSchema>, String> {
        if let Some(cached) = self.by_text.get(text) {
            return Ok(cached.clone());
        }
        let tree = Schema::parse(Value::parse(text).map_err(|error| error.to_string())?)?;
        let decimals = DecimalFields::find(&tree)?;
        let cached = Arc::new(CachedSchema {
            schema: Arc::new(SchemaText {
                text: text.to_owned(),
                tree,
            }),
            decimals,
        });
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += text.len();
        self.by_text.insert(text.to_owned(), cached.clone());
        Ok(cached)
    }

    /// The schema in a wrapper's prefix. None if it is not valid.
    pub(super) fn of_prefix(&mut self, prefix: &Arc<[u8]>) -> Option<Arc<CachedSchema>> {
        for (recent, cached) in &self.recent_prefixes {
            if Arc::ptr_eq(recent, prefix) {
                return Some(cached.clone());
            }
        }
        let cached = self.cached(wrapper::schema_of(prefix)?).ok()?;
        self.recent_prefixes.truncate(MAX_RECENT_PREFIXES - 1);
        self.recent_prefixes
            .insert(0, (prefix.clone(), cached.clone()));
        Some(cached)
    }
}
