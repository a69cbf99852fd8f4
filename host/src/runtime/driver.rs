//! The thread that polls the source and does what the ledger decides. It never blocks on the rest of the pipeline.

use super::pool::Pool;
use super::{Event, Shared, Summary};
use crate::reload::trial::Recent;
use crate::sink::Writer;
use crate::source::chunker::{Chunker, Sealed};
use crate::source::{Polled, Source};
use crate::status::Progress;
use crate::transform::encoded_rows::EncodedRows;
use anyhow::{Result, bail};
use crossbeam_channel::Receiver;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wasmhouse_core::config::Delivery;
use wasmhouse_core::delivery::{Ledger, Policy, Totals};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Partition;

const RETRY_AFTER: Duration = Duration::from_secs(3);
/// However congested, the source is polled this often: that is how it hears of rebalances and stays in its group.
const POLL_EVERY: Duration = Duration::from_millis(500);
const REPORT_EVERY: Duration = Duration::from_millis(50);
const IDLE_WAIT: Duration = Duration::from_millis(100);
/// How long a rebalance waits for what was read to be stored and committed.
const HANDOVER: Duration = Duration::from_secs(10);
const LAST_COMMIT: Duration = Duration::from_secs(5);

pub struct Driver<'a> {
    shared: &'a Shared,
    source: &'a mut dyn Source,
    pool: Pool,
    writer: Writer,
    recent: &'a Recent,
    ledger: Ledger<EncodedRows>,
    chunker: Chunker,
    has_end: bool,
    /// How long a chunk waits to fill up.
    linger: Duration,
    polled: Instant,
    next_report: Instant,
    paused_topics: BTreeMap<Arc<str>, Problem>,
    revoking: Option<(Vec<Partition>, Instant)>,
    stop_by: Option<Instant>,
    failure: Option<anyhow::Error>,
}

impl<'a> Driver<'a> {
    pub fn new(
        shared: &'a Shared,
        source: &'a mut dyn Source,
        pool: Pool,
        writer: Writer,
        recent: &'a Recent,
        has_end: bool,
    ) -> Self {
        shared.catalog.learn(source.partitions());
        let (batch, limits) = (shared.config.batch, shared.config.limits);
        let linger = (batch.max_wait.0 / 8).min(Duration::from_millis(100));
        let ledger = Ledger::new(Policy {
            exactly_once: shared.config.delivery == Delivery::ExactlyOnce
                && source.history().is_some(),
            max_rows: batch.max_rows,
            max_bytes: batch.max_bytes.0,
            max_wait: batch.max_wait.0 - linger,
            // The rest is for what the allocator keeps beside the records, and for Kafka's queue.
            budget: limits.in_flight.0 - limits.in_flight.0 / 3,
            max_working: pool.workers * 4,
            dead_letters_in_a_row: limits.dead_letters_in_a_row.get(),
            retry_after: (!has_end).then_some(RETRY_AFTER),
        });
        Self {
            shared,
            source,
            pool,
            writer,
            recent,
            ledger,
            chunker: Chunker::new(batch.max_rows),
            has_end,
            linger,
            polled: Instant::now(),
            next_report: Instant::now(),
            paused_topics: BTreeMap::new(),
            revoking: None,
            stop_by: None,
            failure: None,
        }
    }

    pub fn run(mut self, events: &Receiver<Event>, progress: &mut dyn FnMut(Totals)) -> Summary {
        let started = Instant::now();
        let driven = self.drive(events, progress);
        let committed = self.source.await_commits(Instant::now() + LAST_COMMIT);
        self.commit(Instant::now());
        self.writer.await_cleaning();
        Summary {
            totals: self.ledger.totals(),
            elapsed: started.elapsed(),
            fields_without_column: self.shared.notices.fields_without_column.load(Relaxed),
            dates_replaced: self.shared.notices.dates_replaced.load(Relaxed),
            paused: self.paused_topics,
            failure: self.failure.or(driven.and(committed).err()),
        }
    }

