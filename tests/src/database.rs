//! A test's database on a cluster. It lets a test that was written for one server run on replicas.

use crate::cluster::{self, Cluster, Lag};
use crate::release::Release;
use crate::{eventually, wait_for};
use regex::Regex;
use std::sync::{Arc, LazyLock};

/// How DDL reaches the other nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ddl {
    /// The database is Atomic, and statements say ON CLUSTER.
    OnCluster,
    /// The database has the Replicated engine.
    ReplicatedDatabase,
}

impl Ddl {
    /// What `Case::default()` uses on this release. The releases differ, so that the suite runs both ways.
    pub fn usual_on(release: Release) -> Self {
        if release == Release::V24_8 {
            Self::OnCluster
        } else {
            Self::ReplicatedDatabase
        }
    }
}

/// DDL still waits for every node and fails with it, but answers with nothing, as on one server.
const QUIET: (&str, &str) = ("distributed_ddl_output_mode", "none");
const ON_EVERY_REPLICA: [(&str, &str); 3] = [QUIET, ("alter_sync", "2"), ("mutations_sync", "2")];

pub struct Database {
    pub cluster: Arc<Cluster>,
    pub ddl: Ddl,
    name: String,
}

impl Database {
    pub(crate) fn create(cluster: &Arc<Cluster>, name: &str, ddl: Ddl) -> Self {
        let engine = match ddl {
            Ddl::OnCluster => "Atomic".to_owned(),
            Ddl::ReplicatedDatabase => {
                format!("Replicated('/databases/{name}', '{{shard}}', '{{replica}}')")
            }
        };
        for node in &cluster.nodes {
            node.try_query(
                "default",
                &format!("CREATE DATABASE {name} ENGINE = {engine}"),
            )
            .unwrap();
        }
        let database = Self {
            cluster: cluster.clone(),
            ddl,
            name: name.to_owned(),
        };
        if ddl == Ddl::ReplicatedDatabase {
            database.await_members();
        }
        database
    }

    /// The nodes of a Replicated database learn of each other only after it is created.
    fn await_members(&self) {
        let members = "FROM system.clusters WHERE cluster = currentDatabase()";
        let all = self.cluster.nodes.len().to_string();
        wait_for("the database's replicas", || {
            self.at_each(&format!("SELECT count() {members}"))
                .iter()
                .all(|known| *known == all)
        });
        if self.cluster.shape.shards > 1 {
            // They call each other by the machine's name, which no setting changes, and listen only on 127.0.0.1.
            let address = self.at(0, &format!("SELECT DISTINCT host_address {members}"));
            assert_eq!(
                address, "127.0.0.1",
                "this needs the machine's name to be 127.0.0.1 in /etc/hosts"
            );
        }
    }

    /// Where ZooKeeper holds the DDL that is sent to this database's nodes.
    pub fn ddl_queue(&self) -> String {
        match self.ddl {
            Ddl::OnCluster => cluster::DDL_QUEUE.to_owned(),
            Ddl::ReplicatedDatabase => format!("/databases/{}/log", self.name),
        }
    }

    /// Runs a statement as it is, on one node, and waits for nothing.
    pub fn try_at(&self, node: usize, sql: &str) -> Result<String, String> {
        self.cluster.nodes[node].try_query_with(&self.name, sql, &[QUIET])
    }

    #[track_caller]
    pub fn at(&self, node: usize, sql: &str) -> String {
        self.try_at(node, sql)
            .unwrap_or_else(|error| panic!("{sql}\non node {node}: {error}"))
    }

    /// Each node's answer to a statement as it is.
    #[track_caller]
    pub fn at_each(&self, sql: &str) -> Vec<String> {
        (0..self.cluster.nodes.len())
            .map(|node| self.at(node, sql))
            .collect()
    }

    /// Makes one table fall behind on one node, which disturbs no other test.
    pub fn lag(&self, node: usize, lag: Lag, table: &str) {
        self.at(
            node,
            &format!("SYSTEM STOP {} {}.{table}", lag.activity(), self.name),
        );
    }

    pub fn end_lag(&self, node: usize, lag: Lag, table: &str) {
        self.at(
            node,
            &format!("SYSTEM START {} {}.{table}", lag.activity(), self.name),
        );
    }

