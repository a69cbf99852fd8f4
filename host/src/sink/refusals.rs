//! Counts the records that each table refuses in a row, until an operator says that something has changed.

use std::sync::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use wasmhouse_core::delivery::Streaks;
use wasmhouse_core::record::TableName;

pub struct Refusals {
    streaks: Mutex<Streaks<TableName>>,
    resets: Notify,
}

impl Refusals {
    pub fn new(limit: usize) -> Self {
        Self {
            streaks: Mutex::new(Streaks::new(limit)),
            resets: Notify::new(),
        }
    }

    pub fn limit(&self) -> usize {
        self.streaks.lock().unwrap().limit()
    }

    /// Counts a refused record. False when that is one too many in a row.
    pub fn admit(&self, table: &TableName) -> bool {
        self.streaks.lock().unwrap().admit(table, 1) == 1
    }

    pub fn accepted(&self, table: &TableName) {
        self.streaks.lock().unwrap().restart(table, 0);
    }

    /// After a hot reload or SIGHUP.
    pub fn reset(&self) {
        self.streaks.lock().unwrap().clear();
        self.resets.notify_waiters();
    }

    /// Ends at the first reset after this call, even one that comes before it is awaited.
    pub fn next_reset(&self) -> Notified<'_> {
        self.resets.notified()
    }
}
