//! Reads a config file, with environment variables put in, and points at the line of a mistake.

use super::Config;
use crate::problem::Usage;
use regex::{Captures, Regex};
use serde::Deserialize;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// `${NAME}`, or `$${NAME}` for that text itself.
pub static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(\$)?\{([A-Za-z_][A-Za-z0-9_]*)\}").unwrap());

/// Drops a byte-order mark, and decodes the UTF-16 that one may announce. Other bytes pass as they are.
pub fn as_utf8(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// The text of a config file, whatever its byte-order mark says that it is in.
pub fn read_text(path: &Path) -> Result<String, Usage> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| as_utf8(file).read_to_string(&mut text));
    read.map_err(|error| {
        Usage::new(
            format!("cannot read {}: {error}", path.display()),
            "name the config with -c FILE",
        )
    })?;
    Ok(text)
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Usage> {
        Self::parse(&read_text(path)?, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self, Usage> {
        let at = |span: Option<Range<usize>>, message: &str, help: String| {
            mistake(text, path, span, message, help)
        };
        let explain = |error: toml::de::Error| {
            let (message, help) = advice(error.message());
            at(error.span(), &message, help)
        };
        let mut table = DeTable::parse(text).map_err(explain)?;
        // In a route, `${name}` is a group of its pattern.
        for (_, value) in table
            .get_mut()
            .iter_mut()
            .filter(|(key, _)| key.get_ref() != "route")
        {
            expand(value).map_err(|(span, name)| {
                let help = format!("set it, or write $${{{name}}} for the text itself");
                at(
                    Some(span),
                    &format!("the environment variable {name} is not set"),
                    help,
                )
            })?;
        }
        let mut config = Self::deserialize(toml::de::Deserializer::from(table)).map_err(explain)?;
        (config.path, config.text) = (Some(path.to_owned()), text.to_owned());
        let tls = config
            .clickhouse
            .iter_mut()
            .map(|it| &mut it.tls)
            .chain(config.registry.iter_mut().map(|it| &mut it.tls));
        for file in tls
            .flat_map(|tls| [&mut tls.ca, &mut tls.cert, &mut tls.key])
            .flatten()
        {
            *file = path.parent().unwrap_or(Path::new("")).join(&*file);
        }
        Ok(config)
    }

    pub fn differs_beyond_plugins(&self, other: &Self) -> bool {
        let rest = |config: &Self| {
            let mut table: toml::Table = config.text.parse().unwrap_or_default();
            table.retain(|key, _| {
                !matches!(
                    key,
                    "plugin" | "default_plugins" | "unwrap" | "flatten" | "datetime"
                )
            });
            table
        };
        rest(self) != rest(other)
    }
}

fn expand(value: &mut Spanned<DeValue<'_>>) -> Result<(), (Range<usize>, String)> {
    let span = value.span();
    match value.get_mut() {
        DeValue::Array(items) => items.iter_mut().try_for_each(expand),
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand(value)),
        DeValue::String(text) => {
            let mut missing = None;
            let expanded = VARIABLE.replace_all(text, |found: &Captures<'_>| match found.get(1) {
                Some(_) => found[0][1..].to_owned(),
                None => std::env::var(&found[2])
                    .inspect_err(|_| missing = Some(found[2].to_owned()))
                    .unwrap_or_default(),
            });
            *text = expanded.into_owned().into();
            missing.map_or(Ok(()), |name| Err((span, name)))
        }
        _ => Ok(()),
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a message and a suggestion.
fn advice(message: &str) -> (String, String) {
    // What stood in the wrong place may be a secret.
    let found =
        Regex::new(r#"(?s)^(invalid \w+: \w+) ".*", expected"#).expect("the pattern is valid");
    let message = &*found.replace(message, "$1, expected");
    let names: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    let (kind, known) = match names.split_first() {
        Some((_, known)) if message.starts_with("unknown field") => ("key", known),
        Some((_, known)) if message.starts_with("unknown variant") => ("value", known),
        _ => {
            return (
                message.to_owned(),
                "docs/configuration.md lists every key and its form".to_owned(),
            );
        }
    };
    let likeness = |name: &str| strsim::jaro_winkler(name, names[0]);
    let nearest = known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|name| likeness(name) > 0.8);
    let guess = nearest
        .map(|name| format!("did you mean `{name}`? "))
        .unwrap_or_default();
    (
        format!("unknown {kind} `{}`", names[0]),
        format!("{guess}The {kind}s here are: {}", known.join(", ")),
    )
}

fn mistake(
    text: &str,
    path: &Path,
    span: Option<Range<usize>>,
    message: &str,
    help: String,
) -> Usage {
    let Some(before) = span.and_then(|span| text.get(..span.start)) else {
        return Usage::new(format!("{}: {message}", path.display()), help);
    };
    let number = before.matches('\n').count() + 1;
    // Any value may be a secret, under a misspelt key too, so the line is shown up to its value.
    let line = text.lines().nth(number - 1).unwrap_or_default().trim();
    let shown = match line.split_once(['=', ':']) {
        Some((key, _)) => format!("\n  {number} | {key}= …"),
        None if line.starts_with('[') => format!("\n  {number} | {line}"),
        None => String::new(),
    };
    Usage::new(
        format!("{}:{number}: {message}{shown}", path.display()),
        help,
    )
}
