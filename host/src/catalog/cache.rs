//! What is known of ClickHouse's tables, and which topic goes to which.

use crate::clickhouse::{Client, Error, ErrorClass};
use crate::status::Status;
use anyhow::{Result, ensure};
use backon::{BackoffBuilder, ExponentialBuilder};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use wasmhouse_core::config::Config;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Partition, TableName};
use wasmhouse_core::schema::route::{Routed, may_collide, route};
use wasmhouse_core::schema::topology::Topology;
use wasmhouse_core::schema::{Description, Server, Table, sql};
use wasmhouse_core::throttle::Throttle;

/// How long a description is trusted. An ALTER that matters sooner shows as a misfit or a refused insert.
const TRUSTED: Duration = Duration::from_secs(10);
const TRUSTED_MISSING: Duration = Duration::from_millis(500);

struct Known {
    table: Option<Arc<Table>>,
    asked: Instant,
}

pub struct Catalog {
    /// None in a preview with no server.
    client: Option<Client>,
    pub runtime: Handle,
    /// What the config says, for when there is no server.
    assumed: Topology,
    topologies: Mutex<HashMap<String, (Topology, Instant)>>,
    /// Whether a paused topic is tried again. In a run that has an end it is not.
    pub retries_topics: AtomicBool,
    known: Mutex<HashMap<TableName, Known>>,
    routes: Mutex<HashMap<Arc<str>, Routed>>,
    /// The topics that are known to be read, each with the highest partition that it is known to have.
    topics: Mutex<HashMap<Arc<str>, i32>>,
    /// The topic that each table has by default.
    claims: Mutex<HashMap<TableName, Arc<str>>>,
    outages: Throttle,
    pub status: Status,
}

impl Catalog {
    pub fn connect(client: Option<Client>, runtime: Handle, config: &Config) -> Result<Self> {
        let database = config.database();
        let mut topologies = HashMap::new();
        if let Some(client) = &client {
            runtime.block_on(client.connect())?;
            ensure!(
                runtime
                    .block_on(client.database_engine(database))?
                    .is_some(),
                Problem::new(
                    format!(
                        "the database {database} does not exist at {}, or this user may not see it",
                        client.url
                    ),
                    format!(
                        "run CREATE DATABASE {}, or correct `database` under [clickhouse]",
                        sql::name(database)
                    ),
                )
            );
            topologies.insert(
                database.to_owned(),
                (runtime.block_on(client.topology(database))?, Instant::now()),
            );
        }
        Ok(Self {
            client,
            runtime,
            assumed: Topology::assumed(&config.tables),
            topologies: Mutex::new(topologies),
            retries_topics: AtomicBool::new(false),
            known: Mutex::default(),
            routes: Mutex::default(),
            topics: Mutex::default(),
            claims: Mutex::default(),
            outages: Throttle::default(),
            status: Status::default(),
        })
    }

    /// None in a preview with no server.
    pub fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    /// What all servers can do, as they last said.
    pub fn server(&self) -> Arc<Server> {
        self.client.as_ref().map(Client::server).unwrap_or_default()
    }

    /// Whether a topic should pause while its table's change is slow. One server's is waited for.
    pub fn may_pause_for_changes(&self) -> bool {
        self.retries_topics.load(Relaxed) && self.client.as_ref().is_some_and(Client::is_replicated)
    }

    /// For threads that may block.
    pub fn topology(&self, database: &str) -> Result<Topology, Problem> {
        let Some(client) = &self.client else {
            return Ok(self.assumed.clone());
        };
        if let Some((topology, asked)) = self.topologies.lock().unwrap().get(database)
            && asked.elapsed() < TRUSTED
        {
            return Ok(topology.clone());
        }
        let topology = self
            .runtime
            .block_on(self.retry_transient(|| client.topology(database)))
            .map_err(|error| error.problem)?;
        self.topologies
            .lock()
            .unwrap()
            .insert(database.to_owned(), (topology.clone(), Instant::now()));
        Ok(topology)
    }

