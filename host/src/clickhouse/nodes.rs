//! All the configured URLs: which one is in use, and what has been learned of the servers behind them.

use super::error::Error;
use super::node::Node;
use super::turns::Turns;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use wasmhouse_core::schema::Server;
use wasmhouse_core::schema::account::Account;
use wasmhouse_core::schema::placement::Pins;
use wasmhouse_core::throttle::Throttle;

/// The system tables that tell how a cluster is laid out, and whether a replica is behind.
const SYSTEM_TABLES: [&str; 5] = [
    "clusters",
    "replicas",
    "replication_queue",
    "zookeeper",
    "merge_tree_settings",
];

#[derive(Default)]
pub struct Nodes {
    /// In the config's order. Never empty.
    pub all: Vec<Node>,
    /// What every server that has answered can do.
    pub common_server: Mutex<Arc<Server>>,
    /// Where the tables in use are. A server that has one of them elsewhere is not used.
    pub pins: Mutex<Pins>,
    /// Likewise for wasmhouse's own tables, if each shard has its own copy.
    pub home: Mutex<Pins>,
    pub turns: Turns,
    current: AtomicUsize,
    is_replicated: AtomicBool,
    lacks_grants: AtomicBool,
    move_log: Throttle,
}

/// Which URLs to consider when leaving one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// One that could not be reached a moment ago is the last resort.
    PreferReachable,
    Any,
}

impl Nodes {
    pub fn new(all: Vec<Node>) -> Self {
        Self {
            all,
            ..Self::default()
        }
    }

    pub fn account(&self) -> &Account {
        &self.all[0].account
    }

    pub fn has_one_url(&self) -> bool {
        self.all.len() == 1
    }

    /// The index of the URL that gets the next request.
    pub fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    pub fn set_current(&self, index: usize) {
        self.current.store(index, Relaxed);
    }

    /// Whether a cluster or a replicated table has been seen, so that one URL may stand for several replicas.
    pub fn is_replicated(&self) -> bool {
        self.is_replicated.load(Relaxed)
    }

    pub fn mark_replicated(&self) {
        self.is_replicated.store(true, Relaxed);
    }

    /// Moves from the URL at `index` to the one that was left longest ago, unless another request has moved on already.
    pub fn leave(&self, index: usize, error: &Error, choice: Choice) {
        let mut state = self.all[index].state();
        state.left_at = Some(Instant::now());
        if error.code.is_none() && error.is_of_the_server() {
            state.mark_lost();
        }
        drop(state);

        let rank = |candidate: &usize| {
            let state = self.all[*candidate].state();
            let is_last_resort = choice == Choice::PreferReachable && state.is_avoided();
            (is_last_resort, state.left_at)
        };
        let next = (0..self.all.len()).min_by_key(rank).unwrap_or(index);
        if next == index {
            return;
        }
        let moved = self.current.compare_exchange(index, next, Relaxed, Relaxed);
        if moved.is_ok() && self.move_log.allows("changes of URL") {
            let url = &self.all[next].url;
            tracing::warn!("{}; going on with {url}", error.problem.text);
        }
    }

    /// Whether the user was found unable to read the system tables that describe a cluster.
    pub fn lacks_grants(&self) -> bool {
        self.lacks_grants.load(Relaxed)
    }

    /// Runs a query of those system tables. None if the user may not read them.
    pub async fn if_granted<T>(
        &self,
        query: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Error> {
        if self.lacks_grants() {
            return Ok(None);
        }
        match query.await {
            Ok(answer) => Ok(Some(answer)),
            Err(error) if error.is_denied() => {
                self.mark_lacking_grants();
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// On a cluster, warns once and stops further queries of those system tables. A single server does not need them.
    pub fn mark_lacking_grants(&self) {
        if !self.is_replicated() {
            return;
        }
        let has_warned = self.lacks_grants.swap(true, Relaxed);
        if has_warned {
            return;
        }
        let grants =
            SYSTEM_TABLES.map(|table| self.account().grant(&format!("SELECT ON system.{table}")));
        tracing::warn!(
            "this user may not read all the system tables that describe a cluster, so wasmhouse may miss a shard or a \
             replica that lags, and leave a node in Keeper for each staged batch\n  help: run these, and restart\n        {};",
            grants.join(";\n        ")
        );
    }
}
