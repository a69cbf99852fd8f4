//! Measures what a plugin costs, for the metrics, the status page and the log.

use rustix::time::{ClockId, clock_gettime};
use std::sync::Mutex;
use std::time::Duration;
use wasmhouse_core::text::counted;

/// The records given to a plugin, and the time that they took, summed over all threads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    pub records: u64,
    /// Wall time spent getting the plugin's answers.
    pub wall_time: Duration,
    /// CPU time spent getting its answers and applying them to the rows.
    pub cpu_time: Duration,
}

impl Cost {
    pub fn add(&mut self, other: Self) {
        self.records += other.records;
        self.wall_time += other.wall_time;
        self.cpu_time += other.cpu_time;
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            records: self.records - earlier.records,
            wall_time: self.wall_time - earlier.wall_time,
            cpu_time: self.cpu_time - earlier.cpu_time,
        }
    }
}

/// The totals of one build of a plugin. Every worker thread adds to them.
#[derive(Debug, Default)]
pub struct Meter(Mutex<Totals>);

#[derive(Debug, Default)]
struct Totals {
    cost: Cost,
    /// What `cost` was at the last call of [`Meter::take_increase`].
    taken: Cost,
    /// The bytes of memory of the largest instance.
    peak_memory: usize,
    restarts: u64,
}

impl Meter {
    pub fn add(&self, cost: Cost) {
        self.0.lock().unwrap().cost.add(cost);
    }

    /// How much the cost has grown since the last call. So a meter can have only one such reader.
    pub fn take_increase(&self) -> Cost {
        let mut totals = self.0.lock().unwrap();
        let increase = totals.cost.since(totals.taken);
        totals.taken = totals.cost;
        increase
    }

    pub(crate) fn record_memory(&self, bytes: usize) {
        let mut totals = self.0.lock().unwrap();
        totals.peak_memory = totals.peak_memory.max(bytes);
    }

    pub(crate) fn record_restart(&self) {
        self.0.lock().unwrap().restarts += 1;
    }

    /// The totals in words, for the log. None if the plugin has had no record.
    pub(crate) fn summary(&self) -> Option<String> {
        let totals = self.0.lock().unwrap();
        let records = totals.cost.records;
        if records == 0 {
            return None;
        }
        let micros_each = totals.cost.cpu_time.as_nanos() as f64 / 1000.0 / records as f64;
        let mebibytes = totals.peak_memory as f64 / f64::from(1 << 20);
        Some(format!(
            "{}, {micros_each:.2} µs of CPU each, {mebibytes:.1} MiB of memory, {}",
            counted(records, "record"),
            counted(totals.restarts, "restart"),
        ))
    }
}

/// The CPU time that the calling thread has used since it started.
pub fn thread_cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(records: u64, micros: u64) -> Cost {
        Cost {
            records,
            wall_time: Duration::from_micros(2 * micros),
            cpu_time: Duration::from_micros(micros),
        }
    }

    #[test]
    fn the_metrics_get_each_cost_once_and_the_log_gets_the_total() {
        let meter = Meter::default();
        assert_eq!(meter.summary(), None);

        meter.add(cost(3, 6));
        assert_eq!(meter.take_increase(), cost(3, 6));
        assert_eq!(meter.take_increase(), Cost::default());
        meter.add(cost(1, 4));
        assert_eq!(meter.take_increase(), cost(1, 4));

        meter.record_memory(3 << 19);
        meter.record_memory(1 << 20);
        meter.record_restart();
        insta::assert_snapshot!(
            meter.summary().unwrap(),
            @"4 records, 2.50 µs of CPU each, 1.5 MiB of memory, 1 restart"
        );
    }
}
