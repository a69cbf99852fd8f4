//! Decides what may be inserted and committed, and when to stop reading. It does no I/O, so tests can feed it any
//! order of events.

mod ledger;
mod queue;
#[cfg(test)]
mod tests;
mod transactions;

pub use ledger::{ChunkId, Ledger};
pub use queue::{Batch, BatchId, Payload};
pub use transactions::Transaction;

use crate::problem::Problem;
use crate::record::{Cursor, DeadLetter, TableName};
use std::time::Duration;

/// How long a slow table may hold up all reading, before only its own topics wait for it.
const SLOW_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// Whether rows go through the outbox in rounds, and not straight to their tables in lanes.
    pub exactly_once: bool,
    pub max_rows: usize,
    pub max_bytes: usize,
    pub max_wait: Duration,
    /// The bytes that may be in flight.
    pub budget: usize,
    /// The chunks that may be with the workers, or waiting for one.
    pub max_working: usize,
    pub dead_letters_in_a_row: usize,
    /// How long a halted topic rests before it is tried again. None in a run that has an end.
    pub retry_after: Option<Duration>,
}

/// A chunk's rows for one table.
#[derive(Debug)]
pub struct TableRows<P> {
    pub table: TableName,
    pub rows: usize,
    pub bytes: usize,
    pub payload: P,
}

/// A record that cannot go on until a person acts. Nothing from it onward has been done.
#[derive(Debug, Clone)]
pub struct Halt {
    pub at: Cursor,
    pub problem: Problem,
}

/// What became of a chunk.
#[derive(Debug)]
pub struct Finished<P> {
    pub table_rows: Vec<TableRows<P>>,
    pub dead: Vec<DeadLetter>,
    /// How many records became rows, and the index of the last of them.
    pub stored: usize,
    pub last_stored: Option<u32>,
    pub dropped: usize,
    pub halt: Option<Halt>,
}

/// Every record counts once, in `stored`, `dropped` or `dead`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    pub stored: u64,
    pub dropped: u64,
    pub dead: u64,
    pub rows: u64,
}

impl Totals {
    /// ClickHouse has taken `rows`, and `refused` records that were counted as stored.
    pub fn count(&mut self, rows: usize, refused: usize) {
        self.rows += rows as u64;
        self.dead += refused as u64;
        self.stored = self.stored.saturating_sub(refused as u64);
    }

    pub fn records(&self) -> u64 {
        self.stored + self.dropped + self.dead
    }
}

/// One topic's records.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    /// Those that have been through the chain, whatever became of them.
    pub records: u64,
    pub dropped: u64,
}
