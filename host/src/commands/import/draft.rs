//! The config that is being written, and its text.

use super::connector::{Connector, Verdict};
use regex::{Captures, Regex};
use std::collections::BTreeMap;
use std::sync::LazyLock;
use toml::Value;

const WIDTH: usize = 110;
/// In the order in which they are written.
const SECTIONS: [&str; 14] = [
    "",
    "kafka",
    "kafka.properties",
    "clickhouse",
    "clickhouse.tls",
    "clickhouse.settings",
    "registry",
    "batch",
    "tables",
    "route",
    "unwrap",
    "flatten",
    "datetime",
    "plugin",
];

struct Entry {
    key: String,
    value: Value,
    comment: String,
}

struct Section {
    name: &'static str,
    /// For one of several, such as a route.
    comment: Option<String>,
    entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Draft {
    sections: Vec<Section>,
    /// The environment variables that it names, each with what it stands for.
    variables: BTreeMap<String, String>,
    reminders: Vec<String>,
}

impl Draft {
    /// Replaces what the key held. `section` is empty for the top level.
    pub fn set(
        &mut self,
        section: &'static str,
        key: &str,
        value: impl Into<Value>,
        comment: &str,
    ) {
        let at = self
            .sections
            .iter()
            .position(|it| it.name == section)
            .unwrap_or_else(|| {
                self.sections.push(Section {
                    name: section,
                    comment: None,
                    entries: Vec::new(),
                });
                self.sections.len() - 1
            });
        let (entries, entry) = (
            &mut self.sections[at].entries,
            Entry {
                key: key.into(),
                value: value.into(),
                comment: comment.into(),
            },
        );
        match entries.iter_mut().find(|it| it.key == key) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }

    /// Sets a key for an option, which is thereby translated.
    pub fn translate(
        &mut self,
        (from, option): (&mut Connector, &str),
        (section, key): (&'static str, &str),
        value: impl Into<Value>,
    ) {
        self.set(section, key, value, "");
        from.translated(option, format!("{section}.{key}").trim_start_matches('.'));
    }

    /// Translates an option's text as it is, if the option is there.
    pub fn copy(&mut self, (from, option): (&mut Connector, &str), to: (&'static str, &str)) {
        if let Some(text) = from.get(option) {
            let value = self.text(option, &text);
            self.translate((from, option), to, value);
        }
    }

    /// Translates a secret, if it is there, into the environment variable `name`.
    pub fn hide(
        &mut self,
        (from, option): (&mut Connector, &str),
        to: (&'static str, &str),
        name: &str,
    ) {
        if from.get(option).is_some() {
            let value = self.variable(name, &format!("the {}'s {option}", from.role));
            self.translate((from, option), to, value);
        }
    }

    /// Adds a `[[section]]`.
    pub fn append(&mut self, section: &'static str, comment: &str, keys: Vec<(&str, Value)>) {
        let entries = keys.into_iter().map(|(key, value)| Entry {
            key: key.into(),
            value,
            comment: String::new(),
        });
        self.sections.push(Section {
            name: section,
            comment: Some(comment.into()),
            entries: entries.collect(),
        });
    }

    /// The text that stands for an environment variable.
    pub fn variable(&mut self, name: &str, logical_type: &str) -> String {
        let name: String = name
            .chars()
            .map(|it| if it.is_ascii_alphanumeric() { it } else { '_' })
            .collect();
        self.variables.insert(name.clone(), logical_type.to_owned());
        format!("${{{name}}}")
    }

    /// An option's text as a value. What a config provider filled in becomes an environment variable.
    pub fn text(&mut self, option: &str, text: &str) -> String {
        static PROVIDED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\{([^}:]*):(?:[^}]*:)?([^}]+)\}").expect("the pattern is valid")
        });
        let mut provide = |found: &Captures<'_>| {
            let name = if &found[1] == "env" {
                found[2].to_owned()
            } else {
                format!("CONNECT_{}", &found[2]).to_uppercase()
            };
            self.variable(&name, &format!("what the config provider gave {option}"))
        };
        let (mut value, mut done) = (String::new(), 0);
        for found in PROVIDED.captures_iter(text) {
            let whole = found.get_match();
            value += &(literal(&text[done..whole.start()]) + &provide(&found));
            done = whole.end();
        }
        value + &literal(&text[done..])
    }

    /// Notes something to do that belongs to no option.
    pub fn remind(&mut self, text: impl Into<String>) {
        self.reminders.push(text.into());
    }

    pub fn warnings(&self, connectors: &[Connector]) -> Vec<String> {
        let unsupported = connectors.iter().flat_map(unsupported);
        let variables = self
            .variables
            .iter()
            .map(|(name, it)| format!("set the environment variable {name} to {it}"));
        let all = unsupported.chain(self.reminders.clone()).chain(variables);
        all.map(|line| printable(&line)).collect()
    }

    pub fn render(&self, connectors: &[Connector]) -> String {
        let mut text = String::new();
        comment(
            &mut text,
            "",
            "Imported from Kafka Connect. The end of this file says what became of each option.",
        );
        let warnings = self.warnings(connectors);
        if !warnings.is_empty() {
            text += "#\n# Before the first run:\n";
            warnings
                .iter()
                .for_each(|warning| comment(&mut text, "- ", warning));
        }
        let mut sections: Vec<_> = self.sections.iter().collect();
        sections.sort_by_key(|section| {
            SECTIONS
                .iter()
                .position(|name| *name == section.name)
                .unwrap_or(usize::MAX)
        });
        sections
            .into_iter()
            .for_each(|section| section.render(&mut text));
        for connector in connectors {
            text += "\n";
            comment(
                &mut text,
                "",
                &format!("The {} in {}", connector.role, connector.file),
            );
            for verdict in [Verdict::Translated, Verdict::Needless, Verdict::Unsupported] {
                let (label, joint) = match verdict {
                    Verdict::Translated => ("translated", " ->"),
                    Verdict::Needless => ("needless", ":"),
                    Verdict::Unsupported => ("unsupported", ":"),
                };
                for (name, reason) in connector.judged(verdict) {
                    text += &format!(
                        "#   {label:<12}{}\n",
                        printable(&format!("{name}{joint} {reason}"))
                    );
                }
            }
        }
        text
    }
}

