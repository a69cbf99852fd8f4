//! The queue for exactly-once delivery. A round is one batch over all tables: it is staged in the outbox, committed
//! under its name, and only then applied. A partition is in one round at a time, as its commit names one batch.

use super::queue::{BatchId, Payload};
use super::{ChunkId, Policy, SLOW_AFTER};
use crate::problem::Problem;
use crate::record::{BatchName, Commit, Cursor, Partition};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

#[derive(Debug)]
pub struct Transaction<P> {
    pub id: BatchId,
    pub name: BatchName,
    pub partitions: Vec<Partition>,
    /// None for a batch that was committed before these partitions were ours, and has to be read from the outbox.
    pub payload: Option<Vec<Payload<P>>>,
}

/// All that one chunk has to store.
pub struct Ready<P> {
    pub chunk: ChunkId,
    pub end: Cursor,
    pub rows: usize,
    pub bytes: usize,
    pub since: Instant,
    pub payload: Vec<Payload<P>>,
}

/// A partition's part in a round.
#[derive(Default)]
struct PartitionRange {
    chunks: Vec<ChunkId>,
    end: Cursor,
    blocked: Option<Problem>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Staging,
    Committing,
    Applying,
    Recovering,
}

struct Open {
    name: BatchName,
    phase: Phase,
    /// When it entered its phase.
    since: Instant,
    partitions: Vec<Partition>,
    /// Of the partitions whose rows are not all in their tables yet.
    ranges: BTreeMap<Partition, PartitionRange>,
}

impl Open {
    /// A round that is stuck on one table lets the next one pass, with the partitions that it does not hold.
    fn is_passable(&self, now: Instant) -> bool {
        let is_slow = matches!(self.phase, Phase::Applying | Phase::Recovering)
            && now >= self.since + SLOW_AFTER;
        is_slow || self.ranges.values().all(|range| range.blocked.is_some())
    }
}

pub struct Transactions<P> {
    waiting: VecDeque<Ready<P>>,
    open: BTreeMap<BatchId, Open>,
}

impl<P> Default for Transactions<P> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            open: BTreeMap::new(),
        }
    }
}

fn is_full<'a, P: 'a>(waiting: impl Iterator<Item = &'a Ready<P>>, policy: &Policy) -> bool {
    let (rows, bytes) = waiting.fold((0, 0), |(rows, bytes), it| {
        (rows + it.rows, bytes + it.bytes)
    });
    rows >= policy.max_rows || bytes >= policy.max_bytes
}

impl<P> Transactions<P> {
    pub fn push(&mut self, ready: Ready<P>) {
        self.waiting.push_back(ready);
    }

    fn holds(&self, partition: &Partition) -> bool {
        self.open
            .values()
            .any(|transaction| transaction.ranges.contains_key(partition))
    }

    /// What the next round may take.
    fn free(&self) -> impl Iterator<Item = &Ready<P>> {
        self.waiting
            .iter()
            .filter(|it| !self.holds(&it.chunk.partition))
    }

    /// When the next round is due. None while it could not start anyway.
    pub fn deadline(&self, policy: &Policy, now: Instant) -> Option<Instant> {
        let first = self
            .open
            .values()
            .all(|transaction| transaction.is_passable(now))
            .then(|| self.free().next())??;
        Some(if is_full(self.free(), policy) {
            first.since
        } else {
            first.since + policy.max_wait
        })
    }

    pub fn cut(&mut self, id: BatchId, policy: &Policy, now: Instant) -> Transaction<P> {
        let (mut ranges, mut payload) = (BTreeMap::<_, PartitionRange>::new(), Vec::new());
        let (mut rows, mut bytes, mut is_full) = (0, 0, false);
        for ready in std::mem::take(&mut self.waiting) {
            let is_free = !self.holds(&ready.chunk.partition);
            is_full |= is_free
                && !payload.is_empty()
                && (rows + ready.rows > policy.max_rows || bytes >= policy.max_bytes);
            if is_full || !is_free {
                self.waiting.push_back(ready);
                continue;
            }
            (rows, bytes) = (rows + ready.rows, bytes + ready.bytes);
            payload.extend(ready.payload);
            let range = ranges.entry(ready.chunk.partition.clone()).or_default();
            range.end = ready.end;
            range.chunks.push(ready.chunk);
        }
        Transaction {
            payload: Some(payload),
            ..self.start(id, BatchName::random(), Phase::Staging, ranges, now)
        }
    }

    /// `barriers` hold back what follows them in each partition, until the batch is in its tables.
    pub fn recover(
        &mut self,
        id: BatchId,
        name: BatchName,
        barriers: Vec<ChunkId>,
        now: Instant,
    ) -> Transaction<P> {
        let range = |chunk: ChunkId| {
            (
                chunk.partition.clone(),
                PartitionRange {
                    chunks: vec![chunk],
                    ..PartitionRange::default()
                },
            )
        };
        self.start(
            id,
            name,
            Phase::Recovering,
            barriers.into_iter().map(range).collect(),
            now,
        )
    }

