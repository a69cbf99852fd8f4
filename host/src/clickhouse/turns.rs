//! Bounds the requests that are on their way, and so the connections, however many tables there are.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Of each kind. Reads have their own, so that slow inserts do not hold up the workers' questions about tables.
const AT_ONCE: usize = 32;

pub struct Turns {
    reads: Semaphore,
    writes: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            reads: Semaphore::new(AT_ONCE),
            writes: Semaphore::new(AT_ONCE),
        }
    }
}

impl Turns {
    /// Waits, in the order of arrival. The turn lasts until the result is dropped.
    pub async fn take(&self, is_read: bool) -> SemaphorePermit<'_> {
        let turns = if is_read { &self.reads } else { &self.writes };
        turns.acquire().await.expect("it is never closed")
    }
}
