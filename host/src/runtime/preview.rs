//! Takes records through the same decoding, chain and encoding as a run, in order, and writes nothing.

use super::Shared;
use crate::catalog::tables::DryRun;
use crate::clickhouse::Client;
use crate::source::chunker::Chunker;
use crate::source::{Polled, Source, Wake};
use crate::transform::attempt::Attempt;
use crate::transform::worker::Worker;
use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use wasmhouse_core::config::{Config, Delivery, PluginSpec};
use wasmhouse_core::encode::not_an_object;
use wasmhouse_core::problem::{Problem, Usage};
use wasmhouse_core::record::{Change, Chunk, Stage, TableName};
use wasmhouse_core::schema::{Server, Table};
use wasmhouse_wasm::Generation;

/// What a run would do.
pub enum Previewed<'a> {
    Row {
        table: &'a TableName,
        change: Change,
        json: &'a str,
    },
    Statement(&'a str),
    DeadLetter {
        position: String,
        problem: Problem,
    },
    Pause {
        topic: &'a str,
        problem: &'a Problem,
    },
    /// The rows or the dead letter of one record, from the config's chain and from the one that is tried out.
    Compared {
        position: String,
        before: &'a [Previewed<'a>],
        after: &'a [Previewed<'a>],
    },
}

pub struct Preview {
    worker: Worker,
    /// The chain that is tried out, and a worker for the config's own, whose tables are pretended apart.
    candidate: Option<(Arc<Generation>, Worker)>,
    woken: (Sender<()>, Receiver<()>),
}

impl Preview {
    /// With no `client`, no table exists.
    pub fn new(config: Config, client: Option<Client>, runtime: &Handle) -> Result<Self> {
        let worker = Worker::new(
            Shared::new(config, client, runtime)?,
            Some(DryRun::default()),
        )?;
        Ok(Self {
            worker,
            candidate: None,
            woken: crossbeam_channel::bounded(1),
        })
    }

    /// Shows what this chain would do in place of the config's, and compares the two.
    pub fn try_out(&mut self, chain: &[PluginSpec]) -> Result<()> {
        let shared = &self.worker.shared;
        let generation = Generation::build(&shared.engine, chain, None).map_err(Usage)?;
        self.candidate = Some((
            Arc::new(generation),
            Worker::new(shared.clone(), Some(DryRun::default()))?,
        ));
        Ok(())
    }

    pub fn config(&self) -> &Config {
        &self.worker.shared.config
    }

    pub fn server(&self) -> Arc<Server> {
        self.worker.shared.catalog.server()
    }

    pub fn generation(&self) -> Arc<Generation> {
        self.worker.shared.live.current()
    }

    pub fn wake(&self) -> Wake {
        let woken = self.woken.0.clone();
        Arc::new(move || _ = woken.try_send(()))
    }

    /// Why a run would refuse this table at its start, if it would.
    pub fn require_safe(&self, table: &TableName) -> Result<(), Problem> {
        self.worker.shared.require_safe(table)
    }

    /// Why a run would refuse these URLs at its start, if it would.
    pub fn require_own_tables(&self) -> Result<(), Problem> {
        self.worker
            .shared
            .require_own_tables(self.config().delivery == Delivery::ExactlyOnce)
    }

    /// Where a topic goes, and that table if it exists.
    pub fn table_for(&self, topic: &Arc<str>) -> Result<(TableName, Option<Arc<Table>>), Problem> {
        let Shared {
            catalog, config, ..
        } = &*self.worker.shared;
        let name = catalog.route(config, topic)?.table;
        Ok((name.clone(), catalog.table(&name, None)?))
    }

    pub fn run(
        &mut self,
        source: &mut dyn Source,
        show: &mut dyn FnMut(Previewed<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut chunker = Chunker::new(usize::MAX);
        self.worker.shared.catalog.learn(source.partitions());
        loop {
            // A chunk ends where another partition starts, which keeps a file's records in their order.
            let mut last: Option<(String, i32)> = None;
            let polled = source.poll(&mut |record| {
                if last.as_ref().is_none_or(|(topic, partition)| {
                    topic != record.topic || *partition != record.partition
                }) {
                    chunker.seal_older(Duration::ZERO, Instant::now());
                    last = Some((record.topic.to_owned(), record.partition));
                }
                chunker.take(record);
                chunker.sealed.is_empty()
            });
            chunker.seal_older(Duration::ZERO, Instant::now());
            for chunk in chunker.sealed.drain(..).filter_map(|sealed| sealed.chunk) {
                if self.show(&chunk, show).is_break() {
                    return Ok(());
                }
            }
            match polled? {
                _ if source.is_exhausted() => return Ok(()),
                Polled::Idle => _ = self.woken.1.recv_timeout(Duration::from_millis(100)),
                _ => {}
            }
        }
    }

    fn show(
        &mut self,
        chunk: &Arc<Chunk>,
        show: &mut dyn FnMut(Previewed<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let generation = self
            .candidate
            .as_ref()
            .map_or_else(|| self.generation(), |(tried, _)| tried.clone());
        let mut attempt = self.worker.attempt(chunk, &generation, usize::MAX);
        let shared = &self.worker.shared;
        let statements = self
            .worker
            .tables
            .dry_run
            .as_mut()
            .map(|it| std::mem::take(&mut it.statements));
        statements
            .iter()
            .flatten()
            .try_for_each(|statement| show(Previewed::Statement(statement)))?;
        shared.notices.take(std::mem::take(&mut attempt.notes));
        attempt.halt.iter().try_for_each(|(_, problem)| {
            show(Previewed::Pause {
                topic: &chunk.partition.topic,
                problem,
            })
        })?;
        let mut usual = self
            .candidate
            .as_mut()
            .map(|(_, worker)| worker.attempt(chunk, &shared.live.current(), usize::MAX));
        let before = usual.as_mut().map(|usual| by_record(shared, chunk, usual));
        for (origin, after) in (0..).zip(by_record(shared, chunk, &mut attempt)) {
            if let Some(before) = &before {
                let (position, before) = (chunk.position(origin), &before[origin as usize]);
                show(Previewed::Compared {
                    position,
                    before,
                    after: &after,
                })?;
            }
            after.into_iter().try_for_each(&mut *show)?;
        }
        ControlFlow::Continue(())
    }
}

/// For each record of the chunk, its rows or its dead letter.
fn by_record<'a>(
    shared: &Shared,
    chunk: &Chunk,
    attempt: &'a mut Attempt,
) -> Vec<Vec<Previewed<'a>>> {
    // With no server to ask, the user's own table may well hold what a created one would not.
    if shared.catalog.client().is_none() {
        attempt
            .flow
            .failures
            .retain(|_, cause| cause.stage != Stage::Encode);
    }
    let mut records: Vec<Vec<_>> = chunk.entries().iter().map(|_| Vec::new()).collect();
    let dead = |origin, problem| Previewed::DeadLetter {
        position: chunk.position(origin),
        problem,
    };
    for (&origin, cause) in &attempt.flow.failures {
        records[origin as usize].push(dead(origin, cause.problem.clone()));
    }
    for (group, index, row) in attempt.flow.rows() {
        let (shape, json) = (
            &attempt.flow.groups[group].shape,
            attempt.flow.groups[group].values.get(index),
        );
        records[row.origin as usize].extend(json.bytes().next().map(|first| match first {
            b'{' => Previewed::Row {
                table: &shape.table,
                change: row.change,
                json,
            },
            _ => dead(row.origin, not_an_object(json)),
        }));
    }
    records
}
