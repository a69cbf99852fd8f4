//! Reads that must see what was written through another replica.
//!
//! A balancer can give each request to another replica, so waiting for one (SYSTEM SYNC REPLICA) says nothing of the
//! next request. Instead each read carries a condition that fails it on a replica that is behind.

use super::error::LAGS;
use super::failover::Request;
use super::{Client, Error, node};
use bytes::Bytes;
use serde::Deserialize;
use std::sync::atomic::Ordering::Relaxed;
use wasmhouse_core::record::TableName;
use wasmhouse_core::schema::engine::Replication;
use wasmhouse_core::schema::source::Source;
use wasmhouse_core::schema::sql;

/// The system tables that tell how a cluster is laid out, and whether a replica is behind.
const SYSTEM_TABLES: [&str; 5] = [
    "clusters",
    "replicas",
    "replication_queue",
    "zookeeper",
    "merge_tree_settings",
];

/// A moment in one table's history, and the way to read the table as it was then or later.
pub struct Barrier {
    pub source: Source,
    /// False if the user may not ask whether a replica is behind. Then an empty answer proves nothing.
    pub is_certain: bool,
    is_shared: bool,
}

impl Client {
    /// None, with one warning, if the user may not read the system tables that `query` needs.
    pub(super) async fn if_granted<T>(
        &self,
        query: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Error> {
        if self.inner.lacks_grants.load(Relaxed) {
            return Ok(None);
        }
        match query.await {
            Err(error) if error.is_denied() => {
                self.do_without_grants();
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    pub(super) fn do_without_grants(&self) {
        if self.is_replicated() && !self.inner.lacks_grants.swap(true, Relaxed) {
            let grants = SYSTEM_TABLES
                .map(|table| self.account().grant(&format!("SELECT ON system.{table}")));
            tracing::warn!(
                "this user may not read all the system tables that describe a cluster, so wasmhouse may miss a shard or a \
                 replica that lags, and leave a node in Keeper for each staged batch\n  help: run these, and restart\n        {};",
                grants.join(";\n        ")
            );
        }
    }

    /// The present moment of a table, or with `partition` of just that one. None if there is no such table.
    pub async fn barrier(
        &self,
        table: &TableName,
        partition: Option<&str>,
    ) -> Result<Option<Barrier>, Error> {
        let Some(description) = self.describe_anywhere(table).await? else {
            return Ok(None);
        };
        let replication = description.engine().replication;
        let source = Source {
            table: table.clone(),
            is_caught_up: "1".into(),
            on_shards_of: None,
        };
        let mut barrier = Barrier {
            source,
            is_certain: true,
            is_shared: replication == Replication::Shared,
        };
        if replication == Replication::Keeper {
            match self
                .if_granted(self.has_applied_the_log(table, partition))
                .await?
            {
                Some(condition) => barrier.source.is_caught_up = condition,
                None => barrier.is_certain = false,
            }
        }
        Ok(Some(barrier))
    }

    /// Like [`Self::barrier`], but where each shard has its own copy of the table, it reads all of them.
    pub async fn barrier_on_all_shards(&self, table: &TableName) -> Result<Option<Barrier>, Error> {
        let Some(mut barrier) = self.barrier(table, None).await? else {
            return Ok(None);
        };
        let topology = self.topology(&table.database).await?;
        let is_on_each_shard = self
            .describe(table)
            .await?
            .is_some_and(|it| it.engine().is_on_each_shard());
        if let Some(cluster) = topology.sharded().filter(|_| is_on_each_shard) {
            barrier.source.on_shards_of = Some(cluster.name.clone());
            // Each shard has its own log, so each has to tell by itself that it is at the end of it.
            barrier.source.is_caught_up = format!(
                "(SELECT throwIf(countIf(log_max_index < greatest(log_pointer, 1) AND queue_size = merges_in_queue) = 0, \
                 '{LAGS}') FROM system.replicas WHERE {}) = 0",
                sql::is_table(table, "table")
            );
        }
        Ok(Some(barrier))
    }

    /// True on a replica that has taken all entries that the table's log has now, and has their parts.
    async fn has_applied_the_log(
        &self,
        table: &TableName,
        partition: Option<&str>,
    ) -> Result<String, Error> {
        /// An entry has the time of the replica that wrote it.
        const CLOCK_SKEW_SECONDS: u32 = 5;
        #[derive(Deserialize)]
        struct Log {
            next_entry: String,
            now: u32,
        }
        let this_table = sql::is_table(table, "table");
        // It also reads the queue, so that a missing grant shows here and not in the read itself.
        let query = format!(
            "SELECT toString(max(toUInt64(substring(name, 5)) + 1)) AS next_entry, toUInt32(now()) AS now \
             FROM system.zookeeper WHERE path IN (SELECT zookeeper_path || '/log' FROM system.replicas WHERE {this_table}) \
             AND (SELECT count() FROM system.replication_queue WHERE {this_table}) >= 0 \
             AND (SELECT throwIf(count() = 0, '{LAGS}') FROM system.replicas WHERE {this_table}) = 0"
        );
        let Log { next_entry, now } = self.row(&query).await?;
        let in_partition = partition.map(|key| {
            format!(
                " AND startsWith(new_part_name, partitionId({}))",
                sql::text(key)
            )
        });
        Ok(format!(
            "(SELECT throwIf(countIf(log_pointer >= {next_entry}) = 0, '{LAGS}') FROM system.replicas WHERE {this_table}) = 0 \
             AND (SELECT throwIf(count() > 0, '{LAGS}') FROM system.replication_queue WHERE {this_table} \
             AND type IN ('GET_PART', 'MUTATE_PART') AND create_time <= {}{}) = 0",
            now + CLOCK_SKEW_SECONDS,
            in_partition.unwrap_or_default(),
        ))
    }

    /// Runs a query that has the barrier's condition. It may be large or slow.
    pub async fn fetch_after(
        &self,
        barrier: &Barrier,
        query: &str,
        format: &str,
    ) -> Result<Bytes, Error> {
        let fetch = |mut http: node::Http, _| {
            // On ClickHouse Cloud every insert has a quorum, and this makes a replica learn of all parts first.
            if barrier.is_shared {
                http.set_setting("select_sequential_consistency", "1");
            }
            node::fetch(http, query, format)
        };
        self.call(Request::SlowRead, fetch).await
    }

    pub async fn rows_after<T: serde::de::DeserializeOwned>(
        &self,
        barrier: &Barrier,
        query: &str,
    ) -> Result<Vec<T>, Error> {
        node::parse_rows(
            &self.fetch_after(barrier, query, "JSONEachRow").await?,
            &self.url,
        )
    }
}

/// An expression that fails on a replica which has not applied the latest ALTER of a table.
pub(super) fn has_latest_columns(table: &TableName) -> String {
    format!(
        "(SELECT throwIf(max(metadata_version) < (SELECT max(version) FROM system.zookeeper WHERE name = 'metadata' \
         AND path IN (SELECT zookeeper_path FROM system.replicas WHERE {} UNION ALL SELECT '/')), '{LAGS}') \
         FROM system.tables WHERE {})",
        sql::is_table(table, "table"),
        sql::is_table(table, "name"),
    )
}
