//! What a plugin costs.

use std::sync::Mutex;
use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    pub records: u64,
    pub time: Duration,
}

impl Cost {
    pub fn add(&mut self, other: Self) {
        (self.records, self.time) = (self.records + other.records, self.time + other.time);
    }
}

/// Gathers the cost of one build of a plugin, from every thread, until it is reported.
#[derive(Debug, Default)]
pub struct Meter(Mutex<Cost>);

impl Meter {
    pub fn take(&self) -> Cost {
        std::mem::take(&mut *self.0.lock().unwrap())
    }

    pub fn time<T>(&self, records: usize, call: impl FnOnce() -> T) -> T {
        let (started, answer) = (Instant::now(), call());
        self.0.lock().unwrap().add(Cost {
            records: records as u64,
            time: started.elapsed(),
        });
        answer
    }
}
