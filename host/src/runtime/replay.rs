//! Takes dead letters through today's chain, each with the version that its record had.
//!
//! A page's rows are stored before its letters are removed, with tokens made from their content. So a replay that is
//! interrupted loses nothing, and the next one sends the same inserts.

use super::{Event, Pipeline};
use crate::clickhouse::Barrier;
use crate::sink::Writer;
use crate::transform::encoded_rows::EncodedRows;
use crate::transform::worker::Worker;
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use wasmhouse_core::delivery::{Batch, Finished, Payload, Totals};
use wasmhouse_core::formats::dead_letters;
use wasmhouse_core::formats::letters::{LetterId, Letters, Page, Place};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Partition, TableName};
use wasmhouse_core::schema::engine::Family;
use wasmhouse_core::schema::{MetadataColumn, Table};

#[derive(Default)]
pub struct Replayed {
    pub totals: Totals,
    /// The partitions whose letters were left where they are, from some point on.
    pub stopped: Vec<(Partition, Problem)>,
}

struct Replay<'a> {
    pipeline: &'a Pipeline,
    letters: Letters,
    barrier: Barrier,
    worker: Worker,
    writer: Writer,
    overwrite: bool,
    totals: Totals,
}

impl Pipeline {
    /// With `overwrite`, it also writes to tables in which an old row can replace a newer one.
    pub fn replay(&self, overwrite: bool) -> Result<Replayed> {
        let shared = &self.control.shared;
        let database = shared.config.database();
        let started_ms = jiff::Timestamp::now().as_millisecond();
        let writer = Writer::new(
            shared.clone(),
            self.client.clone(),
            self.control.events.clone(),
            false,
        )?;
        let table = dead_letters::name(database);
        self.runtime
            .block_on(self.client.require_readable(&table))?;
        writer.make_repeatable()?;
        let Some(barrier) = self
            .runtime
            .block_on(self.client.barrier_on_all_shards(&table))?
        else {
            return Ok(Replayed::default());
        };
        let letters = Letters::new(&barrier.source, &shared.config.kafka.group, started_ms);
        let places: Vec<Place> = self
            .runtime
            .block_on(self.client.rows_after(&barrier, &letters.places()))?;
        let worker = Worker::new(shared.clone(), None)?;
        let mut replay = Replay {
            pipeline: self,
            letters,
            barrier,
            worker,
            writer,
            overwrite,
            totals: Totals::default(),
        };
        let mut stopped = Vec::new();
        for partition in places
            .iter()
            .map(|place| Partition::new(&place.topic, place.partition))
        {
            let mut last = None;
            while let Some(page) = replay.next_page(&partition, last)? {
                last = page.ids.last().copied();
                if let Some(problem) = replay.page(&partition, page)? {
                    stopped.push((partition, problem));
                    break;
                }
            }
        }
        Ok(Replayed {
            totals: replay.totals,
            stopped,
        })
    }
}

/// Where rows are replaced by arrival, or by a version on which two changes can tie.
fn would_overwrite(table: &Table) -> Option<Problem> {
    let is_versioned = table.columns.iter().any(|column| {
        column.is_version && column.fill == Some(MetadataColumn::Version) && !column.is_supplied()
    });
    (table.engine.family == Family::Replacing && !is_versioned).then(|| {
        Problem::new(
            format!(
                "{} is not versioned by `__version`, so a replayed row could replace a newer one",
                table.name
            ),
            "if no newer change of these rows has come, replay with --overwrite",
        )
    })
}

impl Replay<'_> {
    fn next_page(&self, partition: &Partition, after: Option<LetterId>) -> Result<Option<Page>> {
        let Pipeline {
            client, runtime, ..
        } = self.pipeline;
        let fetch = |query: String, format: &str| {
            runtime.block_on(client.fetch_after(&self.barrier, &query, format))
        };
        let length = fetch(self.letters.page_length(partition, after), "TabSeparated")?;
        let length = str::from_utf8(&length)?.trim().parse()?;
        let page = Page::read(
            partition,
            &fetch(self.letters.page(partition, after, length), "RowBinary")?,
        );
        Ok(Some(
            page.context("the table of dead letters is not in a format that this version knows")?,
        )
        .filter(|it| !it.ids.is_empty()))
    }

    /// Gives the reason if it could not be replayed to its end.
    fn page(&mut self, partition: &Partition, page: Page) -> Result<Option<Problem>> {
        let generation = self.worker.shared.live.current();
        let (mut payload, mut count, mut stop) =
            (BTreeMap::<Option<TableName>, Vec<_>>::new(), 0, None);
        for chunk in &page.chunks {
            let mut attempt = self.worker.attempt(chunk, &generation, usize::MAX);
            stop = attempt
                .parts
                .iter()
                .filter(|_| !self.overwrite)
                .find_map(|part| would_overwrite(&part.table));
            if stop.is_some() {
                break;
            }
            self.worker
                .shared
                .notices
                .take(std::mem::take(&mut attempt.notes));
            let Finished {
                table_rows,
                dead,
                stored,
                dropped,
                halt,
                ..
            } = attempt.into_finished(chunk, &generation);
            count += stored + dropped + dead.len();
            self.totals.stored += stored as u64;
            self.totals.dropped += dropped as u64;
            self.totals.dead += dead.len() as u64;
            table_rows.into_iter().for_each(|load| {
                payload
                    .entry(Some(load.table))
                    .or_default()
                    .push(Payload::Rows(load.payload))
            });
            payload.entry(None).or_default().push(Payload::Dead(dead));
            stop = halt.map(|halt| halt.problem);
            if stop.is_some() {
                break;
            }
        }
        payload
            .into_values()
            .try_for_each(|payload| self.store(payload))?;
        if count > 0 {
            self.remove(partition, &page.ids[..count])?;
        }
        Ok(stop)
    }

    fn remove(&self, partition: &Partition, ids: &[LetterId]) -> Result<()> {
        let Pipeline {
            client, runtime, ..
        } = self.pipeline;
        let name = dead_letters::name(self.pipeline.config().database());
        let Some(table) = self.worker.shared.catalog.table(&name, None)? else {
            return Ok(());
        };
        Ok(runtime.block_on(client.delete(
            &name,
            &table.description,
            &self.letters.is_among(partition, ids),
        ))?)
    }

    fn store(&mut self, payload: Vec<Payload<EncodedRows>>) -> Result<()> {
        self.writer.send(Batch { id: 0, payload });
        match self.pipeline.events.recv()? {
            Event::Stored { rows, refused, .. } => {
                self.totals.count(rows, refused);
                Ok(())
            }
            Event::Blocked(.., problem) => bail!(problem),
            _ => bail!("a thread of wasmhouse panicked, which is a bug; no dead letter is lost"),
        }
    }
}
