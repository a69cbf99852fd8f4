//! Looks up a schema and those that it refers to. An id's schema never changes, so each is fetched once for a subject.

use super::api::Api;
use super::failure::Failure;
use backon::{BlockingRetryable, ConstantBuilder};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use wasmhouse_core::config;
use wasmhouse_core::decode::{Language, Lookup, Miss, Registered, SchemaId, Subject};
use wasmhouse_core::problem::{Problem, Usage, excerpt};
use wasmhouse_core::throttle::Throttle;

/// The wait between retries, and the time for which a failed lookup is cached.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_REFERENCES: usize = 1000;
/// Records with ever new ids must not fill the memory.
const MAX_CACHED: usize = 10_000;

pub struct Registry {
    api: Api,
    /// By id and subject.
    cache: Mutex<HashMap<(SchemaId, String), Cached>>,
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
    /// Starts with `:.name:` if the schema is in a context other than the default one.
    subject: Option<String>,
    references: Option<Vec<Reference>>,
}

impl Schema {
    /// Takes its references. One that names no context is in the schema's own.
    fn take_references(&mut self) -> Vec<Reference> {
        let mut references = self.references.take().unwrap_or_default();
        if let Some(context) = self.subject.as_deref().and_then(context_of) {
            for reference in &mut references {
                if context_of(&reference.subject).is_none() {
                    reference.subject = format!(":.{context}:{}", reference.subject);
                }
            }
        }
        references
    }
}

fn context_of(subject: &str) -> Option<&str> {
    let (context, _) = subject.strip_prefix(":.")?.split_once(':')?;
    Some(context)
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
            Err(failure) => Err(self.api.unusable(failure.reason())),
        }
    }

    fn fetch(&self, id: SchemaId, subject: &str) -> Result<Arc<Registered>, Miss> {
        let mut root = self
            .get_root(id, subject)
            .map_err(|failure| self.miss(&failure, &format!("schema {id}")))?;
        let language = match root.language.as_deref() {
            None | Some("AVRO") => Language::Avro,
            Some("PROTOBUF") => Language::Protobuf,
            Some("JSON") => Language::Json,
            Some(other) => {
                let fault = format!("is of the unknown type {}", excerpt(other, 40));
                return Err(bad_schema(id, &fault));
            }
        };
        let references = self.fetch_references(id, root.take_references())?;
        Ok(Arc::new(Registered {
            language,
            text: root.text,
            references,
        }))
    }

    fn get_root(&self, id: SchemaId, subject: &str) -> Result<Schema, Failure> {
        if let SchemaId::Guid(_) = id {
            return match self.get(&format!("/schemas/guids/{id}")) {
                // A registry from before GUIDs has no such path, and a binary key can start just like one.
                Err(Failure::NoSuchPath) if self.check().is_ok() => Err(Failure::NotFound),
                answer => answer,
            };
        }
        let encoded = utf8_percent_encode(subject, NON_ALPHANUMERIC);
        match self.get(&format!("/schemas/ids/{id}?subject={encoded}")) {
            // A producer may name its subjects in another way. Confluent's registry then goes by the id alone, and
            // others have to be asked to.
            Err(Failure::NotFound) => self.get(&format!("/schemas/ids/{id}")),
            answer => answer,
        }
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
            let path = format!("/subjects/{encoded}/versions/{version}?deleted=true");
            let what = format!("version {version} of {subject}, to which the schema {id} refers");
            let mut schema = self
                .get(&path)
                .map_err(|failure| self.miss(&failure, &what))?;
            pending.extend(schema.take_references());
            texts.insert(reference.name, schema.text);
        }
        Ok(texts)
    }

    /// After [`Self::wait_out_outages`], it retries without limit.
    fn get(&self, path: &str) -> Result<Schema, Failure> {
        let backoff = ConstantBuilder::new()
            .with_delay(RETRY_AFTER)
            .without_max_times();
        (|| self.api.get(path))
            .retry(backoff)
            .when(|failure| {
                matches!(failure, Failure::Down(_)) && self.waits_out_outages.load(Relaxed)
            })
            .notify(|failure, _| self.log_outage(failure))
            .call()
    }

    /// `what` names the schema in a message.
    fn miss(&self, failure: &Failure, what: &str) -> Miss {
        match failure {
            Failure::NotFound => Miss::Bad(
                Problem::new(
                    format!("the schema registry has no {what}"),
                    "check that `url` under [registry] is the registry that the producer uses",
                )
                .with_code("unknown-schema"),
            ),
            _ => Miss::Wait(self.api.unusable(failure.reason())),
        }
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
    fn schema(&self, id: SchemaId, subject: Subject<'_>) -> Result<Arc<Registered>, Miss> {
        let subject = subject.to_string();
        // The lock is held while fetching, so that only one worker asks for a new schema.
        let mut cache = self.cache.lock().unwrap();
        if let Some(cached) = cache.get(&(id, subject.clone()))
            && (cached.result.is_ok() || cached.fetched_at.elapsed() < RETRY_AFTER)
        {
            return cached.result.clone();
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let result = self.fetch(id, &subject);
        let cached = Cached {
            result: result.clone(),
            fetched_at: Instant::now(),
        };
        cache.insert((id, subject), cached);
        result
    }
}

fn bad_schema(id: SchemaId, fault: &str) -> Miss {
    Miss::Bad(
        Problem::new(format!("the schema {id} {fault}"), "fix the producer")
            .with_code("bad-schema"),
    )
}
