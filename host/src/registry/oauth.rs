//! Gets bearer tokens for the registry by OAuth's client credentials grant.
//!
//! Schemas are seldom fetched, so a token is not renewed ahead of time. It is used until the registry refuses it.

use super::failure::Failure;
use base64::prelude::*;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use std::sync::Mutex;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderValue, StatusCode};
use url::Url;
use wasmhouse_core::config;
use wasmhouse_core::problem::Usage;

pub struct Tokens {
    url: Url,
    /// The client's ID and secret, as an Authorization header.
    credentials: SecretString,
    scope: Option<String>,
    last: Mutex<Option<HeaderValue>>,
}

impl Tokens {
    /// Nothing is sent yet.
    pub fn new(config: &config::OAuth) -> Result<Self, Usage> {
        let url = Url::parse(&config.url).ok();
        let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Err(Usage::new(
                "`url` in `oauth` under [registry] is no HTTP URL",
                "give the token endpoint, such as https://login.example.com/oauth2/token",
            ));
        };
        let secret = config
            .client_secret
            .as_ref()
            .map_or("", |secret| secret.expose_secret());
        let pair = BASE64_STANDARD.encode(format!("{}:{secret}", config.client_id));
        Ok(Self {
            url,
            credentials: format!("Basic {pair}").into(),
            scope: config.scope.clone(),
            last: Mutex::default(),
        })
    }

    /// The Authorization header with the last token, if there has been one.
    pub fn last(&self) -> Option<HeaderValue> {
        self.last.lock().unwrap().clone()
    }

    /// The Authorization header with a new token. It blocks.
    pub fn renew(&self, agent: &ureq::Agent) -> Result<HeaderValue, Failure> {
        let header = self.fetch(agent).map_err(|failure| {
            let reason = format!(
                "the token endpoint in `oauth` gave no token: {}",
                failure.reason()
            );
            match failure {
                Failure::Down(_) => Failure::Down(reason),
                _ => Failure::Refused(reason),
            }
        })?;
        *self.last.lock().unwrap() = Some(header.clone());
        Ok(header)
    }

    fn fetch(&self, agent: &ureq::Agent) -> Result<HeaderValue, Failure> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
        }
        let mut form = vec![("grant_type", "client_credentials")];
        if let Some(scope) = &self.scope {
            form.push(("scope", scope));
        }
        let mut response = agent
            .post(self.url.as_str())
            .header(AUTHORIZATION, self.credentials.expose_secret())
            .send_form(form)?;
        if response.status() != StatusCode::OK {
            return Err(Failure::of_status(response.status()));
        }
        // The parsers' own errors are dropped, since they could quote the token.
        let grant: Option<Grant> = serde_json::from_slice(&response.body_mut().read_to_vec()?).ok();
        let header = grant
            .and_then(|grant| HeaderValue::try_from(format!("Bearer {}", grant.access_token)).ok());
        let mut header = header.ok_or_else(|| Failure::Refused("its answer holds none".into()))?;
        header.set_sensitive(true);
        Ok(header)
    }
}
