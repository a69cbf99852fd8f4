//! The board: every figure that the status page, the metrics and the probes show.

use super::causes::Causes;
use super::chain::Chain;
use super::topic::Topic;
use jiff::Timestamp;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use wasmhouse_core::delivery::Counts;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{DeadLetter, Partition, TableName};

/// A handle to a run's board. Its clones share the board.
#[derive(Debug, Clone, Default)]
pub struct Status(Arc<Mutex<Board>>);

impl Status {
    /// Locks the board. The driver takes this lock too, so hold it only briefly.
    pub fn board(&self) -> MutexGuard<'_, Board> {
        // A panic while serving a page must not end the run.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The figures that the driver reports at intervals.
#[derive(Debug, Default)]
pub struct Progress {
    /// How many partitions are assigned to this process.
    pub partitions: usize,
    pub in_flight_bytes: usize,
    pub fields_without_column: u64,
    pub dates_replaced: u64,
    /// The paused topics, each with the reason.
    pub paused: BTreeMap<Arc<str>, Problem>,
    pub is_stopping: bool,
}

#[derive(Debug)]
pub struct Board {
    pub started: Timestamp,
    /// When the driver last reported its progress. None until the run has begun.
    pub(super) last_report: Option<Instant>,
    pub progress: Progress,
    pub topics: BTreeMap<Arc<str>, Topic>,
    /// How many rows ClickHouse has acknowledged for each table.
    pub rows: BTreeMap<TableName, u64>,
    pub insert_seconds: Histogram,
    pub chain: Chain,
    pub causes: Causes,
    /// The result of the latest request for the lag. None before the first, and for a file.
    pub kafka: Option<Result<(), Problem>>,
    /// An error if ClickHouse did not answer its latest request.
    pub clickhouse: Result<(), Problem>,
}

impl Default for Board {
    fn default() -> Self {
        Self {
            started: Timestamp::now(),
            last_report: None,
            progress: Progress::default(),
            topics: BTreeMap::new(),
            rows: BTreeMap::new(),
            // From 5 ms to 41 s.
            insert_seconds: Histogram::new(exponential_buckets(0.005, 2.0, 14)),
            chain: Chain::default(),
            causes: Causes::default(),
            kafka: None,
            clickhouse: Ok(()),
        }
    }
}

impl Board {
    /// Takes the driver's progress and each topic's counts. If these calls stop, `/livez` fails.
    pub fn report<'a>(
        &mut self,
        progress: Progress,
        counts: impl IntoIterator<Item = (&'a Arc<str>, &'a Counts)>,
    ) {
        for (topic, counts) in counts {
            self.topic(topic).counts = *counts;
        }
        // A topic that paused before its first record has no counts, and must still be listed.
        for topic in progress.paused.keys() {
            self.topics.entry(topic.clone()).or_default();
        }
        self.progress = progress;
        self.last_report = Some(Instant::now());
    }

    /// Takes each partition's consumer lag, or the reason why Kafka did not give it.
    pub fn measured(&mut self, lags: Result<Vec<(Partition, u64)>, Problem>) {
        // If Kafka is down, an old lag would look as if all were well.
        for topic in self.topics.values_mut() {
            topic.lags.clear();
        }
        match lags {
            Ok(lags) => {
                for (partition, lag) in lags {
                    self.topic(&partition.topic)
                        .lags
                        .insert(partition.index, lag);
                }
                self.kafka = Some(Ok(()));
            }
            Err(problem) => self.kafka = Some(Err(problem)),
        }
    }

    /// Counts an insert that ClickHouse has acknowledged.
    pub fn inserted(&mut self, table: &TableName, rows: usize, took: Duration) {
        *self.rows.entry(table.clone()).or_default() += rows as u64;
        self.insert_seconds.observe(took.as_secs_f64());
    }

    /// Counts a dead letter, by its stage and by its cause.
    pub fn dead_letter(&mut self, letter: &DeadLetter) {
        let topic = &letter.chunk.partition.topic;
        let stage = letter.cause.stage.name();
        *self.topic(topic).dead_letters.entry(stage).or_default() += 1;
        let position = letter.chunk.position(letter.index);
        self.causes.add(topic, &letter.cause, position);
    }

    fn topic(&mut self, name: &Arc<str>) -> &mut Topic {
        self.topics.entry(name.clone()).or_default()
    }
}
