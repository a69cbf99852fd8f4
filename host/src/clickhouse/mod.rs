//! Talks to ClickHouse over HTTP, at one URL or at several that lead to the same tables.

mod consistency;
mod ddl;
mod describe;
mod error;
mod failover;
mod http;
mod insert;
mod node;
mod survey;

pub use consistency::Barrier;
pub use describe::Fed;
pub use error::{Error, ErrorClass};
pub use insert::{Insert, InsertKind};

use bytes::Bytes;
use failover::Request;
use http::set_all;
use node::Node;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use wasmhouse_core::config;
use wasmhouse_core::config::Quorum;
use wasmhouse_core::problem::Usage;
use wasmhouse_core::schema::Server;
use wasmhouse_core::schema::account::Account;
use wasmhouse_core::schema::placement::Pins;
use wasmhouse_core::schema::topology::Topology;
use wasmhouse_core::throttle::Throttle;

/// Its clones share what is known of the servers.
#[derive(Clone)]
pub struct Client {
    inner: Arc<Inner>,
    /// Of all servers, without credentials.
    pub url: Arc<str>,
}

#[derive(Default)]
struct Inner {
    /// Never empty.
    nodes: Vec<Node>,
    /// The index of the one in use.
    current: AtomicUsize,
    quorum: Option<Quorum>,
    /// What all that have answered can do.
    server: Mutex<Arc<Server>>,
    /// Whether a cluster or a replicated table has been seen, so that one URL may stand for several replicas.
    is_replicated: AtomicBool,
    /// Whether the user may not read the system tables that describe a cluster.
    lacks_grants: AtomicBool,
    /// Where the tables in use are.
    pins: Mutex<Pins>,
    /// Where wasmhouse's tables are, if each shard has its own.
    home: Mutex<Pins>,
    moves: Throttle,
}

impl Client {
    /// `topology` is the one that the config assumes. Nothing is sent yet.
    pub fn new(config: &config::ClickHouse, topology: Topology) -> Result<Self, Usage> {
        let user = config
            .user
            .as_ref()
            .or(config.url.user.as_ref())
            .map_or("default", String::as_str);
        let http = http::new(&config.tls)?;
        let mut http = http
            .with_user(user)
            .with_product_info("wasmhouse", env!("CARGO_PKG_VERSION"));
        if let Some(password) = config.password.as_ref().or(config.url.password.as_ref()) {
            http = http.with_password(password.expose_secret());
        }
        for (name, value) in &config.settings {
            http.set_setting(name, value.expose());
        }
        let account = Account {
            user: user.to_owned(),
            topology,
        };
        let nodes = config
            .url
            .urls
            .iter()
            .map(|url| Node::new(url, http.clone(), account.clone()))
            .collect();
        let inner = Arc::new(Inner {
            nodes,
            quorum: config.quorum,
            ..Inner::default()
        });
        Ok(Self {
            inner,
            url: config.url.urls.join(", ").into(),
        })
    }

    /// For the config's ClickHouse, or the default one.
    pub fn of(config: &config::Config) -> Result<Self, Usage> {
        Self::new(
            config
                .clickhouse
                .as_ref()
                .unwrap_or(&config::ClickHouse::default()),
            Topology::assumed(&config.tables),
        )
    }

    /// What all servers that have answered can do.
    pub fn server(&self) -> Arc<Server> {
        self.inner.server.lock().unwrap().clone()
    }

    pub fn account(&self) -> &Account {
        &self.inner.nodes[0].account
    }

    pub fn quorum(&self) -> Option<Quorum> {
        self.inner.quorum
    }

    pub fn is_replicated(&self) -> bool {
        self.inner.is_replicated.load(Relaxed)
    }

    /// The answer to a quick query, in one of ClickHouse's formats, from the first server that can give it.
    pub async fn fetch(&self, query: &str, format: &str) -> Result<Bytes, Error> {
        self.call(Request::QuickRead, |http, _| {
            node::fetch(http, query, format)
        })
        .await
    }

    pub async fn rows<T: DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, Error> {
        node::parse_rows(&self.fetch(query, "JSONEachRow").await?, &self.url)
    }

    async fn row<T: DeserializeOwned>(&self, query: &str) -> Result<T, Error> {
        self.rows(query)
            .await?
            .pop()
            .ok_or_else(|| Error::unreadable("no rows", &self.url))
    }
}
