//! Hides all but the first character of some fields: `config = { fields = ["email"] }`. The default is `name`.

use wasmhouse_sdk::{Config, Plugin, Record, Result, plugin};

struct Mask {
    fields: Vec<String>,
}

impl Plugin for Mask {
    fn configure(config: Config<'_>) -> Result<Self> {
        config.allow(&["fields"])?;
        Ok(Self {
            fields: config
                .list("fields")?
                .unwrap_or_else(|| vec!["name".into()]),
        })
    }

    fn apply(&mut self, record: &mut Record<'_>) -> Result {
        for field in &self.fields {
            if let Some(first) = record.text(field).and_then(|text| text.chars().next()) {
                record.set(field, format!("{first}***"));
            }
        }
        Ok(())
    }
}

plugin!(Mask);
