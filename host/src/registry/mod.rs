//! Fetches schemas from a registry with Confluent's REST interface. An id's schema never changes, so it is fetched once.

use crate::https;
use base64::prelude::*;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use wasmhouse_core::config;
use wasmhouse_core::decode::{Language, Lookup, Miss, Registered, SchemaId};
use wasmhouse_core::problem::{Problem, Usage, excerpt};
use wasmhouse_core::throttle::Throttle;

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_ANSWER: usize = 16 << 20;
const MAX_REFERENCES: usize = 1000;
/// Records with ever new ids must not fill the memory.
const MAX_CACHED: usize = 10_000;
/// The registry's codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: std::ops::RangeInclusive<u32> = 40401..=40403;

type Fetched = Result<Arc<Registered>, Miss>;

pub struct Registry {
    http: https::Client<Empty<Bytes>>,
    urls: Vec<String>,
    authorization: Option<HeaderValue>,
    runtime: Handle,
    cache: Mutex<HashMap<SchemaId, (Instant, Fetched)>>,
    waits: AtomicBool,
    outages: Throttle,
}

#[derive(Deserialize)]
struct Answer {
    schema: String,
    #[serde(rename = "schemaType")]
    language: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

enum Failure {
    NotFound,
    /// It may pass by itself.
    Down(String),
    Refused(String),
}

impl Registry {
    pub fn new(config: &config::Registry, runtime: Handle) -> Result<Self, Usage> {
        let password = config
            .password
            .as_ref()
            .or(config.url.password.as_ref())
            .map_or("", |it| it.expose_secret());
        let user = config.user.as_ref().or(config.url.user.as_ref());
        let basic = user.map(|user| {
            format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{password}"))
            )
        });
        let bearer = config
            .token
            .as_ref()
            .map(|token| format!("Bearer {}", token.expose_secret().trim()));
        let authorization = bearer.or(basic).map(HeaderValue::try_from).transpose();
        let mut authorization = authorization.map_err(|_| {
            Usage::new(
                "`token` under [registry] holds a control character",
                "remove it",
            )
        })?;
        authorization
            .iter_mut()
            .for_each(|value| value.set_sensitive(true));
        let (http, urls) = (
            https::client(&config.tls, "registry")?,
            config.url.urls.clone(),
        );
        let (cache, waits, outages) = Default::default();
        Ok(Self {
            http,
            urls,
            authorization,
            runtime,
            cache,
            waits,
            outages,
        })
    }

    /// Makes a lookup wait out an outage. That suits a run with an end, in which a paused topic would stay paused.
    pub fn wait_out_outages(&self) {
        self.waits.store(true, Relaxed);
    }

    /// Where it is, if it answers and lets us in.
    pub fn check(&self) -> Result<String, Problem> {
        match self.get::<serde::de::IgnoredAny>("/schemas/types") {
            Ok(_) | Err(Failure::NotFound) => Ok(self.urls.join(", ")),
            Err(Failure::Down(reason) | Failure::Refused(reason)) => Err(self.unusable(&reason)),
        }
    }

    fn unusable(&self, reason: &str) -> Problem {
        Problem::new(
            format!(
                "cannot use the schema registry at {}: {reason}",
                self.urls.join(", ")
            ),
            "check that it is running, and `url`, `user`, `password`, `token` and `tls` under [registry]",
        )
    }

