//! Where a database's tables live, and so how statements that create and alter them are written.

use super::description::DistributedTarget;
use super::sql;
use crate::config;
use crate::record::TableName;

/// The deduplication window that wasmhouse gives its tables and recommends for others. After a crash, the other
/// instances go on inserting until the batch is retried, and its token has to outlast their parts.
const WINDOW_PARTS: u64 = 10_000;
/// A replicated table also forgets tokens by age, on some releases after an hour.
const WINDOW_SECONDS: u64 = 7 * 24 * 3600;

/// The setting that gives an unreplicated table that window.
pub fn plain_window() -> String {
    format!("non_replicated_deduplication_window = {WINDOW_PARTS}")
}

/// The settings that give a replicated table that window.
pub fn replicated_window() -> String {
    format!(
        "replicated_deduplication_window = {WINDOW_PARTS}, replicated_deduplication_window_seconds = {WINDOW_SECONDS}"
    )
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Topology {
    /// One server, or replicas whose tables the user creates.
    #[default]
    Single,
    /// The config names a cluster, so DDL says ON CLUSTER.
    Cluster(Cluster),
    /// The database has the Replicated engine. It passes DDL on by itself, and is a cluster of its own name.
    ReplicatedDatabase(Cluster),
    /// ClickHouse Cloud, which passes DDL on and turns each MergeTree into a SharedMergeTree.
    Cloud,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    pub shards: usize,
}

impl Topology {
    /// What the config alone says, for when there is no server to ask.
    pub fn assumed(tables: &config::Tables) -> Self {
        match &tables.cluster {
            Some(name) => Self::Cluster(Cluster {
                name: name.clone(),
                shards: 1,
            }),
            None => Self::Single,
        }
    }

    /// The clause that follows a table's name in DDL, with its leading space.
    pub fn on_cluster(&self) -> String {
        match self {
            Self::Cluster(cluster) => sql::on_cluster(&cluster.name),
            _ => String::new(),
        }
    }

    /// The same clause for the table under a Distributed table. That is on the Distributed table's cluster, whichever
    /// one the config names.
    pub fn on_cluster_of(&self, target: Option<&DistributedTarget>) -> String {
        match (self, target) {
            (Self::Single | Self::Cluster(_), Some(target)) => sql::on_cluster(&target.cluster),
            _ => self.on_cluster(),
        }
    }

    /// The cluster, if it has several shards.
    pub fn sharded(&self) -> Option<&Cluster> {
        match self {
            Self::Cluster(cluster) | Self::ReplicatedDatabase(cluster) if cluster.shards > 1 => {
                Some(cluster)
            }
            _ => None,
        }
    }

    /// An engine of the MergeTree family that is replicated within each shard, at the server's default path.
    pub fn engine(&self, name: &str, arguments: &[&str]) -> String {
        let prefix = match self {
            Self::Cluster(_) | Self::ReplicatedDatabase(_) => "Replicated",
            Self::Single | Self::Cloud => "",
        };
        match arguments {
            [] => format!("{prefix}{name}"),
            _ => format!("{prefix}{name}({})", arguments.join(", ")),
        }
    }

    /// The settings without which a created table would ignore a retried insert's token, or forget it too soon.
    pub fn window_settings(&self) -> String {
        if *self == Self::Single {
            plain_window()
        } else {
            replicated_window()
        }
    }

    /// The start of the statement for one of wasmhouse's own tables, up to its engine.
    ///
    /// These tables have to be the same from every URL, so on a cluster every node of every shard is a replica of one
    /// table. A Replicated database does not allow that, and there each shard gets its own copy. The outbox is then
    /// used on one shard only, and the other tables are read from all shards.
    pub fn create_own(
        &self,
        table: &TableName,
        columns: &str,
        engine: &str,
        arguments: &[&str],
    ) -> String {
        const ALL_NODES: [&str; 2] = ["'/clickhouse/tables/{uuid}/all'", "'{shard}-{replica}'"];
        let engine = match self {
            Self::Cluster(cluster) if cluster.shards > 1 => {
                self.engine(engine, &[&ALL_NODES, arguments].concat())
            }
            _ => self.engine(engine, arguments),
        };
        format!(
            "CREATE TABLE IF NOT EXISTS {}{} ({columns}) ENGINE = {engine}",
            sql::table(table),
            self.on_cluster()
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::record::TableName;
    use crate::schema::fixtures::on_each_topology;
    use insta::assert_snapshot;

    #[test]
    fn an_own_table_is_one_table_across_shards_where_the_database_allows_it() {
        let name = TableName::new("shop", "log");
        let statements = on_each_topology(|topology| {
            topology.create_own(&name, "at DateTime", "ReplacingMergeTree", &["at"])
        });
        assert_snapshot!(statements, @r"
        -- one server
        CREATE TABLE IF NOT EXISTS `shop`.`log` (at DateTime) ENGINE = ReplacingMergeTree(at)

        -- cluster of one shard
        CREATE TABLE IF NOT EXISTS `shop`.`log` ON CLUSTER 'main' (at DateTime) ENGINE = ReplicatedReplacingMergeTree(at)

        -- cluster of two shards
        CREATE TABLE IF NOT EXISTS `shop`.`log` ON CLUSTER 'main' (at DateTime) ENGINE = ReplicatedReplacingMergeTree('/clickhouse/tables/{uuid}/all', '{shard}-{replica}', at)

        -- Replicated database of one shard
        CREATE TABLE IF NOT EXISTS `shop`.`log` (at DateTime) ENGINE = ReplicatedReplacingMergeTree(at)

        -- Replicated database of two shards
        CREATE TABLE IF NOT EXISTS `shop`.`log` (at DateTime) ENGINE = ReplicatedReplacingMergeTree(at)

        -- Cloud
        CREATE TABLE IF NOT EXISTS `shop`.`log` (at DateTime) ENGINE = ReplacingMergeTree(at)
        ");
    }
}
