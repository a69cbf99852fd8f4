//! One Connect config, and the verdict on each of its options.

use std::collections::BTreeMap;
use wasmhouse_core::problem::Usage;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Unsupported,
    Translated,
    Needless,
}

/// Verdicts name options and never show their values, since any of those may be a secret.
pub struct Connector {
    pub role: &'static str,
    pub file: String,
    options: BTreeMap<String, String>,
    /// An entry of a list has a verdict of its own, under `option[entry]`.
    verdicts: BTreeMap<String, (Verdict, String)>,
}

impl Connector {
    pub fn new(role: &'static str, file: &str, options: BTreeMap<String, String>) -> Self {
        Self {
            role,
            file: file.to_owned(),
            options,
            verdicts: BTreeMap::new(),
        }
    }

    /// Trimmed, as Connect reads it.
    pub fn get_even_empty(&self, name: &str) -> Option<String> {
        self.options.get(name).map(|value| value.trim().to_owned())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.get_even_empty(name).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Refuses what is neither true nor false, as Connect does, rather than take it for false.
    pub fn require_truths(&self, names: &[&str]) -> Result<(), Usage> {
        let is_odd = |name: &&&str| {
            !self.is_on(name)
                && self
                    .get(name)
                    .is_some_and(|it| !it.eq_ignore_ascii_case("false"))
        };
        names.iter().find(is_odd).map_or(Ok(()), |name| {
            Err(self.mistake(name, "has to be true or false"))
        })
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, Usage> {
        let number = self.get(name).map(|value| value.parse()).transpose();
        number.map_err(|_| self.mistake(name, "is no whole number"))
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let text = self.get(name).unwrap_or_default();
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect()
    }

    /// The entries of a list like `a=1,b=2`. The connector skipped a malformed one in silence; here it is reported.
    pub fn pairs(&mut self, name: &str, separators: &[char]) -> Vec<(String, String)> {
        let (text, mut pairs) = (self.get(name).unwrap_or_default(), Vec::new());
        for (index, entry) in text
            .split(separators)
            .filter(|entry| !entry.trim().is_empty())
            .enumerate()
        {
            match entry.split('=').map(str::trim).collect::<Vec<_>>()[..] {
                [key, value] if !key.is_empty() && !value.is_empty() => {
                    pairs.push((key.to_owned(), value.to_owned()))
                }
                _ => self.unsupported(
                    &format!("{name}[{}]", index + 1),
                    "this entry is not like name=value",
                ),
            }
        }
        pairs
    }

    pub fn mistake(&self, name: &str, text: &str) -> Usage {
        Usage::new(
            format!("{}: {name} {text}", self.file),
            "correct it there, and import again",
        )
    }

    /// The options that start with `prefix` and have no verdict yet.
    pub fn rest(&self, prefix: &str) -> Vec<String> {
        let is_open = |name: &&String| name.starts_with(prefix) && !self.is_judged(name);
        self.options.keys().filter(is_open).cloned().collect()
    }

    fn is_judged(&self, name: &str) -> bool {
        self.verdicts.keys().any(|it| {
            it.strip_prefix(name)
                .is_some_and(|it| it.is_empty() || it.starts_with('['))
        })
    }

    /// The first verdict on an option stands. One on an option that is not there is forgotten.
    fn judge(&mut self, name: &str, verdict: Verdict, reason: &str) {
        if self.options.contains_key(name)
            || name
                .split_once('[')
                .is_some_and(|it| self.options.contains_key(it.0))
        {
            self.verdicts
                .entry(name.to_owned())
                .or_insert_with(|| (verdict, reason.to_owned()));
        }
    }

    pub fn translated(&mut self, name: &str, into: &str) {
        self.judge(name, Verdict::Translated, into);
    }

    pub fn needless(&mut self, name: &str, reason: &str) {
        self.judge(name, Verdict::Needless, reason);
    }

    pub fn unsupported(&mut self, name: &str, advice: &str) {
        self.judge(name, Verdict::Unsupported, advice);
    }

    pub fn needless_rest(&mut self, prefix: &str, reason: &str) {
        self.rest(prefix)
            .iter()
            .for_each(|name| self.needless(name, reason));
    }

    pub fn unsupported_rest(&mut self, prefix: &str, advice: &str) {
        self.rest(prefix)
            .iter()
            .for_each(|name| self.unsupported(name, advice));
    }

    /// The options of one verdict, each with its reason. What nothing has claimed is unsupported, unless it is empty.
    pub fn judged(&self, wanted: Verdict) -> Vec<(String, &str)> {
        let unclaimed = self.rest("").into_iter().map(|name| match self.get(&name) {
            Some(_) => (
                name,
                Verdict::Unsupported,
                "wasmhouse does not know this option",
            ),
            None => (name, Verdict::Needless, "it is empty"),
        });
        let all = self
            .verdicts
            .iter()
            .map(|(name, (verdict, reason))| (name.clone(), *verdict, reason.as_str()));
        all.chain(unclaimed)
            .filter(|it| it.1 == wanted)
            .map(|(name, _, reason)| (name, reason))
            .collect()
    }
}
