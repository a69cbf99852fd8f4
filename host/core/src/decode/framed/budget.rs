//! Limits on what a schema or a record may expand to.

use wasmhouse_values::json::MAX_DEPTH;

pub const TOO_DEEP: &str = "it is nested deeper than 128";
pub const TOO_LARGE: &str = "as JSON it is over four times `record` under [limits]";

/// Counts the types in a schema as its references are expanded. A short text can expand to very many.
#[derive(Default)]
pub struct Budget {
    types: usize,
}

impl Budget {
    /// Counts one more type, which is inside `depth` others.
    pub fn spend(&mut self, depth: usize) -> Result<(), String> {
        self.types += 1;
        if self.types > 100_000 {
            return Err("it has more than 100,000 parts".into());
        }
        if depth >= MAX_DEPTH as usize {
            return Err(TOO_DEEP.into());
        }
        Ok(())
    }
}
