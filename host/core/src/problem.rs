//! What went wrong, and what to do about it.

use crate::record::table_name::TableName;
use crate::text::printable;
use std::fmt;
use std::sync::Arc;

/// A message for the user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// What went wrong, and where.
    pub text: String,
    /// What to do about it. It may be empty.
    pub help: String,
    /// The kind of problem, by which dead letters and paused topics are grouped. See [`Self::with_code`].
    pub code: Option<Arc<str>>,
    /// The table that it is about, for the log and for that table's health.
    pub table: Option<Arc<TableName>>,
}

impl Problem {
    pub fn new(text: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            help: help.into(),
            code: None,
            table: None,
        }
    }

    /// Give a code to any problem that makes a dead letter or pauses a topic. A code is a name, such as `not-json`,
    /// and may go on with a colon and a column or a plugin: `bad-value:price`. It never holds a record's values. Dead
    /// letters store it, so a released name stays. docs/delivery.md lists those of dead letters.
    pub fn with_code(mut self, code: impl Into<Arc<str>>) -> Self {
        self.code = Some(code.into());
        self
    }

    pub fn in_table(mut self, table: &TableName) -> Self {
        self.table = Some(Arc::new(table.clone()));
        self
    }

    /// The same problem in other words: it keeps its code and its table.
    pub fn reworded(&self, text: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            code: self.code.clone(),
            table: self.table.clone(),
            ..Self::new(text, help)
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.text))?;
        if !self.help.is_empty() {
            write!(
                f,
                "\n  help: {}",
                printable(&self.help).replace('\n', "\n        ")
            )?;
        }
        Ok(())
    }
}

impl std::error::Error for Problem {}

/// A problem with the command line or the config, which ends the program with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub Problem);

impl Usage {
    pub fn new(text: impl Into<String>, help: impl Into<String>) -> Self {
        Self(Problem::new(text, help))
    }
}

/// Shortens a text for a message: its first `characters`, then its full size.
pub fn excerpt(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}… ({} bytes)", &text[..end], text.len()),
        None => text.to_owned(),
    }
}
