//! Makes sure that all URLs lead to the same tables, so that a change of URL never changes where rows go.

use super::client::Client;
use super::survey;
use std::time::Instant;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::TableName;
use wasmhouse_core::schema::placement::{Placement, Survey};
use wasmhouse_core::schema::topology::Topology;
use wasmhouse_core::schema::{placement, sql};

impl Client {
    /// Where the servers that may be used keep these tables. Empty if there is only one server.
    async fn survey_tables(&self, tables: &[TableName]) -> Vec<Survey> {
        if !self.has_several_servers() {
            return Vec::new();
        }
        let home = self.nodes.home.lock().unwrap().clone();
        let condition = Survey::covering(tables.iter().chain(home.keys()));
        let mut surveys = survey::of_all(&self.nodes, &condition).await;
        surveys.retain(|survey| survey.strays_from(&home).is_none());
        surveys
    }

    /// Fails unless all URLs lead to the same rows of these tables. It remembers where the tables are, so that a URL
    /// which is down now can be checked when it returns.
    pub async fn require_shared(&self, tables: &[TableName]) -> Result<(), Problem> {
        let surveys = self.survey_tables(tables).await;
        for table in tables {
            let Some(placement) = placement::shared_by(&surveys, table)? else {
                continue;
            };
            let mut pins = self.nodes.pins.lock().unwrap();
            if matches!(placement, Placement::Anywhere) {
                pins.remove(table);
            } else {
                pins.insert(table.clone(), placement);
            }
        }
        Ok(())
    }

    /// Fails if the servers each have their own unreplicated copy of a table, since a read would see just one.
    pub async fn require_readable(&self, table: &TableName) -> Result<(), Problem> {
        let surveys = self.survey_tables(std::slice::from_ref(table)).await;
        let is_unreplicated = surveys
            .iter()
            .any(|survey| matches!(survey.placement(table), Some(Placement::Server(_))));
        if is_unreplicated {
            placement::shared_by(&surveys, table)?;
        }
        Ok(())
    }

    /// Fails if a table that is created through one URL would be missing at the others.
    pub async fn require_creatable(
        &self,
        table: &TableName,
        topology: &Topology,
    ) -> Result<(), Problem> {
        if *topology != Topology::Single {
            return Ok(());
        }
        let surveys = self.survey_tables(std::slice::from_ref(table)).await;
        placement::require_one_server(&surveys, table)
    }

    /// If each shard has its own copy of the outbox or of a table that wasmhouse created, then from now on only the
    /// URLs of the shard that has their rows are used. Gives a warning for the user if that leaves some out.
    pub async fn settle_on_one_shard(
        &self,
        database: &str,
        topology: &Topology,
    ) -> Result<Option<String>, Problem> {
        let nodes = &self.nodes;
        if nodes.has_one_url() || *topology == Topology::Single {
            return Ok(None);
        }
        let condition = format!("database = {}", sql::text(database));
        let surveys = survey::of_all(nodes, &condition).await;
        let Some(home) = placement::home(&surveys) else {
            return Ok(None);
        };
        let misses_a_shard = topology
            .sharded()
            .is_some_and(|cluster| home.shards_seen < cluster.shards);
        let has_answered = |url: &str| surveys.iter().any(|survey| survey.url == url);
        if misses_a_shard
            && !home.has_rows
            && let Some(silent) = nodes.all.iter().find(|node| !has_answered(&node.url))
        {
            return Err(Problem::new(
                format!(
                    "each shard has its own tables in {database}, and {} may be the one with their rows",
                    silent.url
                ),
                "it does not answer: start it, or take it out of `url` under [clickhouse]",
            ));
        }

        *nodes.home.lock().unwrap() = home.pins;
        for node in &nodes.all {
            if !home.urls.contains(&node.url) {
                // It now has to pass admission again, which refuses a server of another shard.
                let mut state = node.state();
                state.mark_lost();
                state.left_at = Some(Instant::now());
            }
        }
        let first_at_home = nodes
            .all
            .iter()
            .position(|node| home.urls.contains(&node.url));
        nodes.set_current(first_at_home.unwrap_or_default());
        if home.shards_seen == 1 {
            return Ok(None);
        }
        Ok(Some(format!(
            "each shard has its own copy of wasmhouse's tables in {database}, so only the URLs of one are used: {}",
            Vec::from_iter(home.urls).join(", ")
        )))
    }
}