    fn drive(&mut self, events: &Receiver<Event>, progress: &mut dyn FnMut(Totals)) -> Result<()> {
        let mut wait_until = Instant::now();
        loop {
            for event in events
                .recv_deadline(wait_until)
                .into_iter()
                .chain(events.try_iter())
            {
                self.handle(event)?;
            }
            self.steer()?;
            let is_busy = self.poll();
            let now = Instant::now();
            let is_exhausted = self.source.is_exhausted();
            let flush = is_exhausted || self.stop_by.is_some() || self.revoking.is_some();
            let next_seal = self
                .chunker
                .seal_older(if flush { Duration::ZERO } else { self.linger }, now);
            self.dispatch();
            self.ledger
                .due(now, flush)
                .into_iter()
                .for_each(|batch| self.writer.send(batch));
            // Once the time for a handover is up, a new commit would only hold it up further.
            let is_overdue = self
                .revoking
                .as_ref()
                .is_some_and(|(_, deadline)| *deadline <= now);
            (!is_overdue)
                .then(|| self.ledger.due_transaction(now, flush))
                .flatten()
                .into_iter()
                .for_each(|transaction| self.writer.start_transaction(transaction));
            self.commit(now);
            progress(self.ledger.totals());
            self.report(now);
            self.hand_over(now)?;
            let is_settled = self.ledger.is_settled();
            if is_settled
                && (is_exhausted && self.source.is_complete()
                    || self.stop_by.is_some() && !self.has_end)
            {
                return Ok(());
            }
            if self
                .stop_by
                .is_some_and(|deadline| is_settled || deadline <= now)
            {
                bail!(Problem::new(
                    "stopped before all records were stored",
                    "nothing is lost: the rest was not committed, and will be read again",
                ));
            }
            let deadlines = [
                next_seal,
                self.ledger.next_deadline(now),
                Some(if is_busy { now } else { now + IDLE_WAIT }),
            ];
            wait_until = deadlines.into_iter().flatten().min().unwrap_or(now);
        }
    }

