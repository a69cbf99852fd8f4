//! The HTTP client for ClickHouse, and what every query does with it.

use crate::https;
use ::clickhouse::error::Error as Raw;
use bytes::Bytes;
use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use std::time::Duration;
use wasmhouse_core::config::Tls;
use wasmhouse_core::problem::Usage;

/// A pool of connections, with the URL, credentials and settings of one request. Its clones share the pool.
pub type Http = ::clickhouse::Client;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);
/// ClickHouse closes an idle connection after as little as three seconds.
const MAX_IDLE: Duration = Duration::from_secs(2);
/// A longer statement comes near the server's default `max_query_size`.
const LONG_STATEMENT_BYTES: usize = 100_000;

pub fn new(tls: &Tls) -> Result<Http, Usage> {
    let tls = https::connector(tls, "clickhouse")?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(MAX_IDLE)
        .build(HttpsConnector::from((tcp, tls.into())));
    Ok(Http::with_http_client(pool))
}

/// Runs a query, and gives its whole answer in one of ClickHouse's formats.
pub async fn fetch(http: Http, query: &str, format: &str) -> Result<Bytes, Raw> {
    with_room_for(query, http)
        .query_raw(query)
        .fetch_bytes(format)?
        .collect()
        .await
}

/// Raises `max_query_size` if the statement is long.
pub fn with_room_for(statement: &str, mut http: Http) -> Http {
    if statement.len() > LONG_STATEMENT_BYTES {
        http.set_setting("max_query_size", (statement.len() + 1000).to_string());
    }
    http
}

pub fn set_all(http: &mut Http, settings: &[(&str, &str)]) {
    for (name, value) in settings {
        http.set_setting(*name, *value);
    }
}
