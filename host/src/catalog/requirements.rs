//! Refuses a table that would lose or repeat rows with these URLs, this quorum and this delivery.

use crate::clickhouse::{Client, Error, Fed};
use crate::runtime::Shared;
use wasmhouse_core::config::{Delivery, Quorum};
use wasmhouse_core::formats::{dead_letters, outbox};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::TableName;
use wasmhouse_core::schema::dedup::DedupCheck;
use wasmhouse_core::schema::engine::{Family, Replication};
use wasmhouse_core::schema::{DistributedTarget, Table, ddl};

impl Shared {
    /// Whether any table could be refused, so that they are worth asking about at the start.
    pub fn has_requirements(&self) -> bool {
        let on_replicas =
            |client: &Client| client.has_several_servers() || client.quorum().is_some();
        self.config.delivery == Delivery::ExactlyOnce
            || self.catalog.client().is_some_and(on_replicas)
    }

    /// A table that does not exist passes. It blocks, so it is for the workers' and the main thread.
    pub fn require_safe(&self, name: &TableName) -> Result<(), Problem> {
        let Some(client) = self.catalog.client() else {
            return Ok(());
        };
        let Some(table) = self.catalog.table(name, None)? else {
            return Ok(());
        };
        if ddl::is_shard(&table.description) {
            return Err(Problem::new(
                format!("{name} holds one shard's rows of another table"),
                "send the topic to another table with a [[route]]",
            ));
        }
        if !self.has_requirements() {
            return Ok(());
        }
        let fed = self.ask(|| client.tables_fed_by(name, &table.description))?;
        let mut reached = vec![name.clone()];
        // Under a Distributed table, each shard has its own views and their targets.
        if !table.description.is_distributed() {
            reached.extend(fed.iter().map(|fed| fed.name.clone()));
        }
        self.catalog
            .runtime
            .block_on(client.require_shared(&reached))?;
        self.require_quorum(client, &table)?;
        if self.config.delivery == Delivery::ExactlyOnce {
            self.require_once(client, &table, fed)?;
        }
        Ok(())
    }

    fn ask<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> Result<T, Problem> {
        self.catalog
            .runtime
            .block_on(self.catalog.retry_transient(call))
            .map_err(|error| error.problem)
    }

    /// ClickHouse ignores a quorum for a table that is not replicated, and fails every insert for one that is too large.
    fn require_quorum(&self, client: &Client, table: &Table) -> Result<(), Problem> {
        let Some(Quorum::Replicas(quorum @ 2..)) = client.quorum() else {
            return Ok(());
        };
        let stored = table
            .distributed_target()
            .map_or_else(|| table.name.clone(), |target| target.table);
        let replicas = match (table.engine.replication, table.engine.family) {
            (Replication::Shared, _) | (_, Family::Null | Family::Distributed) => None,
            (Replication::Keeper, _) => self.ask(|| client.count_replicas(&stored))?,
            (Replication::None, _) => Some(1),
        };
        match replicas {
            Some(replicas) if replicas < quorum => Err(Problem::new(
                format!(
                    "the quorum is {quorum}, and {stored} is on {}",
                    wasmhouse_core::text::counted(replicas.into(), "server")
                ),
                "add replicas, or lower `quorum` under [clickhouse]",
            )),
            _ => Ok(()),
        }
    }

    /// Refuses a table that would store a repeated insert twice, itself or in a view's target.
    fn require_once(&self, client: &Client, table: &Table, fed: Vec<Fed>) -> Result<(), Problem> {
        let server = client.server();
        let mut check = DedupCheck::new(&server, client.account());
        let itself = Fed {
            name: table.name.clone(),
            description: Some(table.description.clone()),
        };
        for Fed { name, description } in [itself].into_iter().chain(fed) {
            let Some(description) = description else {
                check.unseen(&name);
                continue;
            };
            // A table's settings are each replica's own.
            let target =
                DistributedTarget::of(&description, &name).or_else(|| table.distributed_target());
            check.examine(
                &name,
                &description,
                &self
                    .catalog
                    .topology(&name.database)?
                    .on_cluster_of(target.as_ref()),
            );
        }
        for warning in &check.warnings {
            self.notices.warn_once(warning.clone());
        }
        check.refusal(&table.name).map_or(Ok(()), Err)
    }

    /// Refuses URLs that would not find each other's staged batches, and leaves out those of other shards where each
    /// has its own tables. `is_staging` says whether the run will write to the outbox.
    pub fn require_own_tables(&self, is_staging: bool) -> Result<(), Problem> {
        let Some(client) = self.catalog.client() else {
            return Ok(());
        };
        let database = self.config.database();
        let topology = self.catalog.topology(database)?;
        self.catalog.runtime.block_on(async {
            if let Some(warning) = client.settle_on_one_shard(database, &topology).await? {
                self.notices.warn_once(warning);
            }
            if is_staging {
                let outbox = outbox::name(database);
                client.require_shared(std::slice::from_ref(&outbox)).await?;
                if self.catalog.read(&outbox).await?.is_none() {
                    client.require_creatable(&outbox, &topology).await?;
                }
            }
            // No letter is lost by this, so it is no reason to stop.
            if let Err(problem) = client.require_readable(&dead_letters::name(database)).await {
                self.notices.warn_once(format!(
                    "{}: list and replay them at each server's own URL",
                    problem.text
                ));
            }
            Ok(())
        })
    }
}
