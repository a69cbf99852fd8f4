//! Follows each chunk from the moment it is read until its offsets may be committed.

use super::queue::{TableQueue, Waiting};
use super::transactions::{Ready, Transaction, Transactions};
use super::{Batch, BatchId, Counts, Finished, Halt, Payload, Policy, SLOW_AFTER, Totals};
use crate::problem::Problem;
use crate::record::{BatchName, Commit, Cursor, Partition, TableName};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChunkId {
    pub partition: Partition,
    serial: u64,
}

struct Slot<P> {
    serial: u64,
    end: Cursor,
    bytes: usize,
    state: State<P>,
}

enum State<P> {
    Working,
    /// It waits for an earlier chunk of its partition.
    Finished(Finished<P>),
    /// It stands for a committed batch that may not be in its tables yet.
    Recovering,
    /// This many lanes or rounds have yet to store their part of it.
    Released(usize),
}

struct Halted {
    problem: Problem,
    /// None means never.
    retry_at: Option<Instant>,
}

pub struct Ledger<P> {
    policy: Policy,
    serial: u64,
    partitions: HashMap<Partition, VecDeque<Slot<P>>>,
    /// The lane of dead letters has no name.
    queues: BTreeMap<Option<TableName>, TableQueue<P>>,
    transactions: Transactions<P>,
    /// Applied, and in the outbox until the commits no longer name them.
    spent: Vec<Transaction<P>>,
    working: usize,
    held: HashMap<Arc<str>, usize>,
    streaks: HashMap<Arc<str>, usize>,
    halts: BTreeMap<Partition, Halted>,
    rewinds: Vec<(Partition, Cursor)>,
    commits: BTreeMap<Partition, Commit>,
    totals: Totals,
    pub counts: BTreeMap<Arc<str>, Counts>,
}

