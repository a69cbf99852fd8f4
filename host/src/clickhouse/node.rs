//! One URL: what its server can do, and when it last failed.

use super::Error;
use ::clickhouse::error::Error as Raw;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use wasmhouse_core::schema::account::Account;
use wasmhouse_core::schema::server::Windows;
use wasmhouse_core::schema::{Server, server, sql};

pub use super::http::{Http, fetch, with_room_for};

/// A question that takes longer is asked again, since a balancer may have given it to a frozen replica.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// How often a URL is asked, to meet the servers behind a balancer.
pub const SAMPLES: usize = 4;
/// A URL that could not be reached is avoided for this long, if there is another.
const AVOIDED_FOR: Duration = Duration::from_secs(10);

/// The settings that let a query name a type which the server's defaults do not allow in new tables.
const TYPE_SWITCHES: [&str; 7] = [
    "allow_experimental_dynamic_type",
    "allow_experimental_json_type",
    "allow_experimental_variant_type",
    "allow_suspicious_fixed_string_types",
    "allow_suspicious_low_cardinality_types",
    "allow_suspicious_variant_types",
    "enable_time_time64_type",
];

pub struct Node {
    /// Without credentials.
    pub url: String,
    pub http: Http,
    pub account: Account,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// What it last said of itself.
    pub server: Option<Arc<Server>>,
    /// When that was. None once it may have restarted, as another release or with other tables.
    pub admitted: Option<Instant>,
    /// When it last could not be reached.
    pub lost: Option<Instant>,
    /// When it was last left for another, for any reason.
    pub left: Option<Instant>,
    /// When a server at this URL was last found frozen.
    pub froze: Option<Instant>,
    /// Whether several servers have answered at this URL.
    pub is_balancer: bool,
}

impl State {
    pub fn is_avoided(&self) -> bool {
        self.lost.is_some_and(|lost| lost.elapsed() < AVOIDED_FOR)
    }

    pub fn lose(&mut self) {
        self.lost = Some(Instant::now());
        self.admitted = None;
    }
}

/// Reads an answer in JSONEachRow.
pub fn parse_rows<T: DeserializeOwned>(answer: &[u8], url: &str) -> Result<Vec<T>, Error> {
    // A string in a table's SQL, such as a DEFAULT, can hold any bytes. As escapes they mean the same there.
    let mut text = String::with_capacity(answer.len());
    for chunk in answer.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!(r"\\x{byte:02X}")));
    }
    let rows: Result<_, _> = serde_json::Deserializer::from_str(&text)
        .into_iter()
        .collect();
    rows.map_err(|error| Error::unreadable(&error.to_string(), url))
}

impl Node {
    pub fn new(url: &str, http: Http, account: Account) -> Self {
        Self {
            url: url.to_owned(),
            http: http.with_url(url),
            account,
            state: Mutex::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn error(&self, raw: &Raw) -> Error {
        Error::new(raw, &self.url, &self.account)
    }

    /// On a new connection, so that a balancer chooses anew.
    async fn ask(&self, query: &str) -> Result<Bytes, Raw> {
        fetch(
            self.http.clone().with_header("Connection", "close"),
            query,
            "JSONEachRow",
        )
        .await
    }

    /// Returns when the URL has answered or refused several times, and so most likely each server behind it has.
    pub async fn ping(&self) {
        join_all((0..SAMPLES).map(|_| self.ask("SELECT 1"))).await;
    }

    /// Asks this URL alone. It has no time limit.
    pub async fn rows<T: DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, Error> {
        let mut asked = FuturesUnordered::new();
        let mut max_traps = ASK_AGAIN_AFTER;
        loop {
            asked.push(self.ask(query));
            if let Ok(Some(answer)) = tokio::time::timeout(max_traps, asked.next()).await {
                return parse_rows(&answer.map_err(|raw| self.error(&raw))?, &self.url);
            }
            max_traps *= 2;
        }
    }

    pub async fn row<T: DeserializeOwned>(&self, query: &str) -> Result<T, Error> {
        self.rows(query)
            .await?
            .pop()
            .ok_or_else(|| Error::unreadable("no rows", &self.url))
    }

    /// Asks what the server can do, and refuses one that is too old.
    pub async fn ask_server(&self) -> Result<Server, Error> {
        #[derive(Deserialize)]
        struct Version {
            version: String,
        }
        // By itself, since an old server may not understand the next query.
        let Version { version } = self.row("SELECT version() AS version").await?;
        if !server::is_supported(&version) {
            return Err(Error::unfit(server::too_old(&version, &self.url)));
        }
        let mut server: Server = self.row(&server_query()).await?;
        // Not every user may read these, and the second has the server's overrides for replicated tables.
        for table in ["merge_tree_settings", "replicated_merge_tree_settings"] {
            let query = format!(
                "SELECT name, value FROM system.{table} WHERE name LIKE '%deduplication_window%'"
            );
            match self.rows(&query).await {
                Ok(settings) => read_windows(&settings, &mut server.windows),
                Err(error) if error.is_denied() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(server)
    }
}

fn server_query() -> String {
    let listed =
        |names: &mut dyn Iterator<Item = &str>| names.map(sql::text).collect::<Vec<_>>().join(", ");
    let needed = listed(&mut server::needed_settings().map(|(name, _)| name));
    let switches = listed(&mut TYPE_SWITCHES.into_iter());
    format!(
        "SELECT version() AS version, timezone() AS zone, \
         toBool(toString(toDate32('1970-01-01') + 2932896) = '9999-12-31' \
             AND toString(toDate32('1970-01-01') - 719162) = '0001-01-01') AS wide_dates, \
         toBool(toString(fromUnixTimestamp64Milli(toInt64(253402214400000), 'UTC')) LIKE '9999-12-31%' \
             AND toString(fromUnixTimestamp64Milli(toInt64(-62135596800000), 'UTC')) LIKE '0001-01-01%') AS wide_times, \
         toBool(countIf(name = 'enable_time_time64_type' AND value = '1') > 0) AS has_time_type, \
         toBool(countIf(name = 'output_format_native_write_json_as_string') > 0) AS takes_json_text, \
         toBool({rows} IN (SELECT name FROM system.formats)) AS takes_rows, \
         toBool(countIf(name = 'cloud_mode' AND value = '1') > 0) AS is_cloud, \
         toBool(countIf(name = 'deduplicate_insert' AND value = 'disable') > 0) AS ignores_tokens, \
         toBool(countIf(name = 'readonly' AND value != '0') > 0) AS is_read_only, \
         groupArrayIf([name, value], readonly AND name IN ({needed})) AS locked, \
         groupArrayIf(name, NOT readonly AND value = '0' AND name IN ({switches})) AS type_switches \
         FROM system.settings",
        rows = sql::text(wasmhouse_core::encode::binary::FORMAT),
    )
}

#[derive(Deserialize)]
struct Setting {
    name: String,
    value: String,
}

fn read_windows(settings: &[Setting], windows: &mut Windows) {
    for Setting { name, value } in settings {
        let window = match name.as_str() {
            "non_replicated_deduplication_window" => &mut windows.plain_parts,
            "replicated_deduplication_window" => &mut windows.replicated_parts,
            "replicated_deduplication_window_seconds" => &mut windows.replicated_seconds,
            _ => continue,
        };
        *window = value.parse().unwrap_or(*window);
    }
}
