//! One topic's figures, now and lately.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};
use wasmhouse_core::delivery::Counts;

pub const SAMPLE_EVERY: Duration = Duration::from_secs(2);
pub const SAMPLES: usize = 150;

#[derive(Debug, Default)]
pub struct Topic {
    pub counts: Counts,
    /// By stage.
    pub dead_letters: BTreeMap<&'static str, u64>,
    /// By partition.
    pub lags: BTreeMap<i32, u64>,
    /// Records a second, and the lag. The latest is last.
    pub history: VecDeque<(f64, Option<u64>)>,
    sampled: Option<(Instant, u64)>,
}

impl Topic {
    pub fn lag(&self) -> Option<u64> {
        (!self.lags.is_empty()).then(|| self.lags.values().sum())
    }

    pub fn sample(&mut self, now: Instant) {
        let before = self.sampled.replace((now, self.counts.records));
        let (time, records) =
            before.map_or((SAMPLE_EVERY, 0), |(then, records)| (now - then, records));
        if self.history.len() == SAMPLES {
            self.history.pop_front();
        }
        self.history.push_back((
            (self.counts.records - records) as f64 / time.as_secs_f64(),
            self.lag(),
        ));
    }
}
