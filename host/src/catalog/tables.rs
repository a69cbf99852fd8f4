//! Gets a table ready for a shape of rows: creates it, adds and widens columns, or only pretends to.

use super::changes;
use crate::runtime::Shared;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use wasmhouse_core::config::Evolve;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{SchemaText, TableName};
use wasmhouse_core::schema::ddl::{Alteration, Sample, TableDefinition};
use wasmhouse_core::schema::{Table, advice, ddl, evolve};

const MAX_READY: usize = 4096;

type Pair = (Arc<Table>, Option<Arc<SchemaText>>);

/// What a dry run would have done.
#[derive(Default)]
pub struct DryRun {
    tables: HashMap<TableName, Arc<Table>>,
    pub statements: Vec<String>,
}

/// One worker's view of the tables.
pub struct Tables {
    shared: Arc<Shared>,
    /// None where changes are really made.
    pub dry_run: Option<DryRun>,
    /// The pairs that need no change, by address. Holding them keeps their addresses from being used again.
    ready: HashMap<(usize, usize), Pair>,
}

impl Tables {
    pub fn new(shared: Arc<Shared>, dry_run: Option<DryRun>) -> Self {
        Self {
            shared,
            dry_run,
            ready: HashMap::new(),
        }
    }

    pub fn get(
        &self,
        name: &TableName,
        age: Option<Duration>,
    ) -> Result<Option<Arc<Table>>, Problem> {
        match self
            .dry_run
            .as_ref()
            .and_then(|dry_run| dry_run.tables.get(name))
        {
            Some(table) => Ok(Some(table.clone())),
            None => self.shared.catalog.table(name, age),
        }
    }

    pub fn prepare(&mut self, sample: &Sample<'_>) -> Result<(), Problem> {
        let (name, schema) = (&sample.shape.table, &sample.shape.value_schema);
        let address = |table: &Arc<Table>| {
            (
                Arc::as_ptr(table).addr(),
                schema.as_ref().map_or(0, |it| Arc::as_ptr(it).addr()),
            )
        };
        let mut table = self.get(name, None)?;
        if table
            .as_ref()
            .is_some_and(|table| self.ready.contains_key(&address(table)))
        {
            return Ok(());
        }
        if !matches!(self.needed(table.as_deref(), sample), Ok(None)) {
            table = self.change(sample)?;
        }
        let table = table.ok_or_else(|| {
            Problem::new(
                format!("{name} was created, but cannot be seen"),
                "grant the user SHOW TABLES on it",
            )
        })?;
        self.shared.require_safe(name)?;
        advice::warnings(&table, sample)
            .into_iter()
            .for_each(|warning| self.shared.notices.warn_once(warning));
        if self.ready.len() == MAX_READY {
            self.ready.clear();
        }
        self.ready.insert(address(&table), (table, schema.clone()));
        Ok(())
    }

    fn change(&mut self, sample: &Sample<'_>) -> Result<Option<Arc<Table>>, Problem> {
        /// Another instance may create or alter the table first, from another schema.
        const TRIES: usize = 4;
        let (shared, name) = (self.shared.clone(), &sample.shape.table);
        let mut turn = shared.changes.take_turn(&shared.catalog);
        let mut was_created = false;
        for _ in 0..TRIES {
            if self.dry_run.is_none() {
                turn.finish(name)?;
            }
            let table = match self
                .dry_run
                .as_ref()
                .and_then(|dry_run| dry_run.tables.get(name))
            {
                Some(pretended) => Some(pretended.clone()),
                // An ALTER that is worked out from an old description could narrow a column.
                None => shared
                    .catalog
                    .runtime
                    .block_on(shared.catalog.read_current(name))?,
            };
            if table.is_none() && was_created {
                return Ok(None);
            }
            let Some(Alteration { steps, result }) = self.needed(table.as_deref(), sample)? else {
                return Ok(table);
            };
            if table.is_none() {
                self.require_creatable(name)?;
                was_created = true;
            }
            match &mut self.dry_run {
                Some(dry_run) => {
                    let table = Table::new(name.clone(), result, &shared.catalog.server());
                    dry_run.tables.insert(name.clone(), Arc::new(table));
                    dry_run
                        .statements
                        .extend(steps.into_iter().map(|step| step.statement));
                }
                None => turn.start(name, steps),
            }
        }
        Err(changes::not_yet(name))
    }

    fn require_creatable(&self, name: &TableName) -> Result<(), Problem> {
        let catalog = &self.shared.catalog;
        let Some(client) = catalog.client() else {
            return Ok(());
        };
        let topology = catalog.topology(&name.database)?;
        let on_shards = ddl::shard_name(name);
        if topology.sharded().is_some()
            && let Some(taken) = self.get(&on_shards, Some(Duration::ZERO))?
            && !ddl::is_shard(&taken.description)
        {
            return Err(Problem::new(
                format!(
                    "{name} cannot be created: its rows would go to {on_shards}, which is another table"
                ),
                "send the topic to a table of another name with a [[route]]",
            ));
        }
        catalog
            .runtime
            .block_on(client.require_creatable(name, &topology))
    }

    fn needed(
        &self,
        table: Option<&Table>,
        sample: &Sample<'_>,
    ) -> Result<Option<Alteration>, Problem> {
        let (config, server) = (&self.shared.config.tables, &self.shared.catalog.server());
        let topology = &self.shared.catalog.topology(&sample.shape.table.database)?;
        let Some(table) = table else {
            let table_definition = TableDefinition::new(sample, server);
            let why = match (config.create, &sample.shape.value_schema) {
                (true, Some(_)) => {
                    return table_definition
                        .map(|table_definition| Some(table_definition.create(topology)));
                }
                (true, None) => "its records have no schema to create it from",
                (false, _) => "`create` under [tables] is off",
            };
            let start = table_definition.map(|it| {
                format!(
                    ", starting from this guess at its types:\n{}",
                    it.layout(topology)
                )
            });
            return Err(Problem::new(
                format!("the table {} does not exist, and {why}", sample.shape.table),
                format!(
                    "send the topic to another with a [[route]], or create it{}",
                    start.unwrap_or_default()
                ),
            ));
        };
        let evolves = match config.evolve {
            Evolve::None => false,
            _ if ddl::is_own(table) => true,
            // Its shards, their views and their other writers are the user's to keep in step.
            _ if table.description.is_distributed() => false,
            evolve => evolve == Evolve::All,
        };
        if evolves {
            evolve::evolve(table, sample.shape, server, topology)
        } else {
            Ok(None)
        }
    }
}
