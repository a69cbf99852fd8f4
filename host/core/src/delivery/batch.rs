//! What the ledger hands out. `P` is a chunk's encoded rows, which the ledger never looks into.

use crate::record::{BatchName, DeadLetter, Partition, TableName};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChunkId {
    pub partition: Partition,
    pub(super) place: Place,
}

/// Orders the chunks of a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub serial: u64,
    /// How often the chunk with that serial had been split when this became its rest.
    pub splits: u32,
}

/// A partition's first chunk that is not wholly stored. While it stays the same, the partition makes no progress.
#[derive(Debug)]
pub struct OldestChunk {
    /// The offset after its last record.
    pub end: i64,
    pub is_with_workers: bool,
    /// Where its rows go. Empty while it is with the workers, and for a batch that is being recovered.
    pub tables: Vec<TableName>,
}

/// Identifies a batch or a transaction within this process.
pub type BatchId = u64;

#[derive(Debug)]
pub enum Payload<P> {
    Rows(P),
    Dead(Vec<DeadLetter>),
}

/// At-least-once delivery: the rows for one table, or dead letters.
#[derive(Debug)]
pub struct Batch<P> {
    pub id: BatchId,
    pub payload: Vec<Payload<P>>,
}

/// Exactly-once delivery: one batch over all tables.
#[derive(Debug)]
pub struct Transaction<P> {
    pub id: BatchId,
    /// Its name in the outbox and in the commits.
    pub name: BatchName,
    pub partitions: Vec<Partition>,
    /// None for a batch that was committed before these partitions were ours, and has to be read from the outbox.
    pub payload: Option<Vec<Payload<P>>>,
}
