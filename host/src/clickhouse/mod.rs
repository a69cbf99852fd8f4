//! Talks to ClickHouse over HTTP.

mod describe;
mod error;

pub use error::{Error, Remedy};

use crate::problem::Usage;
use crate::table::native::Block;
use crate::{config, https};
use ::clickhouse::Compression;
use bytes::Bytes;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// For the answer to an insert or to DDL.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);

/// What the guarantees rest on. These come after the user's settings.
const INSERT_SETTINGS: [(&str, &str); 8] = [
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("distributed_foreground_insert", "1"),
    ("async_insert", "0"),
    ("wait_end_of_query", "1"),
    ("input_format_with_names_use_header", "1"),
    ("input_format_with_types_use_header", "1"),
    ("input_format_skip_unknown_fields", "0"),
];
/// Older servers lack these, and lack the JSON type too. Without them a JSON column rewrites text that looks like a date.
const JSON_SETTINGS: [(&str, &str); 3] = [
    ("input_format_binary_read_json_as_string", "1"),
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
];

/// Without these, a Native block for a column that has been altered is converted: numbers wrap, and NULL becomes 0.
const NATIVE_SETTINGS: [(&str, &str); 2] =
    [("input_format_native_allow_types_conversion", "0"), ("input_format_null_as_default", "0")];

/// Makes one block of an `INSERT … SELECT`, so that its token means the same each time.
const SELECT_SETTINGS: [(&str, &str); 4] =
    [("max_threads", "1"), ("max_insert_threads", "1"), ("max_block_size", "1048449"), ("transform_null_in", "1")];

#[derive(Clone, Copy)]
pub struct Insert<'a> {
    pub statement: &'a str,
    /// Empty for an `INSERT … SELECT`.
    pub body: &'a [Bytes],
    /// Sent again with the same token, an insert is stored once by a table that deduplicates.
    pub token: &'a str,
    pub has_json: bool,
}

#[derive(Clone)]
pub struct Client {
    servers: Arc<[(String, ::clickhouse::Client)]>,
    /// The one in use, until it cannot be reached.
    current: Arc<AtomicUsize>,
    /// Whether it has refused the settings that a Native block needs.
    refuses_blocks: Arc<AtomicBool>,
    /// Of all of them, without credentials.
    pub url: Arc<str>,
}

impl Client {
    pub fn new(config: &config::ClickHouse) -> Result<Self, Usage> {
        let user = config.user.as_ref().or(config.url.user.as_ref()).map_or("default", String::as_str);
        let http = ::clickhouse::Client::with_http_client(https::client(&config.tls, "clickhouse")?);
        let mut http = http.with_user(user).with_product_info("wasmhouse", env!("CARGO_PKG_VERSION"));
        if let Some(password) = config.password.as_ref().or(config.url.password.as_ref()) {
            http = http.with_password(password.expose_secret());
        }
        for (name, value) in &config.settings {
            http.set_setting(name, value.expose());
        }
        let servers = config.url.urls.iter().map(|url| (url.clone(), http.clone().with_url(url))).collect();
        Ok(Self {
            servers,
            current: Arc::default(),
            refuses_blocks: Arc::default(),
            url: config.url.urls.join(", ").into(),
        })
    }

    /// Calls the current server once. If that cannot take the call, the next call goes to the next server.
    async fn call<T, F: Future<Output = ::clickhouse::error::Result<T>>>(
        &self,
        limit: Duration,
        call: impl FnOnce(::clickhouse::Client) -> F,
    ) -> Result<T, Error> {
        /// A replica that has lost its Keeper.
        const READ_ONLY: u32 = 242;
        let at = self.current.load(Relaxed);
        let (url, http) = &self.servers[at];
        let answer = tokio::time::timeout(limit, call(http.clone())).await;
        answer.unwrap_or(Err(::clickhouse::error::Error::TimedOut)).map_err(|raw| {
            let (error, next) = (Error::new(&raw, url), (at + 1) % self.servers.len());
            let is_away = error.remedy == Remedy::Retry && matches!(error.code, None | Some(READ_ONLY));
            if is_away && next != at && self.current.compare_exchange(at, next, Relaxed, Relaxed).is_ok() {
                tracing::warn!("{}; going on with {}", error.problem.text, self.servers[next].0);
            }
            error
        })
    }