impl<P> Ledger<P> {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            serial: 0,
            partitions: HashMap::new(),
            queues: BTreeMap::new(),
            transactions: Transactions::default(),
            spent: Vec::new(),
            working: 0,
            held: HashMap::new(),
            streaks: HashMap::new(),
            halts: BTreeMap::new(),
            rewinds: Vec::new(),
            commits: BTreeMap::new(),
            totals: Totals::default(),
            counts: BTreeMap::new(),
        }
    }

    /// Partitions have become ours. Gives the batches that their commits name, which have to be applied first.
    pub fn assign(
        &mut self,
        assigned: &[(Partition, Commit)],
        now: Instant,
    ) -> Vec<Transaction<P>> {
        let mut barriers = BTreeMap::<BatchName, Vec<ChunkId>>::new();
        for (partition, Commit { cursor, batch }) in assigned {
            let Some(name) = batch else { continue };
            self.add_slot(partition, *cursor, 0, State::Recovering);
            barriers.entry(*name).or_default().push(ChunkId {
                partition: partition.clone(),
                serial: self.serial,
            });
        }
        let recover = |(name, barriers)| {
            self.serial += 1;
            self.transactions.recover(self.serial, name, barriers, now)
        };
        barriers.into_iter().map(recover).collect()
    }

    /// A chunk has gone to the workers.
    pub fn open(&mut self, partition: &Partition, end: Cursor, bytes: usize) -> ChunkId {
        self.working += 1;
        *self.held.entry(partition.topic.clone()).or_default() += bytes;
        self.add_slot(partition, end, bytes, State::Working);
        ChunkId {
            partition: partition.clone(),
            serial: self.serial,
        }
    }

    /// The offsets up to `end` hold no records.
    pub fn pass(&mut self, partition: &Partition, end: Cursor) {
        self.add_slot(partition, end, 0, State::Released(0));
        self.advance(partition);
    }

    fn add_slot(&mut self, partition: &Partition, end: Cursor, bytes: usize, state: State<P>) {
        self.serial += 1;
        let slot = Slot {
            serial: self.serial,
            end,
            bytes,
            state,
        };
        self.partitions
            .entry(partition.clone())
            .or_default()
            .push_back(slot);
    }

    /// None once its partition was rewound or revoked.
    fn slot(&mut self, chunk: &ChunkId) -> Option<&mut Slot<P>> {
        let slots = self.partitions.get_mut(&chunk.partition)?;
        let at = slots
            .binary_search_by_key(&chunk.serial, |slot| slot.serial)
            .ok()?;
        slots.get_mut(at)
    }

    pub fn finish(&mut self, chunk: &ChunkId, finished: Finished<P>, now: Instant) {
        self.working -= 1;
        let Some(slot) = self.slot(chunk) else { return };
        let encoded: usize = finished.table_rows.iter().map(|load| load.bytes).sum();
        slot.bytes += encoded;
        slot.state = State::Finished(finished);
        *self.held.entry(chunk.partition.topic.clone()).or_default() += encoded;
        while self.release_next(&chunk.partition, now).is_some() {}
        self.advance(&chunk.partition);
    }

    /// Queues the partition's next chunk for ClickHouse, if it is finished.
    fn release_next(&mut self, partition: &Partition, now: Instant) -> Option<()> {
        let slots = self.partitions.get_mut(partition)?;
        let at = slots
            .iter()
            .position(|slot| !matches!(slot.state, State::Released(_)))?;
        let mut finished = match std::mem::replace(&mut slots[at].state, State::Working) {
            State::Finished(finished) => finished,
            other => {
                slots[at].state = other;
                return None;
            }
        };
        limit_streak(
            self.streaks.entry(partition.topic.clone()).or_default(),
            &mut finished,
            &self.policy,
        );
        if let Some(Halt {
            at: cursor,
            problem,
        }) = finished.halt.take()
        {
            slots[at].end = cursor;
            let unread: usize = slots.drain(at + 1..).map(|slot| slot.bytes).sum();
            *self.held.entry(partition.topic.clone()).or_default() -= unread;
            self.rewinds.push((partition.clone(), cursor));
            self.halts.insert(
                partition.clone(),
                Halted {
                    problem,
                    retry_at: self.policy.retry_after.map(|it| now + it),
                },
            );
        } else {
            self.halts.remove(partition);
        }
        let counts = self.counts.entry(partition.topic.clone()).or_default();
        counts.records += (finished.stored + finished.dropped + finished.dead.len()) as u64;
        counts.dropped += finished.dropped as u64;
        self.totals.stored += finished.stored as u64;
        self.totals.dropped += finished.dropped as u64;
        self.totals.dead += finished.dead.len() as u64;
        let rows = finished
            .table_rows
            .into_iter()
            .map(|load| (Some(load.table), load.rows, Payload::Rows(load.payload)));
        let dead = Some(finished.dead)
            .filter(|dead| !dead.is_empty())
            .map(|dead| (None, dead.len(), Payload::Dead(dead)));
        let Slot {
            serial, bytes, end, ..
        } = slots[at];
        let (chunk, table_rows) = (
            ChunkId {
                partition: partition.clone(),
                serial,
            },
            rows.chain(dead).collect::<Vec<_>>(),
        );
        if self.policy.exactly_once && !table_rows.is_empty() {
            slots[at].state = State::Released(1);
            let rows = table_rows.iter().map(|(_, rows, _)| rows).sum();
            let payload = table_rows
                .into_iter()
                .map(|(.., payload)| payload)
                .collect();
            self.transactions.push(Ready {
                chunk,
                end,
                rows,
                bytes,
                since: now,
                payload,
            });
            return Some(());
        }
        slots[at].state = State::Released(table_rows.len());
        for (table, rows, payload) in table_rows {
            self.queues.entry(table).or_default().push(Waiting {
                chunk: chunk.clone(),
                rows,
                bytes,
                since: now,
                payload,
            });
        }
        Some(())
    }

    /// Moves the partition's commit over the unbroken run of chunks that are wholly stored.
    /// Dropped records count too: otherwise a topic of tombstones would never be committed.
    fn advance(&mut self, partition: &Partition) {
        let Some(slots) = self.partitions.get_mut(partition) else {
            return;
        };
        while let Some(done) = slots.pop_front_if(|slot| matches!(slot.state, State::Released(0))) {
            *self.held.entry(partition.topic.clone()).or_default() -= done.bytes;
            self.commits.insert(partition.clone(), done.end.into());
        }
    }

    /// `flush` sends what would wait for more, once the workers are done.
    fn should_flush(&self, flush: bool) -> bool {
        // Many tables can each hold less than a batch, and together all the budget.
        flush && self.working == 0 || self.bytes_in_flight() > self.policy.budget / 2
    }

    /// The round to stage now.
    pub fn due_transaction(&mut self, now: Instant, flush: bool) -> Option<Transaction<P>> {
        self.transactions
            .deadline(&self.policy, now)
            .filter(|&deadline| deadline <= now || self.should_flush(flush))?;
        self.serial += 1;
        Some(self.transactions.cut(self.serial, &self.policy, now))
    }

    /// The batches to insert now.
    pub fn due(&mut self, now: Instant, flush: bool) -> Vec<Batch<P>> {
        let hurry = self.should_flush(flush);
        let mut batches = Vec::new();
        for queue in self.queues.values_mut() {
            if queue
                .deadline(&self.policy)
                .is_some_and(|deadline| hurry || deadline <= now || queue.is_full(&self.policy))
            {
                self.serial += 1;
                batches.push(queue.cut(self.serial, &self.policy, now));
            }
        }
        batches
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.queues
            .values()
            .filter_map(|queue| queue.deadline(&self.policy))
            .chain(self.transactions.deadline(&self.policy, now))
            .min()
    }

    fn queue_of(&mut self, batch: BatchId) -> Option<&mut TableQueue<P>> {
        self.queues
            .values_mut()
            .find(|queue| queue.in_flight.as_ref().is_some_and(|it| it.id == batch))
    }

    /// ClickHouse has acknowledged a batch: its `rows`, and dead letters for the records that it `refused`.
    pub fn stored(&mut self, batch: BatchId, rows: usize, refused: usize) {
        let Some(in_flight) = self
            .queue_of(batch)
            .and_then(|queue| queue.in_flight.take())
        else {
            return;
        };
        self.count(rows, refused);
        self.settle(&in_flight.chunks);
        self.queues.retain(|_, queue| !queue.is_empty());
    }

    pub fn count(&mut self, rows: usize, refused: usize) {
        self.totals.count(rows, refused);
    }

    fn settle(&mut self, chunks: &[ChunkId]) {
        for chunk in chunks {
            match self.slot(chunk).map(|slot| &mut slot.state) {
                Some(State::Released(left)) => *left -= 1,
                Some(state) => *state = State::Released(0),
                None => {}
            }
            self.advance(&chunk.partition);
        }
    }

    /// A round is in the outbox, so its offsets are to be committed.
    pub fn staged(&mut self, transaction: BatchId) {
        self.commits.extend(self.transactions.staged(transaction));
    }

    /// A round's rows from these partitions are in their tables.
    pub fn applied(&mut self, transaction: BatchId, partitions: &[Partition], now: Instant) {
        let (chunks, ended) = self.transactions.applied(transaction, partitions);
        self.settle(&chunks);
        self.spent.extend(ended);
        for partition in partitions {
            while self.release_next(partition, now).is_some() {}
            self.advance(partition);
        }
    }

    /// Gives the rounds to apply and those to clean up, now that commits for some partitions are acknowledged.
    /// It counts on [`Self::take_commits`] having been called first.
    pub fn acknowledge(
        &mut self,
        is_committed: impl Fn(&[Partition]) -> bool,
        now: Instant,
    ) -> (Vec<BatchId>, Vec<BatchName>) {
        let spent = self
            .spent
            .extract_if(.., |transaction| is_committed(&transaction.partitions))
            .map(|transaction| transaction.name)
            .collect();
        (self.transactions.committed(is_committed, now), spent)
    }

    /// What came from these partitions cannot be stored until a person acts. It stays in flight, and is tried again.
    pub fn block(&mut self, batch: BatchId, partitions: &[Partition], problem: Problem) {
        self.transactions.block(batch, partitions, &problem);
        if let Some(in_flight) = self
            .queue_of(batch)
            .and_then(|queue| queue.in_flight.as_mut())
        {
            in_flight.blocked = Some(problem);
        }
    }

    /// A round cannot be divided, and its commit may be in doubt. While one is open, no partition can be revoked
    /// unless all of them are.
    pub fn has_open_transaction(&self) -> bool {
        self.transactions.has_open()
    }

    /// Forgets partitions that are no longer ours. Gives the batches in flight that need not be tried again.
    /// Those still have to be reported as stored, or a later batch could overtake them.
    pub fn revoke(&mut self, partitions: &[Partition]) -> Vec<BatchId> {
        for partition in partitions {
            let bytes: usize = self
                .partitions
                .remove(partition)
                .iter()
                .flatten()
                .map(|slot| slot.bytes)
                .sum();
            *self.held.entry(partition.topic.clone()).or_default() -= bytes;
            self.halts.remove(partition);
            self.commits.remove(partition);
        }
        self.spent.retain(|transaction| {
            !transaction
                .partitions
                .iter()
                .any(|it| partitions.contains(it))
        });
        self.rewinds
            .retain(|(partition, _)| !partitions.contains(partition));
        let is_ours = |chunk: &ChunkId| self.partitions.contains_key(&chunk.partition);
        let mut abandoned = self
            .transactions
            .retain(|partition| self.partitions.contains_key(partition));
        self.queues.retain(|_, queue| {
            queue.retain(is_ours);
            abandoned.extend(
                queue
                    .in_flight
                    .iter()
                    .filter(|it| !it.chunks.iter().any(is_ours))
                    .map(|it| it.id),
            );
            !queue.is_empty()
        });
        abandoned
    }

    pub fn take_commits(&mut self) -> Vec<(Partition, Commit)> {
        std::mem::take(&mut self.commits).into_iter().collect()
    }

    /// The partitions that have to be read again from an earlier record.
    pub fn take_rewinds(&mut self) -> Vec<(Partition, Cursor)> {
        std::mem::take(&mut self.rewinds)
    }

    /// Lets halted topics try again at once, because something has changed.
    pub fn retry(&mut self, now: Instant) {
        self.halts
            .values_mut()
            .filter_map(|halt| halt.retry_at.as_mut())
            .for_each(|at| *at = now);
    }

    /// The topics that wait for a person, and why.
    pub fn paused_topics(&self) -> BTreeMap<Arc<str>, &Problem> {
        let halted = self
            .halts
            .iter()
            .rev()
            .map(|(partition, halt)| (partition, &halt.problem));
        let blocked = self
            .queues
            .values()
            .filter_map(|queue| Some((queue, queue.blocked()?)));
        let blocked = blocked.flat_map(|(queue, problem)| {
            queue.chunks().map(move |chunk| (&chunk.partition, problem))
        });
        halted
            .chain(blocked)
            .chain(self.transactions.paused_topics())
            .map(|(partition, problem)| (partition.topic.clone(), problem))
            .collect()
    }

    /// The topics that are not to be read now.
    pub fn paused(&self, now: Instant) -> BTreeSet<Arc<str>> {
        let resting = self
            .halts
            .iter()
            .filter(|(_, halt)| halt.retry_at.is_none_or(|at| now < at));
        let stuck = self.queues.values().filter(|queue| {
            queue.blocked().is_some() || self.backlog(queue, now) >= Some(SLOW_AFTER)
        });
        let partitions = resting
            .map(|(partition, _)| partition)
            .chain(stuck.flat_map(TableQueue::chunks).map(|it| &it.partition));
        partitions
            .chain(self.transactions.stuck(&self.policy, now))
            .map(|partition| partition.topic.clone())
            .collect()
    }

    /// How long the insert has taken that a full batch waits behind.
    fn backlog(&self, queue: &TableQueue<P>, now: Instant) -> Option<Duration> {
        queue
            .in_flight
            .as_ref()
            .filter(|_| queue.is_full(&self.policy))
            .map(|it| now.saturating_duration_since(it.sent))
    }

    /// Whether reading should wait a moment. That is cheaper than a pause, which throws fetched records away.
    pub fn needs_backpressure(&self, now: Instant) -> bool {
        let is_briefly_behind = |queue| {
            self.backlog(queue, now)
                .is_some_and(|took| took < SLOW_AFTER)
        };
        self.working >= self.policy.max_working
            || self.is_over_budget()
            || self.queues.values().any(is_briefly_behind)
            || self.transactions.is_briefly_behind(&self.policy, now)
    }

    /// Topics that wait for a person give up their share, so that the others keep flowing.
    pub fn is_over_budget(&self) -> bool {
        if self.bytes_in_flight() < self.policy.budget {
            return false;
        }
        let paused_topics = self.paused_topics();
        self.held
            .iter()
            .filter(|(topic, _)| !paused_topics.contains_key(*topic))
            .map(|(_, bytes)| bytes)
            .sum::<usize>()
            >= self.policy.budget
    }

    /// Whether all is stored that can be without a person.
    pub fn is_settled(&self) -> bool {
        self.working == 0
            && self.transactions.is_settled()
            && self.queues.values().all(|queue| queue.blocked().is_some())
    }

    pub fn bytes_in_flight(&self) -> usize {
        self.held.values().sum()
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }
}

/// Halts a topic at the dead letter that is one too many in a row, so that a broken deploy does not empty it.
fn limit_streak<P>(streak: &mut usize, finished: &mut Finished<P>, policy: &Policy) {
    if let Some(last) = finished.last_stored {
        *streak = finished
            .dead
            .iter()
            .filter(|letter| letter.index > last)
            .count();
        return;
    }
    let room = policy.dead_letters_in_a_row.saturating_sub(*streak);
    if let Some(first) = finished.dead.drain(room.min(finished.dead.len())..).next() {
        // With no rows in the chunk, every record before this one is a dead letter or was dropped.
        finished.dropped = first.index as usize - room;
        let text = format!(
            "{} dead letters in a row, and the next would be {}: {}",
            policy.dead_letters_in_a_row,
            first.chunk.position(first.index),
            first.cause.problem.text
        );
        let help = format!(
            "{}\nto let more through, restart or raise dead_letters_in_a_row under [limits]",
            first.cause.problem.help
        );
        finished.halt = Some(Halt {
            at: first.chunk.entry(first.index).cursor(),
            problem: Problem::new(text, help.trim()),
        });
    }
    *streak += finished.dead.len();
}