impl Section {
    fn render(&self, text: &mut String) {
        *text += "\n";
        match &self.comment {
            Some(remark) => {
                comment(text, "", remark);
                *text += &format!("[[{}]]\n", self.name);
            }
            None if self.name.is_empty() => {}
            None => *text += &format!("[{}]\n", self.name),
        }
        for Entry {
            key,
            value,
            comment: remark,
        } in &self.entries
        {
            comment(text, "", remark);
            let is_bare = key
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            // JSON's escapes are TOML's too, and never make a string of several lines, which a key cannot be.
            let key = if is_bare {
                key.clone()
            } else {
                serde_json::json!(key)
                    .to_string()
                    .replace('\x7f', "\\u007f")
            };
            *text += &format!("{key} = {value}\n");
        }
    }
}

/// Keeps `${NAME}` from being read as an environment variable.
pub fn literal(text: &str) -> String {
    wasmhouse_core::config::VARIABLE
        .replace_all(text, "$$${0}")
        .into_owned()
}

/// A line for each reason, with all the options that share it.
fn unsupported(connector: &Connector) -> Vec<String> {
    let mut groups: Vec<(Vec<String>, &str)> = Vec::new();
    for (name, reason) in connector.judged(Verdict::Unsupported) {
        match groups.iter_mut().find(|(_, other)| *other == reason) {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], reason)),
        }
    }
    groups
        .into_iter()
        .map(|(names, reason)| format!("unsupported: {}: {reason}", names.join(", ")))
        .collect()
}

/// A line break in a user's text would end a comment.
fn printable(text: &str) -> String {
    text.chars()
        .map(|it| {
            if it.is_control() {
                it.escape_default().to_string()
            } else {
                it.to_string()
            }
        })
        .collect()
}

/// Adds a comment of as many lines as it takes, the first of which starts with `bullet`.
fn comment(out: &mut String, bullet: &str, text: &str) {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split_whitespace() {
        match lines
            .last_mut()
            .filter(|line| bullet.len() + line.len() + word.len() < WIDTH)
        {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    for (index, line) in lines.iter().enumerate() {
        *out += &format!(
            "# {}{line}\n",
            if index == 0 {
                bullet.to_owned()
            } else {
                bullet.replace('-', " ")
            }
        );
    }
}
