//! The URLs of ClickHouse or of a schema registry.

use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use serde::Deserialize;
use std::str::FromStr;
use url::Url;

const BAD_URL: &str = "the URL has to be like http://localhost:8123, with http:// or https://";

/// One HTTP server, or several to fail over between. Credentials are taken out of the URLs, so the URLs can be logged.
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

impl Endpoint {
    /// Adds a URL. The first user and the first password that any URL has are used for all of them.
    fn add(&mut self, text: &str) -> Result<(), &'static str> {
        let mut url = Url::parse(text).map_err(|_| BAD_URL)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(BAD_URL);
        }
        if url.query().is_some() {
            return Err(
                "the URL has a query; give the user, password, database and settings their own keys",
            );
        }
        if self.user.is_none() && !url.username().is_empty() {
            self.user = Some(percent_decoded(url.username()));
        }
        if self.password.is_none()
            && let Some(password) = url.password()
        {
            self.password = Some(percent_decoded(password).into());
        }
        // These fail only for a URL with no host, and an HTTP URL always has one.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        self.urls
            .push(url.as_str().trim_end_matches('/').to_owned());
        Ok(())
    }
}

impl TryFrom<toml::Value> for Endpoint {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let texts = match &value {
            toml::Value::Array(items) => items
                .iter()
                .map(|item| item.as_str().unwrap_or_default())
                .collect(),
            toml::Value::String(list) => split_list(list),
            _ => Vec::new(),
        };
        if texts.is_empty() {
            return Err(BAD_URL.into());
        }
        let mut endpoint = Self {
            urls: Vec::new(),
            user: None,
            password: None,
        };
        for text in texts {
            endpoint.add(text)?;
        }
        Ok(endpoint)
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::try_from(toml::Value::from(text))
    }
}

/// Splits a list of URLs at its commas. A password may hold a comma, so only one before another URL counts.
fn split_list(list: &str) -> Vec<&str> {
    let mut urls = Vec::new();
    let mut start = 0;
    for (comma, _) in list.match_indices(',') {
        let after = list[comma + 1..].trim_start();
        if after.starts_with("http://") || after.starts_with("https://") {
            urls.push(&list[start..comma]);
            start = comma + 1;
        }
    }
    urls.push(&list[start..]);
    urls
}

fn percent_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
