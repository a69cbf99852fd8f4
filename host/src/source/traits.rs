//! Where records come from: Kafka, or a file of events.

use anyhow::Result;
use std::sync::Arc;
use std::time::Instant;
use wasmhouse_core::record::{BatchName, Chunk, Commit, Cursor, Partition, Record};

/// Called from any thread when a source that was idle has something again.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

#[derive(Debug)]
pub enum Polled {
    /// It stopped because it was asked to. There may be more.
    Busy,
    Idle,
    /// These partitions are ours now, each with what is committed for it.
    Assigned(Vec<(Partition, Commit)>),
    /// These partitions go to another member once [`Source::release`] is called. If `lost`, they have gone already.
    Revoking {
        partitions: Vec<Partition>,
        lost: bool,
    },
    /// The partition holds no more records below this offset. Transaction markers or compaction may fill the gap.
    Passed(Partition, i64),
}

pub trait Source {
    /// Lends records to `take` until it answers false or none is ready. It waits for brokers at most,
    /// never for records.
    fn poll(&mut self, take: &mut dyn FnMut(&Record<'_>) -> bool) -> Result<Polled>;

    /// Those of all its topics, whoever reads them, as far as they are known at the start.
    fn partitions(&self) -> &[Partition] {
        &[]
    }

    fn pause(&mut self, partitions: &[Partition]) -> Result<()>;

    /// Goes on where it was, or at the offset given.
    fn resume(&mut self, partitions: &[(Partition, Option<i64>)]) -> Result<()>;

    /// Stops reading these partitions for the rest of a run that has an end.
    fn give_up(&mut self, partitions: &[Partition]) -> Result<()>;

    /// Whether all has been read that this process can read, in a run that has an end.
    fn is_exhausted(&self) -> bool;

    /// After it is exhausted and all is stored, whether the other members of its group are done too.
    fn is_complete(&mut self) -> bool {
        true
    }

    /// Starts to commit all of these together, in the background.
    fn commit(&mut self, _commits: Vec<(Partition, Commit)>) {}

    /// Whether every commit so far for these partitions has been acknowledged.
    fn is_committed(&self, _partitions: &[Partition]) -> bool {
        true
    }

    /// Waits for the commits so far.
    fn await_commits(&mut self, _deadline: Instant) -> Result<()> {
        Ok(())
    }

    /// Lets `revoked` go. Those in `reloaded` stay ours, and are assigned again with what is committed for them.
    /// False while a commit is on its way, which could otherwise arrive after we have joined the group again.
    fn release(&mut self, _revoked: &[Partition], _reloaded: &[Partition]) -> Result<bool> {
        Ok(true)
    }

    /// None for a source that commits nothing.
    fn history(&self) -> Option<Arc<dyn SourceHistory>> {
        None
    }
}

/// What any thread can ask of a source about its past. These calls block.
pub trait SourceHistory: Send + Sync {
    /// Tells this source's batches from those of others in the same outbox.
    fn owner(&self) -> &str;

    /// Whether the commit of any of these partitions names the batch.
    fn names(&self, batch: BatchName, partitions: &[Partition]) -> Result<bool>;

    /// A chunk of the one record at this cursor.
    fn read(&self, partition: &Partition, at: Cursor) -> Result<Arc<Chunk>>;
}
