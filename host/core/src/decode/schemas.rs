//! Parses each schema once.

use super::decimal::Decimals;
use super::wrapper;
use crate::record::SchemaText;
use std::collections::HashMap;
use std::sync::Arc;
use wasmhouse_values::json::Value;
use wasmhouse_values::schema::Schema;

/// Text that the cache may hold before it starts afresh.
const MAX_BYTES: usize = 8 << 20;

pub struct Known {
    pub schema: Arc<SchemaText>,
    pub decimals: Option<Decimals>,
}

#[derive(Default)]
pub struct Schemas {
    by_text: HashMap<String, Arc<Known>>,
    bytes: usize,
    recent_prefixes: Vec<(Arc<[u8]>, Arc<Known>)>,
}

impl Schemas {
    pub fn parse(&mut self, text: &str) -> Result<Arc<SchemaText>, String> {
        self.known(text).map(|known| known.schema.clone())
    }

    pub(super) fn known(&mut self, text: &str) -> Result<Arc<Known>, String> {
        if let Some(known) = self.by_text.get(text) {
            return Ok(known.clone());
        }
        let tree = Schema::parse(Value::parse(text).map_err(|error| error.to_string())?)?;
        let decimals = Decimals::find(&tree)?;
        let known = Arc::new(Known {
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
        self.by_text.insert(text.to_owned(), known.clone());
        Ok(known)
    }

    pub(super) fn of_prefix(&mut self, prefix: &Arc<[u8]>) -> Option<Arc<Known>> {
        if let Some((_, known)) = self
            .recent_prefixes
            .iter()
            .find(|(other, _)| Arc::ptr_eq(other, prefix))
        {
            return Some(known.clone());
        }
        let known = self.known(wrapper::schema_of(prefix)?).ok()?;
        self.recent_prefixes.truncate(7);
        self.recent_prefixes
            .insert(0, (prefix.clone(), known.clone()));
        Some(known)
    }
}
