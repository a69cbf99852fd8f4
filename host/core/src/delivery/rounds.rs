//! The queue for exactly-once delivery. A round is one batch over all tables: it is staged in the outbox, committed
//! under its name, and only then applied. A partition is in one round at a time, as its commit names one batch.

use super::lane::{BatchId, Cargo};
use super::{ChunkId, PATIENCE, Policy};
use crate::problem::Problem;
use crate::record::{BatchName, Commit, Cursor, Partition};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

#[derive(Debug)]
pub struct Round<P> {
    pub id: BatchId,
    pub name: BatchName,
    pub partitions: Vec<Partition>,
    /// None for a batch that was committed before these partitions were ours, and has to be read from the outbox.
    pub cargo: Option<Vec<Cargo<P>>>,
}

/// All that one chunk has to store.
pub struct Ready<P> {
    pub chunk: ChunkId,
    pub end: Cursor,
    pub rows: usize,
    pub bytes: usize,
    pub since: Instant,
    pub cargo: Vec<Cargo<P>>,
}

/// A partition's part in a round.
#[derive(Default)]
struct Share {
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
    shares: BTreeMap<Partition, Share>,
}

impl Open {
    /// A round that is stuck on one table lets the next one pass, with the partitions that it does not hold.
    fn is_passable(&self, now: Instant) -> bool {
        let is_slow = matches!(self.phase, Phase::Applying | Phase::Recovering)
            && now >= self.since + PATIENCE;
        is_slow || self.shares.values().all(|share| share.blocked.is_some())
    }
}

pub struct Rounds<P> {
    waiting: VecDeque<Ready<P>>,
    open: BTreeMap<BatchId, Open>,
}

impl<P> Default for Rounds<P> {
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

impl<P> Rounds<P> {
    pub fn push(&mut self, ready: Ready<P>) {
        self.waiting.push_back(ready);
    }

    fn holds(&self, partition: &Partition) -> bool {
        self.open
            .values()
            .any(|round| round.shares.contains_key(partition))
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
            .all(|round| round.is_passable(now))
            .then(|| self.free().next())??;
        Some(if is_full(self.free(), policy) {
            first.since
        } else {
            first.since + policy.max_wait
        })
    }

    pub fn cut(&mut self, id: BatchId, policy: &Policy, now: Instant) -> Round<P> {
        let (mut shares, mut cargo) = (BTreeMap::<_, Share>::new(), Vec::new());
        let (mut rows, mut bytes, mut is_full) = (0, 0, false);
        for ready in std::mem::take(&mut self.waiting) {
            let is_free = !self.holds(&ready.chunk.partition);
            is_full |= is_free
                && !cargo.is_empty()
                && (rows + ready.rows > policy.max_rows || bytes >= policy.max_bytes);
            if is_full || !is_free {
                self.waiting.push_back(ready);
                continue;
            }
            (rows, bytes) = (rows + ready.rows, bytes + ready.bytes);
            cargo.extend(ready.cargo);
            let share = shares.entry(ready.chunk.partition.clone()).or_default();
            share.end = ready.end;
            share.chunks.push(ready.chunk);
        }
        Round {
            cargo: Some(cargo),
            ..self.start(id, BatchName::random(), Phase::Staging, shares, now)
        }
    }

    /// `barriers` hold back what follows them in each partition, until the batch is in its tables.
    pub fn recover(
        &mut self,
        id: BatchId,
        name: BatchName,
        barriers: Vec<ChunkId>,
        now: Instant,
    ) -> Round<P> {
        let share = |chunk: ChunkId| {
            (
                chunk.partition.clone(),
                Share {
                    chunks: vec![chunk],
                    ..Share::default()
                },
            )
        };
        self.start(
            id,
            name,
            Phase::Recovering,
            barriers.into_iter().map(share).collect(),
            now,
        )
    }

