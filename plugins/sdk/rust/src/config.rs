//! Reads a plugin's `config`, with messages that say what is allowed.

use crate::error::Result;
use wasmhouse_values::json::{Kind, Value};

#[derive(Debug, Clone, Copy)]
pub struct Config<'a>(pub(crate) Value<'a>);

impl<'a> Config<'a> {
    /// Refuses every other option, so that a misspelt one is not ignored.
    pub fn allow(self, options: &[&str]) -> Result {
        match self
            .0
            .fields()
            .find(|field| !options.contains(&&*field.name()))
        {
            None => Ok(()),
            Some(field) if options.is_empty() => {
                Err(format!("unknown option {}; it takes none", field.key).into())
            }
            Some(field) => Err(format!(
                "unknown option {}; the options are {}",
                field.key,
                options.join(", ")
            )
            .into()),
        }
    }

    pub fn get(self, option: &str) -> Option<Value<'a>> {
        self.0.get(option)
    }

    pub fn text(self, option: &str) -> Result<Option<String>> {
        self.get(option)
            .map(|value| string(option, value))
            .transpose()
    }

    /// One of `choices`, of which the first is the default.
    pub fn choice<'c>(self, option: &str, choices: &[&'c str]) -> Result<&'c str> {
        let chosen = self.text(option)?;
        let found = choices
            .iter()
            .find(|choice| chosen.as_ref().is_none_or(|chosen| chosen == *choice));
        let refusal = || {
            format!(
                "{option} is \"{}\"; use \"{}\"",
                chosen.unwrap_or_default(),
                choices.join("\" or \"")
            )
        };
        Ok(found.ok_or_else(refusal)?)
    }

    /// A list of strings.
    pub fn list(self, option: &str) -> Result<Option<Vec<String>>> {
        let read = |list: Value<'_>| match list.kind() {
            Kind::Array => list.items().map(|item| string(option, item)).collect(),
            _ => Err(format!("{option} is {list}; use a list, such as [{list}]").into()),
        };
        self.get(option).map(read).transpose()
    }
}

fn string(option: &str, value: Value<'_>) -> Result<String> {
    Ok(value
        .as_str()
        .ok_or_else(|| format!("{option} has {value} where it needs a string"))?
        .into_owned())
}
