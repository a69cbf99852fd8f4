//! Reads what the server's system tables say of it and of its tables.

use super::{Client, Error};
use crate::record::TableName;
use crate::table::once::{self, Obstacles};
use crate::table::{Description, Server, sql};
use serde::Deserialize;
use std::time::Duration;

/// Views of views are followed this far.
const MAX_TABLES: usize = 200;

fn named(name: &TableName, column: &str) -> String {
    format!("database = {} AND {column} = {}", sql::text(&name.database), sql::text(&name.table))
}

impl Client {
    async fn row<T: serde::de::DeserializeOwned>(&self, query: &str) -> Result<T, Error> {
        self.rows(query).await?.pop().ok_or_else(|| Error::unreadable("no rows", &self.url))
    }

    pub async fn server(&self) -> Result<Server, Error> {
        let query = "SELECT version() AS version, timezone() AS zone, \
            toBool(toString(toDate32('1970-01-01') + 2932896) = '9999-12-31' \
                AND toString(toDate32('1970-01-01') - 719162) = '0001-01-01') AS wide_dates, \
            toBool(toString(fromUnixTimestamp64Milli(toInt64(253402214400000), 'UTC')) LIKE '9999-12-31%' \
                AND toString(fromUnixTimestamp64Milli(toInt64(-62135596800000), 'UTC')) LIKE '0001-01-01%') AS wide_times, \
            toBool(countIf(name = 'enable_time_time64_type' AND value = '1') > 0) AS has_time_type, \
            toBool(countIf(name = 'deduplicate_insert' AND value = 'disable') > 0) AS ignores_tokens, \
            toBool(countIf(changed AND match(name, 'insert_block_size|^input_format_max_block')) > 0) AS cuts_blocks \
            FROM system.settings";
        let server = self.row(query).await?;
        #[derive(Deserialize)]
        struct Setting {
            value: String,
        }
        // Not every user may read these.
        let query = "SELECT value FROM system.merge_tree_settings WHERE name = 'non_replicated_deduplication_window'";
        let window = self.row::<Setting>(query).await.ok().and_then(|setting| setting.value.parse().ok());
        Ok(Server { default_window: window.unwrap_or(0), ..server })
    }

    /// Whether the server may have started within this time.
    pub async fn is_younger_than(&self, age: impl Fn() -> Duration) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Uptime {
            seconds: u32,
        }
        let uptime: Uptime = self.row("SELECT uptime() AS seconds").await?;
        Ok(Duration::from_secs(uptime.seconds.into()) <= age())
    }

    pub async fn has_database(&self, database: &str) -> Result<bool, Error> {
        let query = format!("SELECT name FROM system.databases WHERE name = {}", sql::text(database));
        Ok(!self.fetch(&query, "TabSeparated").await?.is_empty())
    }

    /// None where there is no such table, or the user may not see it.
    pub async fn describe(&self, name: &TableName) -> Result<Option<Description>, Error> {
        let Some(mut description) = self.describe_in(name, None).await? else { return Ok(None) };
        if let Some(spread) = once::Spread::of(&description, name) {
            let shard = match self.describe_in(&spread.table, None).await? {
                None => self.describe_in(&spread.table, Some(&spread.cluster)).await.unwrap_or_default(),
                local => local,
            };
            shard.into_iter().for_each(|shard| description.adopt(shard));
        }
        Ok(Some(description))
    }

    /// On this server, or on some shard of a cluster.
    async fn describe_in(&self, name: &TableName, cluster: Option<&str>) -> Result<Option<Description>, Error> {
        let system = |table: &str| match cluster {
            Some(cluster) => format!("cluster({}, system.{table})", sql::text(cluster)),
            None => format!("system.{table}"),
        };
        let query = format!(
            "SELECT engine_full, comment, partition_key, dependencies_database AS view_databases, \
             dependencies_table AS view_names FROM {} WHERE {} ORDER BY engine_full",
            system("tables"),
            named(name, "name"),
        );
        let Some(description) = self.rows::<Description>(&query).await?.pop() else { return Ok(None) };
        let query = format!(
            "SELECT name, type, default_kind, default_expression, comment, toBool(is_in_sorting_key) AS in_sort_key, \
             toBool(is_in_partition_key) AS in_partition_key FROM {} WHERE {} ORDER BY position LIMIT 1 BY name",
            system("columns"),
            named(name, "table"),
        );
        Ok(Some(Description { columns: self.rows(&query).await?, ..description }).filter(|it| !it.columns.is_empty()))
    }

    /// The table that a materialized view writes to. None for any other kind of dependent.
    async fn target_of(&self, view: &TableName) -> Result<Option<TableName>, Error> {
        #[derive(Deserialize)]
        struct View {
            statement: String,
            uuid: String,
        }
        let query = format!(
            "SELECT create_table_query AS statement, toString(uuid) AS uuid FROM system.tables \
             WHERE engine = 'MaterializedView' AND {}",
            named(view, "name")
        );
        Ok(self.rows::<View>(&query).await?.pop().and_then(|it| once::view_target(view, &it.statement, &it.uuid)))
    }

    /// What keeps a table, and the tables that its views feed, from storing a repeated insert once.
    pub async fn obstacles_to_once(&self, name: &TableName, server: &Server) -> Result<Obstacles, Error> {
        let (mut obstacles, mut tables) = (Obstacles::new(server), vec![name.clone()]);
        for at in 0..MAX_TABLES {
            let Some(name) = tables.get(at).cloned() else { break };
            let Some(description) = self.describe(&name).await? else {
                obstacles.unseen(&name);
                continue;
            };
            obstacles.examine(&name, &description, server);
            for view in description.views() {
                tables.extend(self.target_of(&view).await?.filter(|target| !tables.contains(target)));
            }
        }
        Ok(obstacles)
    }
}