    fn start(
        &mut self,
        id: BatchId,
        name: BatchName,
        phase: Phase,
        shares: BTreeMap<Partition, Share>,
        since: Instant,
    ) -> Round<P> {
        let partitions: Vec<_> = shares.keys().cloned().collect();
        self.open.insert(
            id,
            Open {
                name,
                phase,
                since,
                partitions: partitions.clone(),
                shares,
            },
        );
        Round {
            id,
            name,
            partitions,
            cargo: None,
        }
    }

    /// A round is in the outbox. Gives the commits that make it count.
    pub fn staged(&mut self, id: BatchId) -> Vec<(Partition, Commit)> {
        let Some(round) = self.open.get_mut(&id) else {
            return Vec::new();
        };
        round.phase = Phase::Committing;
        round
            .shares
            .values_mut()
            .for_each(|share| share.blocked = None);
        let commit = |share: &Share| Commit {
            cursor: share.end,
            batch: Some(round.name),
        };
        round
            .shares
            .iter()
            .map(|(partition, share)| (partition.clone(), commit(share)))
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
        done.map(|(id, round)| {
            (round.phase, round.since) = (Phase::Applying, now);
            *id
        })
        .collect()
    }

    /// The rows of these partitions are in their tables. Gives their chunks, and the round if that was all of it.
    pub fn applied(
        &mut self,
        id: BatchId,
        partitions: &[Partition],
    ) -> (Vec<ChunkId>, Option<Round<P>>) {
        let Some(round) = self.open.get_mut(&id) else {
            return (Vec::new(), None);
        };
        let chunks = partitions
            .iter()
            .filter_map(|it| round.shares.remove(it))
            .flat_map(|share| share.chunks)
            .collect();
        let ended = round
            .shares
            .is_empty()
            .then(|| self.open.remove(&id))
            .flatten();
        (
            chunks,
            ended.map(
                |Open {
                     name, partitions, ..
                 }| Round {
                    id,
                    name,
                    partitions,
                    cargo: None,
                },
            ),
        )
    }

    pub fn block(&mut self, id: BatchId, partitions: &[Partition], problem: &Problem) {
        let shares = self
            .open
            .get_mut(&id)
            .into_iter()
            .flat_map(|round| &mut round.shares);
        shares
            .filter(|(it, _)| partitions.contains(it))
            .for_each(|(_, share)| share.blocked = Some(problem.clone()));
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Forgets all but the partitions that are still ours. Gives the rounds that no longer matter.
    pub fn retain(&mut self, is_ours: impl Fn(&Partition) -> bool) -> Vec<BatchId> {
        self.waiting.retain(|it| is_ours(&it.chunk.partition));
        self.open
            .extract_if(.., |_, round| !round.shares.keys().all(&is_ours))
            .map(|(id, _)| id)
            .collect()
    }

    pub fn troubles(&self) -> impl Iterator<Item = (&Partition, &Problem)> {
        let shares = self.open.values().flat_map(|round| &round.shares);
        shares.filter_map(|(partition, share)| Some((partition, share.blocked.as_ref()?)))
    }

    /// Whether reading on would only pile up records behind a round.
    fn is_behind(&self, round: &Open, policy: &Policy) -> bool {
        round.phase == Phase::Recovering || is_full(self.waiting.iter(), policy)
    }

    /// The partitions that are not to be read, since their round takes long.
    pub fn stuck(&self, policy: &Policy, now: Instant) -> BTreeSet<&Partition> {
        let slow = self
            .open
            .values()
            .filter(|round| now >= round.since + PATIENCE && self.is_behind(round, policy));
        slow.flat_map(|round| round.shares.keys())
            .chain(self.troubles().map(|(partition, _)| partition))
            .collect()
    }

    /// Whether a full round waits behind one that should be done in a moment.
    pub fn is_briefly_behind(&self, policy: &Policy, now: Instant) -> bool {
        let is_brief = |round: &Open| now < round.since + PATIENCE && !round.is_passable(now);

        self.open
            .values()
            .any(|round| is_brief(round) && self.is_behind(round, policy))
    }

    pub fn is_settled(&self) -> bool {
        self.free().next().is_none()
            && self
                .open
                .values()
                .flat_map(|it| it.shares.values())
                .all(|it| it.blocked.is_some())
    }
}