    fn start(
        &mut self,
        id: BatchId,
        name: BatchName,
        phase: Phase,
        ranges: BTreeMap<Partition, PartitionRange>,
        since: Instant,
    ) -> Transaction<P> {
        let partitions: Vec<_> = ranges.keys().cloned().collect();
        self.open.insert(
            id,
            Open {
                name,
                phase,
                since,
                partitions: partitions.clone(),
                ranges,
            },
        );
        Transaction {
            id,
            name,
            partitions,
            payload: None,
        }
    }

    /// A round is in the outbox. Gives the commits that make it count.
    pub fn staged(&mut self, id: BatchId) -> Vec<(Partition, Commit)> {
        let Some(transaction) = self.open.get_mut(&id) else {
            return Vec::new();
        };
        transaction.phase = Phase::Committing;
        transaction
            .ranges
            .values_mut()
            .for_each(|range| range.blocked = None);
        let commit = |range: &PartitionRange| Commit {
            cursor: range.end,
            batch: Some(transaction.name),
        };
        transaction
            .ranges
            .iter()
            .map(|(partition, range)| (partition.clone(), commit(range)))
            .collect()
    }

    /// The rounds whose commit has now been acknowledged, and which are to be applied.
    pub fn committed(
        &mut self,
        is_committed: impl Fn(&[Partition]) -> bool,
        now: Instant,
    ) -> Vec<BatchId> {
        let done = self
            .open
            .iter_mut()
            .filter(|(_, it)| it.phase == Phase::Committing && is_committed(&it.partitions));
        done.map(|(id, transaction)| {
            (transaction.phase, transaction.since) = (Phase::Applying, now);
            *id
        })
        .collect()
    }

    /// The rows of these partitions are in their tables. Gives their chunks, and the round if that was all of it.
    pub fn applied(
        &mut self,
        id: BatchId,
        partitions: &[Partition],
    ) -> (Vec<ChunkId>, Option<Transaction<P>>) {
        let Some(transaction) = self.open.get_mut(&id) else {
            return (Vec::new(), None);
        };
        let chunks = partitions
            .iter()
            .filter_map(|it| transaction.ranges.remove(it))
            .flat_map(|range| range.chunks)
            .collect();
        let ended = transaction
            .ranges
            .is_empty()
            .then(|| self.open.remove(&id))
            .flatten();
        (
            chunks,
            ended.map(
                |Open {
                     name, partitions, ..
                 }| Transaction {
                    id,
                    name,
                    partitions,
                    payload: None,
                },
            ),
        )
    }

    pub fn block(&mut self, id: BatchId, partitions: &[Partition], problem: &Problem) {
        let ranges = self
            .open
            .get_mut(&id)
            .into_iter()
            .flat_map(|transaction| &mut transaction.ranges);
        ranges
            .filter(|(it, _)| partitions.contains(it))
            .for_each(|(_, range)| range.blocked = Some(problem.clone()));
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Forgets all but the partitions that are still ours. Gives the rounds that no longer matter.
    pub fn retain(&mut self, is_ours: impl Fn(&Partition) -> bool) -> Vec<BatchId> {
        self.waiting.retain(|it| is_ours(&it.chunk.partition));
        self.open
            .extract_if(.., |_, transaction| {
                !transaction.ranges.keys().all(&is_ours)
            })
            .map(|(id, _)| id)
            .collect()
    }

    pub fn paused_topics(&self) -> impl Iterator<Item = (&Partition, &Problem)> {
        let ranges = self
            .open
            .values()
            .flat_map(|transaction| &transaction.ranges);
        ranges.filter_map(|(partition, range)| Some((partition, range.blocked.as_ref()?)))
    }

    /// Whether reading on would only pile up records behind a round.
    fn is_behind(&self, transaction: &Open, policy: &Policy) -> bool {
        transaction.phase == Phase::Recovering || is_full(self.waiting.iter(), policy)
    }

    /// The partitions that are not to be read, since their round takes long.
    pub fn stuck(&self, policy: &Policy, now: Instant) -> BTreeSet<&Partition> {
        let slow = self.open.values().filter(|transaction| {
            now >= transaction.since + SLOW_AFTER && self.is_behind(transaction, policy)
        });
        slow.flat_map(|transaction| transaction.ranges.keys())
            .chain(self.paused_topics().map(|(partition, _)| partition))
            .collect()
    }

    /// Whether a full round waits behind one that should be done in a moment.
    pub fn is_briefly_behind(&self, policy: &Policy, now: Instant) -> bool {
        let is_brief = |transaction: &Open| {
            now < transaction.since + SLOW_AFTER && !transaction.is_passable(now)
        };

        self.open
            .values()
            .any(|transaction| is_brief(transaction) && self.is_behind(transaction, policy))
    }

    pub fn is_settled(&self) -> bool {
        self.free().next().is_none()
            && self
                .open
                .values()
                .flat_map(|it| it.ranges.values())
                .all(|it| it.blocked.is_some())
    }
}
