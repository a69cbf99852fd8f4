//! One Connect config, and the verdict on each of its options.
//!
//! The first verdict on an option stands, and a verdict on an option that is not set is ignored. So
//! a translation handles its special cases first, and then gives the general verdict with no test.

use std::collections::BTreeMap;
use std::fmt;
use wasmhouse_core::problem::Usage;

pub type Options = BTreeMap<String, String>;

/// What an option or a transform became in the new config, such as `[[route]]`.
pub type Target = &'static str;
/// Why something cannot be translated, and what to do instead.
pub type Advice = &'static str;

#[derive(Debug, Clone, Copy)]
pub enum Role {
    Sink,
    Source,
    Worker,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sink => "sink",
            Self::Source => "source",
            Self::Worker => "worker",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The new config has it.
    Translated,
    /// wasmhouse does the right thing without it.
    Needless,
    /// wasmhouse behaves differently, so the user is warned.
    Unsupported,
}

/// A verdict names its option and never shows the value, which may be a secret.
#[derive(Clone)]
pub struct Judged {
    /// An entry of a list has a verdict of its own, under `option[entry]`.
    pub option: String,
    pub verdict: Verdict,
    /// For a translated option, what it became.
    pub reason: String,
}

pub struct Connector {
    pub role: Role,
    pub file: String,
    options: Options,
    verdicts: BTreeMap<String, Judged>,
}

/// Reading options.
impl Connector {
    pub fn new(role: Role, file: &str, options: Options) -> Self {
        Self {
            role,
            file: file.to_owned(),
            options,
            verdicts: BTreeMap::new(),
        }
    }

    /// The value, trimmed as Connect trims it. An empty one counts as not set.
    pub fn get(&self, name: &str) -> Option<String> {
        self.get_even_empty(name).filter(|value| !value.is_empty())
    }

    pub fn get_even_empty(&self, name: &str) -> Option<String> {
        self.options.get(name).map(|value| value.trim().to_owned())
    }

    pub fn get_lowercase(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_lowercase())
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Whether it has this value, in any case.
    pub fn is(&self, name: &str, expected: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value.eq_ignore_ascii_case(expected))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.is(name, "true")
    }

    /// Refuses a value that is neither true nor false, as Connect does.
    pub fn check_boolean(&self, name: &str) -> Result<(), Usage> {
        if self.has(name) && !self.is(name, "true") && !self.is(name, "false") {
            return Err(self.mistake(name, "has to be true or false"));
        }
        Ok(())
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, Usage> {
        let number = self.get(name).map(|value| value.parse()).transpose();
        number.map_err(|_| self.mistake(name, "is no whole number"))
    }

    /// The items of a list like `a, b`.
    pub fn list(&self, name: &str) -> Vec<String> {
        let text = self.get(name).unwrap_or_default();
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect()
    }

    /// The names and values of a list like `a=1,b=2`. The connector silently skipped a malformed
    /// entry. Here it is marked unsupported, by its number, since its text may be a secret.
    pub fn pairs(&mut self, name: &str, separators: &[char]) -> Vec<(String, String)> {
        let text = self.get(name).unwrap_or_default();
        let entries = text
            .split(separators)
            .filter(|entry| !entry.trim().is_empty());
        let mut pairs = Vec::new();
        for (number, entry) in (1..).zip(entries) {
            let sides: Vec<_> = entry.split('=').map(str::trim).collect();
            match sides[..] {
                [key, value] if !key.is_empty() && !value.is_empty() => {
                    pairs.push((key.to_owned(), value.to_owned()));
                }
                _ => self.unsupported(
                    &format!("{name}[{number}]"),
                    "this entry is not like name=value",
                ),
            }
        }
        pairs
    }

    /// An error that ends the import. `text` completes a sentence that starts with the option.
    pub fn mistake(&self, name: &str, text: &str) -> Usage {
        Usage::new(
            format!("{}: {name} {text}", self.file),
            "correct it there, and import again",
        )
    }
}

/// Giving verdicts.
impl Connector {
    pub fn translated(&mut self, name: &str, target: &str) {
        self.judge(name, Verdict::Translated, target);
    }

    pub fn needless(&mut self, name: &str, reason: &str) {
        self.judge(name, Verdict::Needless, reason);
    }

    pub fn unsupported(&mut self, name: &str, advice: &str) {
        self.judge(name, Verdict::Unsupported, advice);
    }

    /// The options that start with `prefix` and have no verdict yet.
    pub fn rest(&self, prefix: &str) -> Vec<String> {
        self.options
            .keys()
            .filter(|name| name.starts_with(prefix) && !self.is_judged(name))
            .cloned()
            .collect()
    }

    pub fn needless_rest(&mut self, prefix: &str, reason: &str) {
        for name in self.rest(prefix) {
            self.needless(&name, reason);
        }
    }

    pub fn unsupported_rest(&mut self, prefix: &str, advice: &str) {
        for name in self.rest(prefix) {
            self.unsupported(&name, advice);
        }
    }

    /// The options with this verdict. One that has none is unsupported, unless it is empty.
    pub fn with_verdict(&self, wanted: Verdict) -> Vec<Judged> {
        let mut all: Vec<_> = self.verdicts.values().cloned().collect();
        for option in self.rest("") {
            let (verdict, reason) = if self.has(&option) {
                (Verdict::Unsupported, "wasmhouse does not know this option")
            } else {
                (Verdict::Needless, "it is empty")
            };
            all.push(Judged {
                option,
                verdict,
                reason: reason.to_owned(),
            });
        }
        all.retain(|judged| judged.verdict == wanted);
        all
    }

    /// Whether the option, or any entry of it, has a verdict.
    fn is_judged(&self, name: &str) -> bool {
        let entry_prefix = format!("{name}[");
        self.verdicts
            .keys()
            .any(|judged| judged == name || judged.starts_with(&entry_prefix))
    }

    fn judge(&mut self, name: &str, verdict: Verdict, reason: &str) {
        let is_entry_of_an_option = name
            .split_once('[')
            .is_some_and(|(list, _)| self.options.contains_key(list));
        if !self.options.contains_key(name) && !is_entry_of_an_option {
            return;
        }
        self.verdicts.entry(name.to_owned()).or_insert(Judged {
            option: name.to_owned(),
            verdict,
            reason: reason.to_owned(),
        });
    }
}