    async fn request<T: serde::de::DeserializeOwned>(&self, url: String) -> Result<T, Failure> {
        let mut request = hyper::Request::get(url).header(
            ACCEPT,
            "application/vnd.schemaregistry.v1+json, application/json",
        );
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request = request
            .body(Empty::new())
            .map_err(|error| Failure::Refused(error.to_string()))?;
        let response = self
            .http
            .request(request)
            .await
            .map_err(|error| Failure::Down(https::root_cause(&error)))?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_ANSWER)
            .collect()
            .await;
        let body = body
            .map_err(|error| Failure::Down(error.to_string()))?
            .to_bytes();
        match status.as_u16() {
            200 => serde_json::from_slice(&body)
                .map_err(|_| Failure::Refused("its answer is not a registry's".into())),
            // A bare 404 is a wrong URL, which must not turn every record into a dead letter.
            404 if serde_json::from_slice::<Refusal>(&body)
                .is_ok_and(|it| NOT_FOUND.contains(&it.error_code)) =>
            {
                Err(Failure::NotFound)
            }
            408 | 429 | 500.. => Err(Failure::Down(format!("it answered {status}"))),
            _ => Err(Failure::Refused(format!("it answered {status}"))),
        }
    }

    /// Asks each server in turn, until one is up.
    fn get<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let mut answer = Err(Failure::NotFound);
        for url in &self.urls {
            let request =
                async { tokio::time::timeout(TIMEOUT, self.request(format!("{url}{path}"))).await };
            answer = self
                .runtime
                .block_on(request)
                .unwrap_or_else(|_| Err(Failure::Down("it does not answer".into())));
            if !matches!(answer, Err(Failure::Down(_))) {
                break;
            }
        }
        answer
    }

    fn answer(&self, path: &str, what: &str) -> Result<Answer, Miss> {
        loop {
            match self.get(path) {
                Ok(answer) => return Ok(answer),
                Err(Failure::NotFound) => {
                    return Err(Miss::Bad(Problem::new(
                        format!("the schema registry has no {what}"),
                        "check that `url` under [registry] is the registry that the producer uses",
                    )));
                }
                Err(Failure::Down(reason)) if self.waits.load(Relaxed) => {
                    if self.outages.allows("failed calls to the schema registry") {
                        tracing::warn!("{}; trying again", self.unusable(&reason).text);
                    }
                    std::thread::sleep(RETRY_AFTER);
                }
                Err(Failure::Down(reason) | Failure::Refused(reason)) => {
                    return Err(Miss::Wait(self.unusable(&reason)));
                }
            }
        }
    }

    fn fetch(&self, id: SchemaId) -> Fetched {
        let path = match id {
            SchemaId::Number(_) => format!("/schemas/ids/{id}"),
            SchemaId::Guid(_) => format!("/schemas/guids/{id}"),
        };
        let root = self.answer(&path, &format!("schema {id}"))?;
        let bad = |why: String| {
            Miss::Bad(Problem::new(
                format!("the schema {id} {why}"),
                "fix the producer",
            ))
        };
        let language = match root.language.as_deref() {
            None | Some("AVRO") => Language::Avro,
            Some("PROTOBUF") => Language::Protobuf,
            Some("JSON") => Language::Json,
            Some(other) => {
                return Err(bad(format!(
                    "is of the unknown type {}",
                    excerpt(other, 40)
                )));
            }
        };
        let (mut references, mut pending) = (HashMap::new(), root.references.unwrap_or_default());
        while let Some(Reference {
            name,
            subject,
            version,
        }) = pending.pop()
        {
            if references.len() == MAX_REFERENCES {
                return Err(bad(format!("has more than {MAX_REFERENCES} references")));
            }
            if let std::collections::hash_map::Entry::Vacant(place) = references.entry(name) {
                let encoded = utf8_percent_encode(&subject, NON_ALPHANUMERIC);
                let what =
                    format!("version {version} of {subject}, to which the schema {id} refers");
                let answer = self.answer(
                    &format!("/subjects/{encoded}/versions/{version}?deleted=true"),
                    &what,
                )?;
                place.insert(answer.schema);
                pending.extend(answer.references.unwrap_or_default());
            }
        }
        Ok(Arc::new(Registered {
            language,
            text: root.schema,
            references,
        }))
    }
}

impl Lookup for Registry {
    fn schema(&self, id: SchemaId) -> Fetched {
        // Held while fetching, so that the workers ask for a new schema once between them.
        let mut cache = self.cache.lock().unwrap();
        if let Some((_, fetched)) = cache
            .get(&id)
            .filter(|(at, fetched)| fetched.is_ok() || at.elapsed() < RETRY_AFTER)
        {
            return fetched.clone();
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let fetched = self.fetch(id);
        cache.insert(id, (Instant::now(), fetched.clone()));
        fetched
    }
}
