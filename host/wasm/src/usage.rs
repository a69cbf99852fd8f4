//! What a plugin has cost so far.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wasmhouse_core::text::counted;

#[derive(Default)]
pub struct Spent {
    records: AtomicU64,
    nanoseconds: AtomicU64,
    /// Of the largest instance.
    memory: AtomicU64,
    restarts: AtomicU64,
}

impl Spent {
    /// Charges the CPU time that this thread spends on `work`.
    pub fn charge<T>(&self, records: usize, work: impl FnOnce() -> T) -> T {
        let started = thread_nanoseconds();
        let result = work();
        self.nanoseconds
            .fetch_add(thread_nanoseconds() - started, Relaxed);
        self.records.fetch_add(records as u64, Relaxed);
        result
    }

    pub fn saw_memory(&self, bytes: usize) {
        self.memory.fetch_max(bytes as u64, Relaxed);
    }

    pub fn saw_restart(&self) {
        self.restarts.fetch_add(1, Relaxed);
    }

    pub fn is_idle(&self) -> bool {
        self.records.load(Relaxed) == 0
    }
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let records = self.records.load(Relaxed);
        write!(
            f,
            "{}, {:.2} µs of CPU each, {:.1} MiB of memory, {}",
            counted(records, "record"),
            self.nanoseconds.load(Relaxed) as f64 / 1000.0 / records as f64,
            self.memory.load(Relaxed) as f64 / f64::from(1 << 20),
            counted(self.restarts.load(Relaxed), "restart"),
        )
    }
}

fn thread_nanoseconds() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a local that outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