    /// Calls ClickHouse until it gives an answer, or an error that will not pass. Replicas that all lag count as
    /// one: they may for long, and it is no outage.
    pub async fn retry_transient<T, F: Future<Output = Result<T, Error>>>(
        &self,
        mut call: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(3));
        let mut delays = backoff.with_jitter().without_max_times().build();
        loop {
            match call().await {
                Err(error) if error.class == ErrorClass::Transient && !error.is_lag() => {
                    if self.outages.allows("failed calls to ClickHouse") {
                        tracing::warn!("{}; trying again", error.problem.text);
                    }
                    self.status.board().clickhouse = Err(error.problem);
                    tokio::time::sleep(delays.next().unwrap_or_default()).await;
                }
                result => {
                    self.status.board().clickhouse = Ok(());
                    return result;
                }
            }
        }
    }

    /// The table as the servers describe it now. While it has not changed, this is the same `Arc`.
    ///
    /// If every replica is behind on an ALTER, it is the table as it was last read. The servers refuse rows that do
    /// not match, so those can go on meanwhile.
    pub async fn read(&self, name: &TableName) -> Result<Option<Arc<Table>>, Problem> {
        let Some(client) = &self.client else {
            return Ok(None);
        };
        let asked = Instant::now();
        let description = match self.retry_transient(|| client.describe_current(name)).await {
            Err(error) if error.is_lag() => match self.known(name) {
                Some(table) => Ok(Some(table.description.clone())),
                None => Err(error),
            },
            described => described,
        };
        Ok(self.remember(name, description.map_err(|error| error.problem)?, asked))
    }

    /// Like [`Self::read`], but fails if every replica is behind. For decisions that an old description would spoil.
    pub async fn read_current(&self, name: &TableName) -> Result<Option<Arc<Table>>, Problem> {
        let Some(client) = &self.client else {
            return Ok(None);
        };
        let asked = Instant::now();
        let description = self
            .retry_transient(|| client.describe_current(name))
            .await
            .map_err(|error| error.problem)?;
        Ok(self.remember(name, description, asked))
    }

    fn remember(
        &self,
        name: &TableName,
        description: Option<Description>,
        asked: Instant,
    ) -> Option<Arc<Table>> {
        let mut known = self.known.lock().unwrap();
        let known = known
            .entry(name.clone())
            .or_insert(Known { table: None, asked });
        // A slow answer must not undo a later one.
        if known.asked <= asked {
            known.asked = asked;
            if known.table.as_ref().map(|table| &table.description) != description.as_ref() {
                let server = self.server();
                known.table = description
                    .map(|description| Arc::new(Table::new(name.clone(), description, &server)));
            }
        }
        known.table.clone()
    }

    /// The table as it was last read.
    pub fn known(&self, name: &TableName) -> Option<Arc<Table>> {
        self.known.lock().unwrap().get(name)?.table.clone()
    }

    /// The table as it was at most `age` ago, or where that is None, lately. For threads that may block.
    pub fn table(
        &self,
        name: &TableName,
        age: Option<Duration>,
    ) -> Result<Option<Arc<Table>>, Problem> {
        if let Some(Known { table, asked }) = self.known.lock().unwrap().get(name)
            && asked.elapsed()
                < age.unwrap_or(if table.is_some() {
                    TRUSTED
                } else {
                    TRUSTED_MISSING
                })
        {
            return Ok(table.clone());
        }
        self.runtime.block_on(self.read(name))
    }

    pub fn learn<'a>(&self, partitions: impl IntoIterator<Item = &'a Partition>) {
        let mut topics = self.topics.lock().unwrap();
        for Partition { topic, index } in partitions {
            topics
                .entry(topic.clone())
                .and_modify(|highest| *highest = *index.max(highest))
                .or_insert(*index);
        }
    }

    pub fn has_several_partitions(&self, topic: &str) -> bool {
        self.topics
            .lock()
            .unwrap()
            .get(topic)
            .is_some_and(|highest| *highest > 0)
    }

    pub fn route(&self, config: &Config, topic: &Arc<str>) -> Result<Routed, Problem> {
        let cached = self.routes.lock().unwrap().get(topic).cloned();
        let mut routed = cached.unwrap_or_else(|| route(&config.route, config.database(), topic));
        // The choice stays open until one of the two tables exists.
        if let Some(preferred) = routed.preferred.clone() {
            if self.table(&preferred, None)?.is_some() {
                routed = Routed {
                    table: preferred,
                    preferred: None,
                    ..routed
                };
            } else if self.table(&routed.table, None)?.is_some() {
                routed.preferred = None;
            }
        }
        self.routes
            .lock()
            .unwrap()
            .insert(topic.clone(), routed.clone());
        Ok(routed)
    }

    /// Refuses a table that another topic goes to as well, unless a route sends this one there.
    pub fn claim(&self, config: &Config, routed: &Routed, topic: &Arc<str>) -> Result<(), Problem> {
        let mut rival = self.claims.lock().unwrap().get(&routed.table).cloned();
        if routed.explicit || rival.as_ref() == Some(topic) {
            return Ok(());
        }
        // Going by who came first would let the other one in after a restart.
        let topics: Vec<_> = self
            .topics
            .lock()
            .unwrap()
            .keys()
            .filter(|other| may_collide(topic, other))
            .cloned()
            .collect();
        for other in topics {
            let theirs = self.route(config, &other)?;
            rival = rival.or((!theirs.explicit && theirs.table == routed.table).then_some(other));
        }
        let rival = rival.unwrap_or_else(|| {
            self.claims
                .lock()
                .unwrap()
                .entry(routed.table.clone())
                .or_insert(topic.clone())
                .clone()
        });
        if rival == *topic {
            return Ok(());
        }
        Err(Problem::new(
            format!(
                "the topics {rival} and {topic} would both go to {}, where their keys could collide",
                routed.table
            ),
            "give each a table of its own with a [[route]], or name this one in a route to merge them on purpose",
        ))
    }
}
