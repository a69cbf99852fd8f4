//! Takes a chunk through decoding, the chain and encoding.

use super::attempt::Attempt;
use super::encoding;
use crate::catalog::tables::{DryRun, Tables};
use crate::runtime::Shared;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use wasmhouse_core::decode::Decoder;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Change, Chunk, Flow, Group, Stage, TableName};
use wasmhouse_core::schema::Table;
use wasmhouse_core::schema::ddl::Sample;
use wasmhouse_core::schema::route::Routed;
use wasmhouse_values::json::Value;
use wasmhouse_wasm::{Chain, Context, Generation};

/// A table is read again before its misfits become dead letters, unless it was read this recently.
const RECENT: Duration = Duration::from_millis(200);

pub struct Worker {
    pub shared: Arc<Shared>,
    pub tables: Tables,
    decoder: Decoder,
    chain: Chain,
}

/// The tables that the chain was shown.
type Shown = BTreeMap<TableName, Option<Arc<Table>>>;

impl Worker {
    pub fn new(shared: Arc<Shared>, dry_run: Option<DryRun>) -> std::io::Result<Self> {
        let registry = shared.registry.clone().map(|registry| registry as _);
        let decoder = Decoder::new(
            shared.config.kafka.format,
            shared.config.limits.record.0,
            registry,
        );
        Ok(Self {
            tables: Tables::new(shared.clone(), dry_run),
            decoder,
            chain: Chain::new()?,
            shared,
        })
    }

    /// Gives up at the trap that uses up `max_traps`.
    pub fn attempt(
        &mut self,
        chunk: &Arc<Chunk>,
        generation: &Arc<Generation>,
        max_traps: usize,
    ) -> Attempt {
        self.shared.catalog.learn([&chunk.partition]);
        let routed = match self
            .shared
            .catalog
            .route(&self.shared.config, &chunk.partition.topic)
        {
            Ok(routed) => routed,
            Err(problem) => {
                return Attempt {
                    halt: Some((0, problem)),
                    ..Attempt::default()
                };
            }
        };
        // Plugins go by the table's columns, so when those turn out to have changed it all starts again.
        let mut tries_left = 3;
        loop {
            tries_left -= 1;
            let (transformed, shown) = self.transform(chunk, &routed, generation, max_traps);
            if transformed.gave_up {
                return transformed;
            }
            let tables = self.prepare(chunk, &routed, &transformed.flow);
            if tries_left > 0 && self.has_changed(&shown, None) {
                continue;
            }
            let attempt = encoding::encode(
                &self.shared,
                chunk,
                generation,
                &routed,
                transformed,
                &tables,
            );
            let has_conversion_errors = attempt
                .flow
                .failures
                .values()
                .any(|cause| cause.stage == Stage::Encode);
            if !(has_conversion_errors && tries_left > 0 && self.has_changed(&shown, Some(RECENT)))
            {
                return attempt;
            }
        }
    }

    fn transform(
        &mut self,
        chunk: &Chunk,
        routed: &Routed,
        generation: &Generation,
        max_traps: usize,
    ) -> (Attempt, Shown) {
        let (flow, undecoded) = self.decoder.decode(chunk, &routed.table);
        let mut shown = Shown::new();
        let mut tables = |name: &TableName| {
            shown
                .entry(name.clone())
                .or_insert_with(|| self.tables.get(name, None).ok().flatten())
                .clone()
        };
        tables(&routed.table);
        let database = self.shared.config.database();
        let mut context = Context {
            chunk,
            database,
            schemas: &mut self.decoder.schemas,
            tables: &mut tables,
            max_traps,
            cut: None,
        };
        let flow = self.chain.run(generation, flow, &mut context);
        let (gave_up, halt) = (context.max_traps == 0, context.cut.or(undecoded));
        flow.groups
            .iter()
            .for_each(|group| drop(tables(&group.shape.table)));
        (
            Attempt {
                flow,
                halt,
                gave_up,
                ..Attempt::default()
            },
            shown,
        )
    }

    fn has_changed(&self, shown: &Shown, age: Option<Duration>) -> bool {
        let address = |table: &Option<Arc<Table>>| table.as_ref().map(Arc::as_ptr);
        shown.iter().any(|(name, then)| {
            self.tables
                .get(name, age)
                .is_ok_and(|now| address(&now) != address(then))
        })
    }

    /// For each group its table, or why its rows cannot go on. A group with no row to store may have no table.
    fn prepare(
        &mut self,
        chunk: &Chunk,
        routed: &Routed,
        flow: &Flow,
    ) -> Vec<Result<Option<Arc<Table>>, Problem>> {
        let mut prepare = |group: &Group| {
            let is_row = |&at: &usize| {
                let row = group.rows[at];
                row.change != Change::Truncate
                    && !flow.failures.contains_key(&row.origin)
                    && group.values.get(at).starts_with('{')
            };
            let Some(at) = (0..group.rows.len()).find(is_row) else {
                return Ok(());
            };
            if group.shape.table == routed.table {
                self.shared
                    .catalog
                    .claim(&self.shared.config, routed, &chunk.partition.topic)?;
            }
            let key = Some(group.keys.get(at))
                .filter(|key| !key.is_empty())
                .map(Value::trusted);
            let value = Value::trusted(group.values.get(at));
            self.tables.prepare(&Sample {
                shape: &group.shape,
                key,
                value,
                shared: routed.shared,
            })
        };
        let prepared: Vec<_> = flow.groups.iter().map(&mut prepare).collect();
        // One description for all groups of a table, even if it changes meanwhile.
        let mut tables = BTreeMap::new();
        let mut table = |name: &TableName| {
            tables
                .entry(name.clone())
                .or_insert_with(|| self.tables.get(name, None))
                .clone()
        };
        prepared
            .into_iter()
            .zip(&flow.groups)
            .map(|(ready, group)| ready.and_then(|()| table(&group.shape.table)))
            .collect()
    }
}
