//! The limits that the ledger keeps to.

use std::time::Duration;

/// How long a slow table may hold up all reading. After that, only its own topics wait for it.
pub(super) const SLOW_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// Whether rows go through the outbox in transactions, and not straight to their tables.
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

/// How much a batch holds, or would hold.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Size {
    pub rows: usize,
    pub bytes: usize,
}

impl Size {
    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
    }

    pub fn is_full(self, policy: &Policy) -> bool {
        self.rows >= policy.max_rows || self.bytes >= policy.max_bytes
    }

    /// A batch never exceeds `max_rows`, unless one chunk does. It may exceed `max_bytes` by its last chunk.
    pub fn has_room_for(self, next: Self, policy: &Policy) -> bool {
        self.rows + next.rows <= policy.max_rows && self.bytes < policy.max_bytes
    }
}
