//! The forms that config values take: sizes, durations, topic patterns, URLs and settings.

use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Size(pub usize);

impl TryFrom<toml::Value> for Size {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let bytes = match &value {
            toml::Value::String(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.0),
            other => other.as_integer().and_then(|bytes| bytes.try_into().ok()),
        };
        let bytes = bytes
            .and_then(|bytes| usize::try_from(bytes).ok())
            .filter(|&bytes| bytes > 0);
        bytes
            .map(Self)
            .ok_or_else(|| format!("{value} is no size; write it like \"256MiB\""))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Seconds(pub Duration);

impl TryFrom<toml::Value> for Seconds {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        let duration = value
            .as_str()
            .and_then(|text| humantime::parse_duration(text).ok());
        let duration = duration.map(|duration| Self(duration.min(YEAR)));
        duration.ok_or_else(|| format!("{value} is no duration; write it like \"500ms\" or \"5s\""))
    }
}

/// A topic's name, or with a leading `^` a pattern.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum TopicMatch {
    Name(String),
    Pattern(Regex),
}

impl TopicMatch {
    pub fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Name(name) => name == topic,
            Self::Pattern(pattern) => pattern.is_match(topic),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Pattern(pattern) => pattern.as_str(),
        }
    }
}

impl PartialEq for TopicMatch {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl FromStr for TopicMatch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with('^') {
            return Regex::new(text)
                .map(Self::Pattern)
                .map_err(|error| error.to_string());
        }
        if text.is_empty()
            || !text
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
        {
            return Err(format!(
                "{text:?} is no topic's name; name one topic a string, and start a pattern with ^"
            ));
        }
        Ok(Self::Name(text.to_owned()))
    }
}

impl TryFrom<String> for TopicMatch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// One HTTP server, or several that stand in for each other. Credentials are taken out of the URLs, so that those
/// can be shown.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Endpoint {
    /// Never empty.
    pub urls: Vec<String>,
    pub user: Option<String>,
    pub password: Option<SecretString>,
}

impl Default for Endpoint {
    fn default() -> Self {
        Self {
            urls: vec!["http://localhost:8123".into()],
            user: None,
            password: None,
        }
    }
}

impl TryFrom<toml::Value> for Endpoint {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        const FORM: &str = "the URL has to be like http://localhost:8123, with http:// or https://";
        let texts: Vec<_> = match &value {
            toml::Value::Array(items) => items
                .iter()
                .map(|item| item.as_str().unwrap_or_default())
                .collect(),
            // A password may hold a comma, so a list is cut only where another URL starts.
            toml::Value::String(list) => {
                let is_cut = |at: &usize| {
                    ["http://", "https://"]
                        .iter()
                        .any(|it| list[at + 1..].trim_start().starts_with(it))
                };
                let cuts: Vec<_> = list
                    .match_indices(',')
                    .map(|(at, _)| at)
                    .filter(is_cut)
                    .collect();
                let starts = [0].into_iter().chain(cuts.iter().map(|at| at + 1));
                starts
                    .zip(cuts.iter().copied().chain([list.len()]))
                    .map(|(start, end)| &list[start..end])
                    .collect()
            }
            _ => Vec::new(),
        };
        let mut endpoint = Self {
            urls: Vec::new(),
            user: None,
            password: None,
        };
        for text in texts {
            let mut url = Url::parse(text)
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"))
                .ok_or(FORM)?;
            if url.query().is_some() {
                return Err("the URL has a query; give the user, password, database and settings their own keys".into());
            }
            let decoded = |text: &str| {
                percent_encoding::percent_decode_str(text)
                    .decode_utf8_lossy()
                    .into_owned()
            };
            endpoint.user = endpoint.user.or(Some(url.username())
                .filter(|user| !user.is_empty())
                .map(decoded));
            endpoint.password = endpoint
                .password
                .or(url.password().map(|password| decoded(password).into()));
            // These fail only for URLs with no host, which HTTP does not have.
            let _ = (url.set_username(""), url.set_password(None));
            endpoint
                .urls
                .push(url.as_str().trim_end_matches('/').to_owned());
        }
        if endpoint.urls.is_empty() {
            Err(FORM.into())
        } else {
            Ok(endpoint)
        }
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::try_from(toml::Value::from(text))
    }
}

/// The value of a librdkafka property or a ClickHouse setting. Any of them may be a secret.
#[derive(Debug, Clone)]
pub struct Setting(SecretString);

impl Setting {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

/// TOML reads `sasl.username = "x"`, without quotes around the key, as a table. That is joined again.
pub fn settings<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Setting>, D::Error> {
    let mut settings = BTreeMap::new();
    let mut pending: Vec<_> = toml::Table::deserialize(from)?.into_iter().collect();
    while let Some((name, value)) = pending.pop() {
        match value {
            toml::Value::Table(inner) => pending.extend(
                inner
                    .into_iter()
                    .map(|(key, it)| (format!("{name}.{key}"), it)),
            ),
            toml::Value::String(text) => drop(settings.insert(name, Setting(text.into()))),
            other => drop(settings.insert(name, Setting(other.to_string().into()))),
        }
    }
    Ok(settings)
}

pub fn secret<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SecretString>, D::Error> {
    match toml::Value::deserialize(from)? {
        toml::Value::String(text) => Ok(Some(text.into())),
        _ => Err(D::Error::custom("this has to be in quotes")),
    }
}

/// A string, or a list of strings to join with commas.
pub fn joined<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let value = toml::Value::deserialize(from)?;
    let items = value
        .as_array()
        .map_or(std::slice::from_ref(&value), Vec::as_slice);
    let texts: Option<Vec<_>> = items.iter().map(toml::Value::as_str).collect();
    let joined = texts
        .map(|texts| texts.join(","))
        .filter(|joined| !joined.is_empty());
    joined.ok_or_else(|| D::Error::custom("write it like \"kafka1:9092,kafka2:9092\""))
}

/// ClickHouse cuts a larger insert into blocks, and may store some of them and refuse the rest.
pub const MAX_BATCH_ROWS: usize = 1_000_000;

pub fn table_name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let name = Some(String::deserialize(from)?).filter(|name| !name.trim().is_empty());
    name.map(Some)
        .ok_or_else(|| D::Error::custom("`table` is empty; name one, or leave the key out"))
}

pub fn batch_rows<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let rows = Some(usize::deserialize(from)?).filter(|rows| (1..=MAX_BATCH_ROWS).contains(rows));
    rows.ok_or_else(|| D::Error::custom("max_rows has to be from 1 to 1000000"))
}
