//! Sends a request to the registry's servers, and sorts the answer by what can be done about it.

use super::agent;
use super::failure::Failure;
use super::oauth::Tokens;
use crate::https;
use base64::prelude::*;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::ops::RangeInclusive;
use ureq::http::header::{ACCEPT, AUTHORIZATION};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use wasmhouse_core::config;
use wasmhouse_core::problem::{Problem, Usage};

const MEDIA_TYPES: &str = "application/vnd.schemaregistry.v1+json, application/json";
const MAX_ANSWER_BYTES: u64 = 16 << 20;
/// The registry's codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: RangeInclusive<u32> = 40401..=40403;

pub struct Api {
    agent: ureq::Agent,
    urls: Vec<String>,
    /// For every request.
    headers: HeaderMap,
    tokens: Option<Tokens>,
}

impl Api {
    pub fn new(config: &config::Registry) -> Result<Self, Usage> {
        let mut headers = configured_headers(config)?;
        if let Some(authorization) = authorization(config)? {
            headers.insert(AUTHORIZATION, authorization);
        }
        if config.oauth.is_some() && headers.contains_key(AUTHORIZATION) {
            return Err(Usage::new(
                "[registry] has both `oauth` and other credentials",
                "keep one of `oauth`, `token` and `user`",
            ));
        }
        Ok(Self {
            headers,
            tokens: config.oauth.as_ref().map(Tokens::new).transpose()?,
            agent: agent::new(https::connector(&config.tls, "registry")?),
            urls: config.url.urls.clone(),
        })
    }

    /// All its URLs, without credentials, for a message.
    pub fn location(&self) -> String {
        self.urls.join(", ")
    }

    pub fn unusable(&self, reason: &str) -> Problem {
        let location = self.location();
        let keys = match self.tokens {
            Some(_) => "`url`, `oauth`, `headers` and `tls`",
            None => "`url`, `user`, `password`, `token` and `tls`",
        };
        Problem::new(
            format!("cannot use the schema registry at {location}: {reason}"),
            format!("check that it is running, and {keys} under [registry]"),
        )
        .with_code("registry-unusable")
    }

    /// Asks each server in turn, until one is up. It blocks for up to five seconds a server.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let mut answer = Err(Failure::NotFound);
        for url in &self.urls {
            answer = self.request(&format!("{url}{path}"));
            if !matches!(answer, Err(Failure::Down(_))) {
                break;
            }
        }
        answer
    }

    fn request<T: DeserializeOwned>(&self, url: &str) -> Result<T, Failure> {
        let Some(tokens) = &self.tokens else {
            return self.send(url, None);
        };
        if let Some(token) = tokens.last() {
            match self.send(url, Some(token)) {
                // The token may have expired.
                Err(Failure::Refused(_)) => {}
                answer => return answer,
            }
        }
        self.send(url, Some(tokens.renew(&self.agent)?))
    }

    fn send<T: DeserializeOwned>(
        &self,
        url: &str,
        token: Option<HeaderValue>,
    ) -> Result<T, Failure> {
        let mut request = self.agent.get(url).header(ACCEPT, MEDIA_TYPES);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, token);
        }
        let mut response = request.call()?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
        let body = body.read_to_vec()?;
        parse(response.status(), &body)
    }
}

fn configured_headers(config: &config::Registry) -> Result<HeaderMap, Usage> {
    let mut headers = HeaderMap::new();
    for (name, value) in &config.headers {
        let (Ok(name), Ok(mut value)) = (
            HeaderName::try_from(name),
            HeaderValue::try_from(value.expose()),
        ) else {
            return Err(Usage::new(
                format!("{name:?} in `headers` under [registry] is no valid HTTP header"),
                "remove spaces from its name, and control characters from its value",
            ));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// A bearer token if the config has one, and else the user and password.
fn authorization(config: &config::Registry) -> Result<Option<HeaderValue>, Usage> {
    let user = config.user.as_ref().or(config.url.user.as_ref());
    let text = if let Some(token) = &config.token {
        format!("Bearer {}", token.expose_secret().trim())
    } else if let Some(user) = user {
        let password = config.password.as_ref().or(config.url.password.as_ref());
        let password = password.map_or("", |password| password.expose_secret());
        let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
        format!("Basic {credentials}")
    } else {
        return Ok(None);
    };
    let Ok(mut value) = HeaderValue::try_from(text) else {
        return Err(Usage::new(
            "`token` under [registry] holds a control character",
            "remove it",
        ));
    };
    value.set_sensitive(true);
    Ok(Some(value))
}

fn parse<T: DeserializeOwned>(status: StatusCode, body: &[u8]) -> Result<T, Failure> {
    match status.as_u16() {
        200 => serde_json::from_slice(body)
            .map_err(|_| Failure::Refused("its answer is not a registry's".into())),
        404 if says_not_found(body) => Err(Failure::NotFound),
        404 => Err(Failure::NoSuchPath),
        _ => Err(Failure::of_status(status)),
    }
}

fn says_not_found(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Refusal {
        error_code: u32,
    }
    serde_json::from_slice::<Refusal>(body)
        .is_ok_and(|refusal| NOT_FOUND.contains(&refusal.error_code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_outage_is_worth_asking_again_and_only_the_registry_can_say_not_found() {
        let answers = [
            (200, "[1]"),
            (200, "<html>"),
            (302, ""),
            (401, r#"{"error_code":40101}"#),
            (404, r#"{"error_code":40403}"#),
            (404, r#"{"error_code":404}"#),
            (404, "<html>"),
            (408, ""),
            (429, ""),
            (503, ""),
        ];
        let lines = answers.map(|(status, body)| {
            let parsed = parse::<Vec<u8>>(StatusCode::from_u16(status).unwrap(), body.as_bytes());
            format!("{status} {body} => {parsed:?}")
        });
        insta::assert_snapshot!(lines.join("\n"), @r#"
        200 [1] => Ok([1])
        200 <html> => Err(Refused("its answer is not a registry's"))
        302  => Err(Refused("it answered 302 Found"))
        401 {"error_code":40101} => Err(Refused("it answered 401 Unauthorized"))
        404 {"error_code":40403} => Err(NotFound)
        404 {"error_code":404} => Err(NoSuchPath)
        404 <html> => Err(NoSuchPath)
        408  => Err(Down("it answered 408 Request Timeout"))
        429  => Err(Down("it answered 429 Too Many Requests"))
        503  => Err(Down("it answered 503 Service Unavailable"))
        "#);
    }

    fn header(settings: &str) -> Result<Option<HeaderValue>, Usage> {
        authorization(&toml::from_str(settings).unwrap())
    }

    #[test]
    fn a_token_wins_over_a_user_and_a_user_over_the_url_s() {
        let url = "url = 'http://a:b@registry'";
        let sent = |more: &str| header(&format!("{url}\n{more}")).unwrap().unwrap();
        assert_eq!(sent(""), "Basic YTpi");
        assert_eq!(sent("user = 'c'\npassword = 'd'"), "Basic Yzpk");
        assert_eq!(sent("user = 'c'\ntoken = ' t '"), "Bearer t");
        assert!(sent("").is_sensitive());
        assert_eq!(header("url = 'http://registry'").unwrap(), None);
    }

    #[test]
    fn a_token_with_a_line_break_is_refused_and_not_shown() {
        let refusal = header("url = 'http://registry'\ntoken = \"a\\nb\"").unwrap_err();
        insta::assert_snapshot!(refusal, @r"
        `token` under [registry] holds a control character
          help: remove it
        ");
    }
}