    /// Starts the commits that are due, and goes on with what waited for earlier ones.
    fn commit(&mut self, now: Instant) {
        let commits = self.ledger.take_commits();
        if !commits.is_empty() {
            self.source.commit(commits);
        }
        let (committed, spent) = self
            .ledger
            .acknowledge(|partitions| self.source.is_committed(partitions), now);
        committed
            .into_iter()
            .for_each(|transaction| self.writer.apply(transaction));
        spent.into_iter().for_each(|batch| self.writer.clean(batch));
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Wake => {}
            Event::Finished(chunk, finished) => {
                self.ledger.finish(&chunk, finished, Instant::now())
            }
            Event::Stored {
                batch,
                rows,
                refused,
            } => self.ledger.stored(batch, rows, refused),
            Event::Staged(transaction) => self.ledger.staged(transaction),
            Event::Applied(transaction, partitions) => {
                self.ledger
                    .applied(transaction, &partitions, Instant::now())
            }
            Event::Counted { rows, refused } => self.ledger.count(rows, refused),
            Event::Blocked(batch, partitions, problem) => {
                self.ledger.block(batch, &partitions, problem)
            }
            Event::Swapped => {
                self.ledger.retry(Instant::now());
                self.writer.retry();
            }
            Event::Stop if self.stop_by.is_some() => self.stop_by = Some(Instant::now()),
            Event::Stop => {
                tracing::info!(
                    "stopping once all that was read is stored; a second signal stops at once"
                );
                self.stop_by = Some(Instant::now() + self.shared.config.limits.drain.0);
            }
            Event::Crashed => {
                bail!("a thread of wasmhouse panicked, which is a bug; nothing uncommitted is lost")
            }
        }
        Ok(())
    }

    /// Rewinds, pauses and resumes partitions as the ledger wants them.
    fn steer(&mut self) -> Result<()> {
        self.ledger
            .take_rewinds()
            .iter()
            .for_each(|(partition, to)| self.chunker.rewind(partition, *to));
        self.report_paused_topics();
        let (paused, is_over_budget) = (
            self.ledger.paused(Instant::now()),
            self.ledger.is_over_budget(),
        );
        let (mut pause, mut resume, mut give_up) = (Vec::new(), Vec::new(), Vec::new());
        for (partition, buffer) in self.chunker.buffers.iter_mut() {
            if self.has_end && self.paused_topics.contains_key(&partition.topic) {
                give_up.extend(
                    (!std::mem::replace(&mut buffer.is_given_up, true)).then(|| partition.clone()),
                );
                continue;
            }
            let is_wanted = !is_over_budget && !paused.contains(&partition.topic);
            if !buffer.is_paused && (!is_wanted || buffer.rewind.is_some()) {
                pause.push(partition.clone());
                buffer.is_paused = true;
            }
            if buffer.is_paused && is_wanted && self.revoking.is_none() {
                resume.push((partition.clone(), buffer.rewind.take()));
                buffer.is_paused = false;
            }
        }
        if !(pause.is_empty() && resume.is_empty() && give_up.is_empty()) {
            self.source.pause(&pause)?;
            self.source.resume(&resume)?;
            self.source.give_up(&give_up)?;
        }
        Ok(())
    }

    fn report(&mut self, now: Instant) {
        if now < self.next_report {
            return;
        }
        self.next_report = now + REPORT_EVERY;
        let progress = Progress {
            partitions: self.chunker.buffers.iter().count(),
            in_flight_bytes: self.ledger.bytes_in_flight(),
            fields_without_column: self.shared.notices.fields_without_column.load(Relaxed),
            dates_replaced: self.shared.notices.dates_replaced.load(Relaxed),
            paused: self.paused_topics.clone(),
            is_stopping: self.stop_by.is_some(),
        };
        let (generation, mut board) = (self.shared.live.current(), self.shared.status.board());
        board.report(progress, &self.ledger.counts);
        board.chain.report(
            generation.id,
            generation
                .steps
                .iter()
                .map(|step| (&step.name, &step.meter)),
        );
    }

    fn report_paused_topics(&mut self) {
        let now = self.ledger.paused_topics();
        self.paused_topics.retain(|topic, _| {
            let stays = self.has_end || now.contains_key(topic);
            if !stays {
                tracing::info!("the topic {topic} is no longer paused");
            }
            stays
        });
        for (topic, problem) in now {
            if self
                .paused_topics
                .get(&topic)
                .is_none_or(|known| known.text != problem.text && !self.has_end)
            {
                tracing::error!("the topic {topic} is paused: {problem}");
                self.paused_topics.insert(topic, problem.clone());
            }
        }
    }

    /// Reads up to one chunk. True if there may be more.
    fn poll(&mut self) -> bool {
        let now = Instant::now();
        let needs_backpressure = self.ledger.needs_backpressure(now);
        if self.stop_by.is_some()
            || self.revoking.is_some()
            || needs_backpressure && now < self.polled + POLL_EVERY
        {
            return false;
        }
        self.polled = now;
        let chunker = &mut self.chunker;
        let polled = self.source.poll(&mut |record| {
            chunker.take(record);
            chunker.sealed.is_empty() && !needs_backpressure
        });
        match polled {
            Ok(Polled::Idle) => return false,
            Ok(Polled::Busy) => {}
            Ok(Polled::Passed(partition, offset)) => chunker.pass(partition, offset),
            Ok(Polled::Assigned(assigned)) => {
                tracing::info!("partitions assigned: {}", assigned.len());
                self.shared
                    .catalog
                    .learn(assigned.iter().map(|(partition, _)| partition));
                assigned
                    .iter()
                    .for_each(|(partition, commit)| chunker.assign(partition, commit.cursor));
                self.ledger
                    .assign(&assigned, now)
                    .into_iter()
                    .for_each(|transaction| self.writer.start_transaction(transaction));
            }
            Ok(Polled::Revoking { partitions, lost }) => {
                self.revoking = Some((partitions, if lost { now } else { now + HANDOVER }));
            }
            // What was read before the error is still stored.
            Err(error) => {
                (self.failure, self.stop_by) =
                    (Some(error), Some(now + self.shared.config.limits.drain.0))
            }
        }
        true
    }

    fn dispatch(&mut self) {
        for Sealed {
            partition,
            chunk,
            end,
        } in self.chunker.sealed.drain(..)
        {
            let Some(chunk) = chunk else {
                self.ledger.pass(&partition, end);
                continue;
            };
            self.recent.keep(&chunk);
            self.pool.send(
                self.ledger.open(&partition, end, chunk.memory()),
                chunk,
                self.shared.live.current(),
            );
        }
    }

    /// Gives up revoked partitions, once what was read of them is committed or time is up.
    fn hand_over(&mut self, now: Instant) -> Result<()> {
        let revoking = self
            .revoking
            .take_if(|(_, deadline)| self.ledger.is_settled() || *deadline <= now);
        let Some((revoked, deadline)) = revoking else {
            return Ok(());
        };
        if now < deadline {
            self.source
                .await_commits(deadline.min(now + LAST_COMMIT))
                .unwrap_or_else(|error| tracing::warn!("{error}"));
            self.commit(now);
        }
        let kept = self
            .chunker
            .buffers
            .iter()
            .map(|(partition, _)| partition)
            .filter(|it| !revoked.contains(it));
        let reloaded: Vec<_> = kept
            .filter(|_| self.ledger.has_open_transaction())
            .cloned()
            .collect();
        if !self.source.release(&revoked, &reloaded)? {
            self.revoking = Some((revoked, now));
            return Ok(());
        }
        let gone = [revoked, reloaded].concat();
        self.ledger
            .revoke(&gone)
            .into_iter()
            .for_each(|batch| self.writer.abandon(batch));
        self.chunker.buffers.remove(&gone);
        Ok(())
    }
}
