//! The new config while it is being put together.

use super::connector::Connector;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use toml::Value;
use wasmhouse_core::config::VARIABLE;

/// A reference to a Connect config provider: `${provider:key}` or `${provider:path:key}`.
static PROVIDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?<provider>[^}:]*):(?:[^}]*:)?(?<key>[^}]+)\}").expect("the pattern is valid")
});

/// The sections of wasmhouse.toml, in the order in which they are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    TopLevel,
    Kafka,
    KafkaProperties,
    ClickHouse,
    ClickHouseTls,
    ClickHouseSettings,
    Registry,
    Batch,
    Tables,
    Route,
    Unwrap,
    Flatten,
    Datetime,
    Plugin,
}

impl Section {
    pub fn name(self) -> &'static str {
        match self {
            Self::TopLevel => "",
            Self::Kafka => "kafka",
            Self::KafkaProperties => "kafka.properties",
            Self::ClickHouse => "clickhouse",
            Self::ClickHouseTls => "clickhouse.tls",
            Self::ClickHouseSettings => "clickhouse.settings",
            Self::Registry => "registry",
            Self::Batch => "batch",
            Self::Tables => "tables",
            Self::Route => "route",
            Self::Unwrap => "unwrap",
            Self::Flatten => "flatten",
            Self::Datetime => "datetime",
            Self::Plugin => "plugin",
        }
    }
}

/// One `[section]`, or one of several `[[section]]`.
pub struct Block {
    pub section: Section,
    pub comment: String,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub key: String,
    pub value: Value,
    pub comment: String,
}

impl Entry {
    pub fn new(key: &str, value: impl Into<Value>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            comment: String::new(),
        }
    }
}

#[derive(Default)]
pub struct Draft {
    pub blocks: Vec<Block>,
    /// The environment variables that the config names, each with what to set it to.
    pub variables: BTreeMap<String, String>,
    /// Things for the user to do that belong to no one option.
    pub reminders: Vec<String>,
}

impl Draft {
    /// Sets a key, and replaces any value that it had.
    pub fn set(&mut self, section: Section, key: &str, value: impl Into<Value>) {
        self.set_with_comment(section, key, value, "");
    }

    pub fn set_with_comment(
        &mut self,
        section: Section,
        key: &str,
        value: impl Into<Value>,
        comment: &str,
    ) {
        let entry = Entry {
            comment: comment.into(),
            ..Entry::new(key, value)
        };
        let Some(block) = self
            .blocks
            .iter_mut()
            .find(|block| block.section == section)
        else {
            self.append(section, "", vec![entry]);
            return;
        };
        match block.entries.iter_mut().find(|entry| entry.key == key) {
            Some(earlier) => *earlier = entry,
            None => block.entries.push(entry),
        }
    }

    /// Adds a block, such as another `[[route]]`.
    pub fn append(&mut self, section: Section, comment: &str, entries: Vec<Entry>) {
        self.blocks.push(Block {
            section,
            comment: comment.into(),
            entries,
        });
    }

    /// Sets a key, and marks `option` as translated into it.
    pub fn translate(
        &mut self,
        from: &mut Connector,
        option: &str,
        section: Section,
        key: &str,
        value: impl Into<Value>,
    ) {
        self.set(section, key, value);
        match section {
            Section::TopLevel => from.translated(option, key),
            _ => from.translated(option, &format!("{}.{key}", section.name())),
        }
    }

    /// If `option` is set, translates it into a key with the same value.
    pub fn copy(&mut self, from: &mut Connector, option: &str, section: Section, key: &str) {
        if let Some(text) = from.get(option) {
            let value = self.text(option, &text);
            self.translate(from, option, section, key, value);
        }
    }

    /// If the secret `option` is set, translates it into a key that names the environment variable
    /// `variable`. The secret itself is never written.
    pub fn copy_secret(
        &mut self,
        from: &mut Connector,
        option: &str,
        section: Section,
        key: &str,
        variable: &str,
    ) {
        if from.has(option) {
            let value = self.variable(variable, &format!("the {}'s {option}", from.role));
            self.translate(from, option, section, key, value);
        }
    }

    /// Returns `${name}`, and notes that the user has to set that environment variable to `what`.
    pub fn variable(&mut self, name: &str, what: &str) -> String {
        let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let reference = format!("${{{name}}}");
        self.variables.insert(name, what.to_owned());
        reference
    }

    /// Makes a config value of the `text` of `option`. Each reference to a config provider becomes
    /// an environment variable, and the rest stays literal.
    pub fn text(&mut self, option: &str, text: &str) -> String {
        let mut value = String::new();
        let mut copied = 0;
        for reference in PROVIDER.captures_iter(text) {
            let key = &reference["key"];
            let name = match &reference["provider"] {
                "env" => key.to_owned(),
                _ => format!("CONNECT_{key}").to_uppercase(),
            };
            let span = reference.get_match().range();
            value += &literal(&text[copied..span.start]);
            value += &self.variable(&name, &format!("what the config provider gave {option}"));
            copied = span.end;
        }
        value + &literal(&text[copied..])
    }

    pub fn remind(&mut self, text: &str) {
        self.reminders.push(text.into());
    }
}

/// Escapes each `${NAME}` as `$${NAME}`, so that it is not read as an environment variable.
pub fn literal(text: &str) -> String {
    VARIABLE.replace_all(text, "$$${0}").into_owned()
}
