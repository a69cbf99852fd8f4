//! Looks up a schema and those that it refers to. An id's schema never changes, so each is fetched once.

use super::api::{Api, Failure};
use backon::{BlockingRetryable, ConstantBuilder};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use wasmhouse_core::config;
use wasmhouse_core::decode::{Language, Lookup, Miss, Registered, SchemaId};
use wasmhouse_core::problem::{Problem, Usage, excerpt};
use wasmhouse_core::throttle::Throttle;

/// The wait between retries, and the time for which a failed lookup is cached.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_REFERENCES: usize = 1000;
/// Records with ever new ids must not fill the memory.
const MAX_CACHED: usize = 10_000;

pub struct Registry {
    api: Api,
    cache: Mutex<HashMap<SchemaId, Cached>>,
    waits_out_outages: AtomicBool,
    outage_log: Throttle,
}

struct Cached {
    result: Result<Arc<Registered>, Miss>,
    fetched_at: Instant,
}

/// A schema as the registry sends it.
#[derive(Deserialize)]
struct Schema {
    #[serde(rename = "schema")]
    text: String,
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

impl Registry {
    /// Nothing is sent yet.
    pub fn new(config: &config::Registry) -> Result<Self, Usage> {
        Ok(Self {
            api: Api::new(config)?,
            cache: Mutex::default(),
            waits_out_outages: AtomicBool::new(false),
            outage_log: Throttle::default(),
        })
    }

    /// From now on a lookup blocks until an outage is over. Otherwise its topic is paused, and in a run that has an
    /// end it would never be resumed.
    pub fn wait_out_outages(&self) {
        self.waits_out_outages.store(true, Relaxed);
    }

    /// Gives the registry's URLs if it answers and accepts the credentials. It blocks.
    pub fn check(&self) -> Result<String, Problem> {
        match self.api.get::<serde::de::IgnoredAny>("/schemas/types") {
            Ok(_) | Err(Failure::NotFound) => Ok(self.api.location()),
            Err(Failure::Down(reason) | Failure::Refused(reason)) => {
                Err(self.api.unusable(&reason))
            }
        }
    }

    fn fetch(&self, id: SchemaId) -> Result<Arc<Registered>, Miss> {
        let path = match id {
            SchemaId::Number(_) => format!("/schemas/ids/{id}"),
            SchemaId::Guid(_) => format!("/schemas/guids/{id}"),
        };
        let root = self.get(&path, &format!("schema {id}"))?;
        let language = match root.language.as_deref() {
            None | Some("AVRO") => Language::Avro,
            Some("PROTOBUF") => Language::Protobuf,
            Some("JSON") => Language::Json,
            Some(other) => {
                let fault = format!("is of the unknown type {}", excerpt(other, 40));
                return Err(bad_schema(id, &fault));
            }
        };
        let references = self.fetch_references(id, root.references.unwrap_or_default())?;
        Ok(Arc::new(Registered {
            language,
            text: root.text,
            references,
        }))
    }

    /// The text, by name, of each schema that `pending` leads to, directly or through others.
    fn fetch_references(
        &self,
        id: SchemaId,
        mut pending: Vec<Reference>,
    ) -> Result<HashMap<String, String>, Miss> {
        let mut texts = HashMap::new();
        while let Some(reference) = pending.pop() {
            if texts.len() == MAX_REFERENCES {
                let fault = format!("has more than {MAX_REFERENCES} references");
                return Err(bad_schema(id, &fault));
            }
            if texts.contains_key(&reference.name) {
                continue;
            }
            let subject = &reference.subject;
            let version = reference.version;
            let encoded = utf8_percent_encode(subject, NON_ALPHANUMERIC);
            let schema = self.get(
                &format!("/subjects/{encoded}/versions/{version}?deleted=true"),
                &format!("version {version} of {subject}, to which the schema {id} refers"),
            )?;
            texts.insert(reference.name, schema.text);
            pending.extend(schema.references.unwrap_or_default());
        }
        Ok(texts)
    }

    /// `what` names the schema in a message. After [`Self::wait_out_outages`], it retries without limit.
    fn get(&self, path: &str, what: &str) -> Result<Schema, Miss> {
        let backoff = ConstantBuilder::new()
            .with_delay(RETRY_AFTER)
            .without_max_times();
        let answer = (|| self.api.get(path))
            .retry(backoff)
            .when(|failure| {
                matches!(failure, Failure::Down(_)) && self.waits_out_outages.load(Relaxed)
            })
            .notify(|failure, _| self.log_outage(failure))
            .call();
        answer.map_err(|failure| match failure {
            Failure::NotFound => Miss::Bad(
                Problem::new(
                    format!("the schema registry has no {what}"),
                    "check that `url` under [registry] is the registry that the producer uses",
                )
                .with_code("unknown-schema"),
            ),
            Failure::Down(reason) | Failure::Refused(reason) => {
                Miss::Wait(self.api.unusable(&reason))
            }
        })
    }

    fn log_outage(&self, failure: &Failure) {
        if let Failure::Down(reason) = failure
            && self
                .outage_log
                .allows("failed calls to the schema registry")
        {
            tracing::warn!("{}; trying again", self.api.unusable(reason).text);
        }
    }
}

impl Lookup for Registry {
    /// Blocks while it fetches a schema that is not cached.
    fn schema(&self, id: SchemaId) -> Result<Arc<Registered>, Miss> {
        // The lock is held while fetching, so that only one worker asks for a new schema.
        let mut cache = self.cache.lock().unwrap();
        if let Some(cached) = cache.get(&id)
            && (cached.result.is_ok() || cached.fetched_at.elapsed() < RETRY_AFTER)
        {
            return cached.result.clone();
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let result = self.fetch(id);
        let cached = Cached {
            result: result.clone(),
            fetched_at: Instant::now(),
        };
        cache.insert(id, cached);
        result
    }
}

fn bad_schema(id: SchemaId, fault: &str) -> Miss {
    Miss::Bad(
        Problem::new(format!("the schema {id} {fault}"), "fix the producer")
            .with_code("bad-schema"),
    )
}