    /// The answer to a query, in one of ClickHouse's formats, from the first server that can be reached.
    pub async fn fetch(&self, query: &str, format: &str) -> Result<Bytes, Error> {
        let mut left = self.servers.len();
        loop {
            left -= 1;
            let fetch =
                |http: ::clickhouse::Client| async move { http.query_raw(query).fetch_bytes(format)?.collect().await };
            match self.call(QUERY_TIMEOUT, fetch).await {
                Err(error) if error.code.is_none() && left > 0 => {}
                answer => return answer,
            }
        }
    }

    /// For a query that may be large or slow, or have rows in its text.
    pub async fn fetch_slowly(&self, query: &str, format: &str, has_json: bool) -> Result<Bytes, Error> {
        let fetch =
            |http| async move { roomy(http, query, has_json).query_raw(query).fetch_bytes(format)?.collect().await };
        self.call(ANSWER_TIMEOUT, fetch).await
    }

    pub async fn rows<T: DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, Error> {
        let answer = self.fetch(query, "JSONEachRow").await?;
        let rows = serde_json::Deserializer::from_slice(&answer).into_iter().collect::<Result<_, _>>();
        rows.map_err(|error| Error::unreadable(&error.to_string(), &self.url))
    }

    pub async fn execute(&self, statement: &str) -> Result<(), Error> {
        let execute =
            |http| roomy(http, statement, false).query_raw(statement).with_setting("wait_end_of_query", "1").execute();
        self.call(ANSWER_TIMEOUT, execute).await
    }

    pub async fn insert(&self, insert: Insert<'_>) -> Result<(), Error> {
        self.send(insert, if insert.body.is_empty() { &SELECT_SETTINGS } else { &[] }, Compression::Lz4).await
    }

    /// Inserts the rows as their `block`, if they have one. What is refused is refused as rows too, so no record
    /// becomes a dead letter for its format, and a batch that was stored in either format is never split.
    pub async fn insert_either(&self, rows: Insert<'_>, block: Option<&Block>) -> Result<(), Error> {
        let Some(Block { statement, body }) = block.filter(|_| !self.refuses_blocks.load(Relaxed)) else {
            return self.insert(rows).await;
        };
        let refusal = match self.send(Insert { statement, body, ..rows }, &NATIVE_SETTINGS, Compression::Lz4).await {
            Err(error) if error.remedy != Remedy::Retry && !error.is_of_the_disk() => error,
            answer => return answer,
        };
        self.insert(rows).await?;
        if refusal.is_of_a_setting() && !self.refuses_blocks.swap(true, Relaxed) {
            tracing::warn!("inserts go as rows from now on, which costs the server more: {}", refusal.problem.text);
        }
        Ok(())
    }

    /// For a body that is mostly compressed already.
    pub async fn insert_as_it_is(&self, insert: Insert<'_>) -> Result<(), Error> {
        self.send(insert, &[], Compression::None).await
    }

    async fn send(&self, insert: Insert<'_>, settings: &[(&str, &str)], compression: Compression) -> Result<(), Error> {
        let Insert { statement, body, token, has_json } = insert;
        let send = |http| async move {
            let mut http = roomy(http, statement, has_json).with_setting("insert_deduplication_token", token);
            for (name, value) in INSERT_SETTINGS.iter().chain(settings) {
                http.set_setting(*name, *value);
            }
            if body.is_empty() {
                return http.query_raw(statement).execute().await;
            }
            let http = http.with_compression(compression);
            let mut insert = http.insert_formatted_with(statement).with_timeouts(Some(SEND_TIMEOUT), None).buffered();
            for mut part in body.iter().map(|part| &part[..]) {
                while !part.is_empty() {
                    part = &part[insert.write(part).await?..];
                }
            }
            insert.end().await
        };
        self.call(ANSWER_TIMEOUT, send).await
    }
}

/// With the settings that a statement needs for its length, and for rows that have JSON columns.
fn roomy(mut http: ::clickhouse::Client, statement: &str, has_json: bool) -> ::clickhouse::Client {
    if statement.len() > 100_000 {
        http.set_setting("max_query_size", (statement.len() + 1000).to_string());
    }
    JSON_SETTINGS.iter().filter(|_| has_json).for_each(|(name, value)| _ = http.set_setting(*name, *value));
    http
}
