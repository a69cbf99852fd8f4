//! Asks every URL, at the start and for each table, so that a change of URL never changes where rows go.

use super::node::{Node, SAMPLES};
use super::{Client, Error};
use ::clickhouse::error::Error as Raw;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::timeout;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::TableName;
use wasmhouse_core::schema::placement::{Home, Paths, Placement, Survey};
use wasmhouse_core::schema::topology::Topology;
use wasmhouse_core::schema::{placement, sql};

/// An idle service on ClickHouse Cloud accepts the connection, and answers only once it has woken.
const WAKING: Duration = Duration::from_secs(180);
const USUAL_ANSWER: Duration = Duration::from_secs(10);
/// How long a URL is waited for when another may do.
const SHORT_WAIT: Duration = Duration::from_secs(3);

impl Client {
    /// Waits for one URL to answer, and gives the others a moment. Fails if any server that answers is too old.
    pub async fn connect(&self) -> Result<(), Error> {
        let nodes = &self.inner.nodes;
        let mut greetings: FuturesUnordered<_> = (0..nodes.len())
            .map(|at| async move { (at, self.greet(&nodes[at]).await) })
            .collect();
        let mut answers: Vec<_> = nodes
            .iter()
            .map(|node| Err(node.error(&Raw::TimedOut)))
            .collect();
        let mut max_traps = USUAL_ANSWER;
        loop {
            match timeout(max_traps, greetings.next()).await {
                Ok(Some((at, answer))) => {
                    max_traps = if answer.is_ok() {
                        SHORT_WAIT
                    } else {
                        max_traps
                    };
                    answers[at] = answer;
                }
                Err(_) if max_traps == USUAL_ANSWER => {
                    tracing::warn!(
                        "{} does not answer yet; an idle service takes a minute or two to wake",
                        self.url
                    );
                    max_traps = WAKING;
                }
                Ok(None) | Err(_) => break,
            }
        }
        let failures = answers
            .iter()
            .enumerate()
            .filter_map(|(at, answer)| Some((at, answer.as_ref().err()?)));
        let failures: Vec<_> = failures.collect();
        let unfit = failures.iter().find(|(_, error)| error.is_unfit);
        if let Some((_, error)) =
            unfit.or(failures.first().filter(|_| failures.len() == nodes.len()))
        {
            return Err(Error::clone(error));
        }
        for (at, error) in failures {
            self.leave(at, error);
        }
        Ok(())
    }

    async fn greet(&self, node: &Node) -> Result<(), Error> {
        #[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
        struct Identity {
            server: String,
        }
        self.admit(node).await?;
        let query = format!("SELECT {} AS server", placement::SERVER_IDENTITY);
        let mut servers = BTreeSet::new();
        for _ in 0..SAMPLES {
            servers.insert(node.row::<Identity>(&query).await?);
        }
        node.state().is_balancer = servers.len() > 1;
        Ok(())
    }

    /// Whether requests can reach more than one server.
    pub fn has_several_servers(&self) -> bool {
        self.inner.nodes.len() > 1 || self.inner.nodes[0].state().is_balancer
    }

    async fn survey(&self, node: &Node, condition: &str) -> Result<Survey, Error> {
        let exact = Survey::query(condition, Paths::FromKeeper);
        let survey = match self.if_granted(node.row(&exact)).await? {
            Some(survey) => survey,
            // The default path has the macro, so a cluster that tables are created on has it.
            None if node.account.topology != Topology::Single => {
                node.row(&Survey::query(condition, Paths::ByShardMacro))
                    .await?
            }
            None => node.row(&Survey::query(condition, Paths::Unknown)).await?,
        };
        Ok(Survey {
            url: node.url.clone(),
            ..survey
        })
    }

    /// From the URLs that answer. The others are held to the result when they are next used.
    async fn survey_all(&self, condition: &str) -> Vec<Survey> {
        let ask = async |node: &Node| {
            let mut surveys = Vec::new();
            let samples = if node.state().is_balancer { SAMPLES } else { 1 };
            for _ in 0..samples {
                let Ok(Ok(survey)) = timeout(SHORT_WAIT, self.survey(node, condition)).await else {
                    break;
                };
                surveys.push(survey);
            }
            if surveys.is_empty() {
                node.state().lose();
            }
            surveys
        };
        let mut asked = Vec::new();
        for node in &self.inner.nodes {
            if self.inner.nodes.len() == 1 || !node.state().is_avoided() {
                asked.push(ask(node));
            }
        }
        join_all(asked).await.into_iter().flatten().collect()
    }

    /// A table in use that this server has in another place than the others do.
    pub(super) async fn stray_table(&self, node: &Node) -> Result<Option<TableName>, Error> {
        let mut pins = self.inner.pins.lock().unwrap().clone();
        pins.extend(self.inner.home.lock().unwrap().clone());
        if pins.is_empty() || self.inner.nodes.len() == 1 {
            return Ok(None);
        }
        let survey = self.survey(node, &Survey::covering(pins.keys())).await?;
        Ok(survey.strays_from(&pins).cloned())
    }