    /// Waits until every node has all that the others have. They must all be running.
    #[track_caller]
    pub fn sync(&self) {
        for node in 0..self.cluster.nodes.len() {
            let mut outcome = Ok(());
            eventually(|| {
                outcome = self.catch_up(node, |_| true);
                outcome.is_ok()
            });
            outcome.unwrap_or_else(|error| panic!("node {node} did not catch up: {error}"));
        }
    }

    /// Runs a statement that was written for one server, once the tables that it may read have caught up.
    pub(crate) fn try_everywhere(&self, sql: &str) -> Result<String, String> {
        // Only a Distributed table reads from other nodes than the first.
        let readers = if self.cluster.shape.shards == 1 {
            1
        } else {
            self.cluster.nodes.len()
        };
        if !sql.starts_with("CREATE") {
            for node in 0..readers {
                self.catch_up(node, |table| may_read(sql, table))?;
            }
        }
        let settings = [&ON_EVERY_REPLICA, self.cluster.release.type_settings()].concat();
        let mut sql = with_replicated_engine(sql);
        if self.ddl == Ddl::OnCluster {
            sql = on_cluster(&sql);
        }
        self.cluster.nodes[0].try_query_with(&self.name, &sql, &settings)
    }

    /// Waits for a node's fetches and mutations, in the tables that are wanted.
    fn catch_up(&self, node: usize, is_wanted: impl Fn(&str) -> bool) -> Result<(), String> {
        let tables = self.try_at(
            node,
            "SELECT table FROM system.replicas WHERE database = currentDatabase()",
        )?;
        let tables: Vec<_> = tables.lines().filter(|table| is_wanted(table)).collect();
        if tables.is_empty() {
            return Ok(());
        }
        for table in &tables {
            let sync = format!("SYSTEM SYNC REPLICA {}.`{table}`", self.name);
            let mut synced = Ok(String::new());
            // A replica is read-only for a moment after its table is created or renamed.
            eventually(|| {
                let settings = [("receive_timeout", "60")];
                synced = self.cluster.nodes[node].try_query_with(&self.name, &sync, &settings);
                !synced
                    .as_ref()
                    .is_err_and(|error| error.contains("TABLE_IS_READ_ONLY"))
            });
            synced?;
        }
        let unfinished = "SELECT command, latest_fail_reason FROM system.mutations \
                          WHERE database = currentDatabase() AND NOT is_done AND parts_to_do > 0";
        let mut mutations = Ok(String::new());
        let has_ended = eventually(|| {
            mutations = self.try_at(node, unfinished);
            match &mutations {
                Ok(unfinished) => unfinished.is_empty(),
                Err(_) => true,
            }
        });
        let mutations = mutations?;
        if !has_ended {
            return Err(format!("a mutation does not finish: {mutations}"));
        }
        Ok(())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // A cluster of the test's own ends with it, and may have a frozen node that would never answer.
        if !self.cluster.is_shared() {
            return;
        }
        for node in &self.cluster.nodes {
            let _ = node.try_query("default", &format!("DROP DATABASE {}", self.name));
        }
    }
}

/// Whether a statement may read this table. A wrong yes costs only the time to wait for the table.
fn may_read(sql: &str, table: &str) -> bool {
    let is_of_a_view = table.starts_with(".inner");
    is_of_a_view || sql.contains("merge(") || sql.contains(table.trim_end_matches("_local"))
}

/// A Memory table becomes a replicated one too, since each node would have its own rows.
fn with_replicated_engine(sql: &str) -> String {
    static FAMILY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"ENGINE = (Replicated)?(\w*MergeTree)").unwrap());
    let sql = sql.replace("ENGINE = Memory", "ENGINE = MergeTree ORDER BY tuple()");
    FAMILY.replace(&sql, "ENGINE = Replicated$2").into_owned()
}

fn on_cluster(sql: &str) -> String {
    /// Matches DDL as far as the place for the clause.
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        let verb = r"(CREATE( OR REPLACE)?|ALTER|DROP) (TABLE|(MATERIALIZED )?VIEW)( IF( NOT)? EXISTS)?|TRUNCATE( TABLE)?";
        Regex::new(&format!(
            r"^(({verb}) (`[^`]+`|[\w.])+|(RENAME|EXCHANGE) .*)"
        ))
        .unwrap()
    });
    if sql.contains(" ON CLUSTER ") {
        return sql.to_owned();
    }
    HEAD.replace(sql, format!("$0 ON CLUSTER {}", cluster::NAME))
        .into_owned()
}
