//! One test's own database, topics, group and folder.

use crate::cdc::{Event, json_lines};
use crate::clickhouse::{self, Http};
use crate::cluster::{self, Cluster, Shape};
use crate::database::{Database, Ddl};
use crate::kafka;
use crate::process::{Ended, Running};
use crate::release::Release;
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

pub struct Case {
    /// Of its database and its group, and the start of its topics' names.
    pub name: String,
    /// On a cluster, the first node.
    pub server: Http,
    /// None on a single server.
    database: Option<Database>,
    folder: tempfile::TempDir,
}

impl Default for Case {
    fn default() -> Self {
        Self::named(&fresh_name())
    }
}

fn fresh_name() -> String {
    format!("test_{:012x}", fastrand::u64(..1 << 48))
}

impl Case {
    /// On the release under test: 26.7 as one server, and the long-term releases as two replicas.
    pub fn named(name: &str) -> Self {
        let release = Release::under_test();
        if release == Release::V26_7 {
            return Self::named_on(name, clickhouse::shared());
        }
        let cluster = Cluster::shared(release, Shape::REPLICAS);
        Self::named_on_cluster(name, &cluster, Ddl::usual_on(release))
    }

    pub fn on(server: Http) -> Self {
        Self::named_on(&fresh_name(), server)
    }

    pub fn named_on(name: &str, server: Http) -> Self {
        let create = format!("CREATE DATABASE {name}");
        server.try_query("default", &create).unwrap();
        Self::new(name, server, None)
    }

    /// Its config names every node. [`Self::sql`] takes statements that were written for a single server.
    pub fn on_cluster(cluster: &Arc<Cluster>, ddl: Ddl) -> Self {
        Self::named_on_cluster(&fresh_name(), cluster, ddl)
    }

    pub fn named_on_cluster(name: &str, cluster: &Arc<Cluster>, ddl: Ddl) -> Self {
        let database = Database::create(cluster, name, ddl);
        Self::new(name, cluster.nodes[0].clone(), Some(database))
    }

    fn new(name: &str, server: Http, database: Option<Database>) -> Self {
        let case = Self {
            name: name.to_owned(),
            server,
            database,
            folder: tempfile::tempdir().unwrap(),
        };
        case.configure("");
        case
    }

    #[track_caller]
    pub fn database(&self) -> &Database {
        self.database.as_ref().expect("the case is on a cluster")
    }

    /// With a table `t` of these columns and this engine.
    pub fn with_table(definition: &str) -> Self {
        let case = Self::default();
        case.sql(&format!("CREATE TABLE t {definition}"));
        case
    }

    fn try_sql(&self, sql: &str) -> Result<String, String> {
        match &self.database {
            Some(database) => database.try_everywhere(sql),
            None => self.server.try_query(&self.name, sql),
        }
    }

    /// On a cluster, DDL reaches every node, tables are replicated, and a query first waits for replication.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.try_sql(sql)
            .unwrap_or_else(|error| panic!("{sql}\n{error}"))
    }

    /// Runs a statement as it is, as a user does with one that wasmhouse printed.
    #[track_caller]
    pub fn verbatim(&self, sql: &str) -> String {
        match &self.database {
            Some(database) => database.at(0, sql),
            None => self.sql(sql),
        }
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Value> {
        json_lines(&self.sql(&format!("{sql} FORMAT JSONEachRow")))
    }

    /// Fails the test if the query does. To wait for a table that wasmhouse creates, ask [`Self::has_table`] first.
    #[track_caller]
    pub fn count(&self, from: &str) -> usize {
        let count = self.sql(&format!("SELECT count() FROM {from}"));
        count.parse().unwrap()
    }

    /// On a cluster, this asks the first node.
    #[track_caller]
    pub fn has_table(&self, name: &str) -> bool {
        self.verbatim(&format!("EXISTS TABLE `{name}`")) == "1"
    }

    /// Each as `offset: cause; help`.
    pub fn dead_letters(&self) -> Vec<String> {
        let rows = self.rows(
            "SELECT concat(toString(offset), ': ', cause, '; ', help) AS text \
             FROM wasmhouse_dead_letters ORDER BY topic, offset",
        );
        rows.iter()
            .map(|row| row["text"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Creates a topic that goes to `table` by default.
    pub fn topic(&self, table: &str, partitions: i32) -> String {
        let topic = format!("{}.{table}", self.name);
        kafka::create_topic(&topic, partitions);
        topic
    }

    /// The sum of the group's committed offsets in a topic.
    pub fn committed(&self, topic: &str, partitions: i32) -> i64 {
        let commits = kafka::committed(&self.name, topic, partitions);
        commits.iter().map(|commit| commit.offset).sum()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Writes the config for a run without Kafka. `more` may have dotted keys, and then sections.
    pub fn configure(&self, more: &str) {
        let mut config = match &self.database {
            Some(database) => format!("clickhouse.url = {:?}\n", database.cluster.urls()),
            None => format!("clickhouse.url = '{}'\n", self.server.url),
        };
        config += &format!("clickhouse.database = '{}'\n", self.name);
        if !more.contains("batch.max_wait") {
            config += "batch.max_wait = '50ms'\n";
        }
        let needs_cluster = self
            .database
            .as_ref()
            .is_some_and(|database| database.ddl == Ddl::OnCluster);
        if needs_cluster && !more.contains("tables.cluster") {
            config += &format!("tables.cluster = '{}'\n", cluster::NAME);
        }
        self.write("wasmhouse.toml", format!("{config}{more}\n"));
    }

    /// Writes the config for a run on all of this case's topics.
    pub fn configure_kafka(&self, more: &str) {
        let name = &self.name;
        let brokers = kafka::brokers();
        self.configure(&format!(
            "kafka.brokers = '{brokers}'\nkafka.group = '{name}'\nkafka.topics = ['^{name}\\.\\w+']\n{more}"
        ));
    }

    /// wasmhouse with these arguments, in the case's folder, where it finds the config.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(crate::binary());
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env_remove("RUST_BACKTRACE");
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    /// Blocks until wasmhouse has ended.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Ended {
        self.start(arguments).wait()
    }

    /// Writes an events file. Events with no topic get `t`, and their line's number for an offset.
    pub fn write_events(&self, events: &[Event]) -> &'static str {
        let lines: Vec<_> = events
            .iter()
            .enumerate()
            .map(|(index, event)| event.to_line(index))
            .collect();
        self.write("events.jsonl", lines.join("\n"));
        "events.jsonl"
    }

    /// Runs these events from a file.
    #[track_caller]
    pub fn load(&self, events: &[Event]) -> Ended {
        self.run(&["run", "--input", self.write_events(events)])
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        // A database on a cluster drops itself.
        if self.database.is_none() {
            let _ = self
                .server
                .try_query("default", &format!("DROP DATABASE {} SYNC", self.name));
        }
    }
}
