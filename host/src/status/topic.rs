//! One topic's counts and lag, and their recent history for the status page's charts.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};
use wasmhouse_core::delivery::Counts;

pub const SAMPLE_EVERY: Duration = Duration::from_secs(2);
/// How many samples are kept: five minutes' worth.
pub const SAMPLES: usize = 150;

#[derive(Debug, Default)]
pub struct Topic {
    pub counts: Counts,
    /// The number of dead letters from each stage.
    pub dead_letters: BTreeMap<&'static str, u64>,
    /// The consumer lag of each partition. Empty while it is not known.
    pub lags: BTreeMap<i32, u64>,
    /// The oldest sample is first.
    pub history: VecDeque<Sample>,
    last_sampled: Option<Instant>,
    records_at_last_sample: u64,
}

#[derive(Debug)]
pub struct Sample {
    pub records_per_second: f64,
    pub lag: Option<u64>,
}

impl Topic {
    /// The lag of all partitions together, if it is known.
    pub fn lag(&self) -> Option<u64> {
        if self.lags.is_empty() {
            return None;
        }
        Some(self.lags.values().sum())
    }

    /// Adds a sample to the history. Call it every [`SAMPLE_EVERY`].
    pub fn sample(&mut self, now: Instant) {
        let elapsed = self.last_sampled.map_or(SAMPLE_EVERY, |then| now - then);
        let records = self.counts.records - self.records_at_last_sample;
        self.last_sampled = Some(now);
        self.records_at_last_sample = self.counts.records;

        if self.history.len() == SAMPLES {
            self.history.pop_front();
        }
        self.history.push_back(Sample {
            records_per_second: records as f64 / elapsed.as_secs_f64(),
            lag: self.lag(),
        });
    }
}