    /// Of the URLs that may be used.
    async fn survey_tables(&self, tables: &[TableName]) -> Vec<Survey> {
        if !self.has_several_servers() {
            return Vec::new();
        }
        let home = self.inner.home.lock().unwrap().clone();
        let mut surveys = self
            .survey_all(&Survey::covering(tables.iter().chain(home.keys())))
            .await;
        surveys.retain(|survey| survey.strays_from(&home).is_none());
        surveys
    }

    /// Refuses URLs that do not lead to the same rows of these tables.
    pub async fn require_shared(&self, tables: &[TableName]) -> Result<(), Problem> {
        let surveys = self.survey_tables(tables).await;
        for table in tables {
            match placement::shared_by(&surveys, table)? {
                None => {}
                Some(Placement::Anywhere) => _ = self.inner.pins.lock().unwrap().remove(table),
                Some(placement) => {
                    _ = self
                        .inner
                        .pins
                        .lock()
                        .unwrap()
                        .insert(table.clone(), placement)
                }
            }
        }
        Ok(())
    }

    /// Refuses servers that each have their own unreplicated copy of a table, since a read would see just one.
    pub async fn require_readable(&self, table: &TableName) -> Result<(), Problem> {
        let surveys = self.survey_tables(std::slice::from_ref(table)).await;
        if surveys
            .iter()
            .all(|survey| !matches!(survey.placement(table), Some(Placement::Server(_))))
        {
            return Ok(());
        }
        placement::shared_by(&surveys, table).map(drop)
    }

    /// Refuses to create a table that the other URLs would not have.
    pub async fn require_creatable(
        &self,
        table: &TableName,
        topology: &Topology,
    ) -> Result<(), Problem> {
        if *topology != Topology::Single {
            return Ok(());
        }
        placement::require_one_server(
            &self.survey_tables(std::slice::from_ref(table)).await,
            table,
        )
    }

    /// If the outbox or a created table exists once on each shard, uses only the URLs of the shard that has their rows
    /// from now on. Gives what to tell the user of that.
    pub async fn settle_on_one_shard(
        &self,
        database: &str,
        topology: &Topology,
    ) -> Result<Option<String>, Problem> {
        let nodes = &self.inner.nodes;
        if nodes.len() == 1 || *topology == Topology::Single {
            return Ok(None);
        }
        let surveys = self
            .survey_all(&format!("database = {}", sql::text(database)))
            .await;
        let Some(Home {
            pins,
            urls,
            has_rows,
            shards_seen,
        }) = placement::home(&surveys)
        else {
            return Ok(None);
        };
        let silent = nodes
            .iter()
            .find(|node| !surveys.iter().any(|survey| survey.url == node.url));
        let misses_a_shard = topology
            .sharded()
            .is_some_and(|cluster| shards_seen < cluster.shards);
        if let Some(silent) = silent.filter(|_| misses_a_shard && !has_rows) {
            return Err(Problem::new(
                format!(
                    "each shard has its own tables in {database}, and {} may be the one with their rows",
                    silent.url
                ),
                "it does not answer: start it, or take it out of `url` under [clickhouse]",
            ));
        }
        *self.inner.home.lock().unwrap() = pins;
        for node in nodes.iter().filter(|node| !urls.contains(&node.url)) {
            node.state().lose();
            node.state().left = Some(std::time::Instant::now());
        }
        let first = nodes.iter().position(|node| urls.contains(&node.url));
        self.inner.current.store(first.unwrap_or_default(), Relaxed);
        if shards_seen == 1 {
            return Ok(None);
        }
        Ok(Some(format!(
            "each shard has its own copy of wasmhouse's tables in {database}, so only the URLs of one are used: {}",
            Vec::from_iter(urls).join(", ")
        )))
    }

    /// Whether another replica has a table that the current one may not have created yet. If so, it moves there.
    pub(super) async fn finds_elsewhere(&self, table: &TableName) -> bool {
        let query = format!(
            "SELECT name FROM system.tables WHERE {}",
            sql::is_table(table, "name")
        );
        let current = self.inner.current.load(Relaxed);
        for (at, node) in self.inner.nodes.iter().enumerate() {
            let is_worth_asking = {
                let state = node.state();
                state.admitted.is_some() && (at != current || state.is_balancer)
            };
            if !is_worth_asking {
                continue;
            }
            match timeout(SHORT_WAIT, node.rows::<serde::de::IgnoredAny>(&query)).await {
                Ok(Ok(found)) if found.is_empty() => {}
                Ok(Ok(_)) => {
                    self.inner.current.store(at, Relaxed);
                    return true;
                }
                Ok(Err(_)) | Err(_) => node.state().lose(),
            }
        }
        false
    }
}
