//! Reads what the server's system tables say of its databases and tables.

use super::{Client, Error, consistency};
use serde::Deserialize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wasmhouse_core::record::TableName;
use wasmhouse_core::schema::engine::Replication;
use wasmhouse_core::schema::topology::{Cluster, Topology};
use wasmhouse_core::schema::{Description, DistributedTarget, dedup, order, sql};

/// Views of views are followed this far.
const MAX_TABLES: usize = 200;

/// Where to read a table's description.
#[derive(Clone, Copy)]
enum Source<'a> {
    ThisServer,
    /// Fails if the replica has not applied the latest ALTER.
    CurrentReplica,
    AnyShardOf(&'a str),
}

/// A table that an insert reaches.
pub struct Fed {
    pub name: TableName,
    /// None if the user may not see it. It may then be a view.
    pub description: Option<Description>,
}

impl Client {
    /// Whether the server may have started within this time.
    pub async fn is_younger_than(&self, age: impl Fn() -> Duration) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Uptime {
            seconds: u32,
        }
        let uptime: Uptime = self.row("SELECT uptime() AS seconds").await?;
        Ok(Duration::from_secs(uptime.seconds.into()) <= age())
    }

    /// None where there is no such database, or the user may not see it.
    pub async fn database_engine(&self, database: &str) -> Result<Option<String>, Error> {
        #[derive(Deserialize)]
        struct Database {
            engine: String,
        }
        let query = format!(
            "SELECT engine FROM system.databases WHERE name = {}",
            sql::text(database)
        );
        Ok(self
            .rows::<Database>(&query)
            .await?
            .pop()
            .map(|database| database.engine))
    }

    pub async fn topology(&self, database: &str) -> Result<Topology, Error> {
        let engine = self.database_engine(database).await?.unwrap_or_default();
        let is_cloud = self.server().is_cloud || engine == "Shared";
        let assumed = &self.account().topology;
        if is_cloud || engine == "Replicated" || *assumed != Topology::Single {
            self.inner.is_replicated.store(true, Relaxed);
        }
        Ok(match assumed {
            _ if is_cloud => Topology::Cloud,
            _ if engine == "Replicated" => {
                Topology::ReplicatedDatabase(self.cluster(database).await?)
            }
            Topology::Cluster(cluster) => Topology::Cluster(self.cluster(&cluster.name).await?),
            _ => Topology::Single,
        })
    }

    async fn cluster(&self, name: &str) -> Result<Cluster, Error> {
        let shards = match self.shard_weights(name).await {
            Err(error) if error.is_denied() => {
                self.do_without_grants();
                1
            }
            weights => weights?.len().max(1),
        };
        Ok(Cluster {
            name: name.to_owned(),
            shards,
        })
    }

    /// In the order of the shards.
    pub async fn shard_weights(&self, cluster: &str) -> Result<Vec<u32>, Error> {
        #[derive(Deserialize)]
        struct Shard {
            weight: u32,
        }
        let query = format!(
            "SELECT any(shard_weight) AS weight FROM system.clusters WHERE cluster = {} GROUP BY shard_num ORDER BY shard_num",
            sql::with_macros(cluster)
        );
        Ok(self
            .rows::<Shard>(&query)
            .await?
            .into_iter()
            .map(|shard| shard.weight)
            .collect())
    }

    /// As the replica in use has it. None where there is no such table, or the user may not see it.
    pub async fn describe(&self, name: &TableName) -> Result<Option<Description>, Error> {
        let Some(mut description) = self.describe_from(name, Source::ThisServer).await? else {
            return Ok(None);
        };
        if let Some(target) = DistributedTarget::of(&description, name) {
            let shard = match self
                .describe_from(&target.table, Source::ThisServer)
                .await?
            {
                None => self
                    .describe_from(&target.table, Source::AnyShardOf(&target.cluster))
                    .await
                    .unwrap_or_default(),
                local => local,
            };
            if let Some(shard) = shard {
                description.adopt(shard);
            }
        }
        Ok(Some(description))
    }

    /// Like [`Self::describe`], but does not take one replica's word that there is no such table.
    pub async fn describe_anywhere(&self, name: &TableName) -> Result<Option<Description>, Error> {
        match self.describe(name).await? {
            None if self.is_replicated() && self.finds_elsewhere(name).await => {
                self.describe(name).await
            }
            described => Ok(described),
        }
    }

    /// With every ALTER that has been made through any replica. Fails, as a lag, if no replica has applied them.
    pub async fn describe_current(&self, name: &TableName) -> Result<Option<Description>, Error> {
        let Some(mut description) = self.describe_anywhere(name).await? else {
            return Ok(None);
        };
        if description.storage().engine().replication == Replication::Keeper {
            let target = DistributedTarget::of(&description, name);
            let stored = target.as_ref().map_or(name, |target| &target.table);
            let current = self
                .if_granted(self.describe_from(stored, Source::CurrentReplica))
                .await;
            match current.map_err(Error::into_lag)?.flatten() {
                Some(current) if target.is_some() => description.adopt(current),
                Some(current) => description = current,
                None => {}
            }
        }
        let has_defaults = description
            .columns
            .iter()
            .any(|it| !it.default_kind.is_empty() && !it.is_computed());
        if has_defaults && description.views().next().is_some() {
            let fed = self.tables_fed_by(name, &description).await?;
            let is_indifferent =
                |fed: &Fed| fed.description.as_ref().is_some_and(order::is_indifferent);
            description.views_need_order = !fed.iter().all(is_indifferent);
        }
        Ok(Some(description))
    }

    /// It is one query, so that all of it comes from one replica.
    async fn describe_from(
        &self,
        name: &TableName,
        source: Source<'_>,
    ) -> Result<Option<Description>, Error> {
        let system = |table: &str| match source {
            Source::AnyShardOf(cluster) => {
                format!("cluster({}, system.{table})", sql::text(cluster))
            }
            Source::ThisServer | Source::CurrentReplica => format!("system.{table}"),
        };
        let guard = match source {
            Source::CurrentReplica => consistency::has_latest_columns(name),
            Source::ThisServer | Source::AnyShardOf(_) => "0".to_owned(),
        };
        let query = format!(
            "SELECT {guard} AS guard, engine_full, comment, partition_key, sorting_key, create_table_query AS statement, \
             dependencies_database AS view_databases, dependencies_table AS view_names, \
             (SELECT groupArray((name, type, default_kind, default_expression, comment, toBool(is_in_sorting_key), \
             toBool(is_in_partition_key))) FROM (SELECT * FROM {} WHERE {} ORDER BY position LIMIT 1 BY name)) AS columns \
             FROM {} WHERE {} ORDER BY engine_full",
            system("columns"),
            sql::is_table(name, "table"),
            system("tables"),
            sql::is_table(name, "name"),
        );
        let description = self
            .rows::<Description>(&query)
            .await?
            .pop()
            .filter(|it| !it.columns.is_empty());
        if description
            .as_ref()
            .is_some_and(|description| description.engine().is_replicated())
        {
            self.inner.is_replicated.store(true, Relaxed);
        }
        Ok(description)
    }

    /// The tables that a table's materialized views write to, and those that their views write to.
    pub async fn tables_fed_by(
        &self,
        name: &TableName,
        description: &Description,
    ) -> Result<Vec<Fed>, Error> {
        #[derive(Deserialize)]
        struct View {
            engine: String,
            statement: String,
            uuid: String,
        }
        let mut views: Vec<_> = description.views().collect();
        let mut fed = Vec::<Fed>::new();
        while let Some(view) = views.pop().filter(|_| fed.len() < MAX_TABLES) {
            let query = format!(
                "SELECT engine, create_table_query AS statement, toString(uuid) AS uuid FROM system.tables WHERE {}",
                sql::is_table(&view, "name")
            );
            let Some(found) = self
                .rows::<View>(&query)
                .await?
                .pop()
                .filter(|it| !it.statement.is_empty())
            else {
                fed.push(Fed {
                    name: view,
                    description: None,
                });
                continue;
            };
            let target = dedup::view_target(&view, &found.statement, &found.uuid);
            let Some(target) = target.filter(|_| found.engine == "MaterializedView") else {
                continue;
            };
            if target == *name || fed.iter().any(|known| known.name == target) {
                continue;
            }
            let description = self.describe(&target).await?;
            views.extend(description.iter().flat_map(Description::views));
            fed.push(Fed {
                name: target,
                description,
            });
        }
        Ok(fed)
    }

    /// How many replicas a table that Keeper replicates has. None if that cannot be seen from here.
    pub async fn count_replicas(&self, name: &TableName) -> Result<Option<u32>, Error> {
        #[derive(Deserialize)]
        struct Replicas {
            count: u32,
        }
        let query = format!(
            "SELECT toUInt32(total_replicas) AS count FROM system.replicas WHERE {}",
            sql::is_table(name, "table")
        );
        let found = self.if_granted(self.rows::<Replicas>(&query)).await?;
        // A replica that has lost Keeper says 0.
        Ok(found
            .and_then(|mut found| found.pop())
            .map(|found| found.count)
            .filter(|count| *count > 0))
    }
}
