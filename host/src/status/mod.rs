//! What a run says of itself. The pipeline writes it, and the status page and the metrics read it.

mod causes;
mod chain;
pub mod http;
pub mod notices;
mod topic;

pub use causes::Causes;
pub use chain::{Chain, SwapOutcome};
pub use topic::{SAMPLE_EVERY, SAMPLES, Topic};

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use wasmhouse_core::delivery::Counts;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{DeadLetter, Partition, TableName};

/// The thread that drives a run never waits this long for anything, so after it the process is stuck.
const SILENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Default)]
pub struct Status(Arc<Mutex<Board>>);

impl Status {
    pub fn board(&self) -> MutexGuard<'_, Board> {
        // A reader's panic must not end the run.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the thread that drives the run knows.
#[derive(Debug, Default)]
pub struct Progress {
    pub partitions: usize,
    pub in_flight_bytes: usize,
    pub fields_without_column: u64,
    pub dates_replaced: u64,
    pub paused: BTreeMap<Arc<str>, Problem>,
    pub is_stopping: bool,
}

#[derive(Debug)]
pub struct Board {
    pub started: jiff::Timestamp,
    /// None until the run has begun.
    heard: Option<Instant>,
    pub progress: Progress,
    pub topics: BTreeMap<Arc<str>, Topic>,
    pub rows: BTreeMap<TableName, u64>,
    pub insert_seconds: Histogram,
    pub chain: Chain,
    pub causes: Causes,
    /// Why each does not answer. A run from a file has no Kafka.
    pub kafka: Option<Result<(), Problem>>,
    pub clickhouse: Result<(), Problem>,
}

impl Default for Board {
    fn default() -> Self {
        let (progress, topics, rows, chain, causes) = Default::default();
        let (started, insert_seconds) = (
            jiff::Timestamp::now(),
            Histogram::new(exponential_buckets(0.005, 2.0, 14)),
        );
        Self {
            started,
            heard: None,
            progress,
            topics,
            rows,
            insert_seconds,
            chain,
            causes,
            kafka: None,
            clickhouse: Ok(()),
        }
    }
}

impl Board {
    pub fn report<'a>(
        &mut self,
        progress: Progress,
        counts: impl IntoIterator<Item = (&'a Arc<str>, &'a Counts)>,
    ) {
        for (topic, counts) in counts {
            self.topic(topic).counts = *counts;
        }
        progress
            .paused
            .keys()
            .for_each(|topic| _ = self.topic(topic));
        (self.progress, self.heard) = (progress, Some(Instant::now()));
    }

    fn topic(&mut self, name: &Arc<str>) -> &mut Topic {
        self.topics.entry(name.clone()).or_default()
    }

    /// Takes Kafka's answer. Without one the lag is not known, and an old figure would reassure.
    pub fn measured(&mut self, lags: Result<Vec<(Partition, u64)>, Problem>) {
        self.topics
            .values_mut()
            .for_each(|topic| topic.lags.clear());
        for (partition, lag) in lags.iter().flatten() {
            self.topic(&partition.topic)
                .lags
                .insert(partition.index, *lag);
        }
        self.kafka = Some(lags.map(drop));
    }

    pub fn inserted(&mut self, table: &TableName, rows: usize, took: Duration) {
        *self.rows.entry(table.clone()).or_default() += rows as u64;
        self.insert_seconds.observe(took.as_secs_f64());
    }

    pub fn dead_letter(&mut self, letter: &DeadLetter) {
        let topic = &letter.chunk.partition.topic;
        *self
            .topic(topic)
            .dead_letters
            .entry(letter.cause.stage.name())
            .or_default() += 1;
        self.causes
            .add(topic, &letter.cause, letter.chunk.position(letter.index));
    }

    /// Why only a restart can help, if that is so.
    pub fn stuck(&self) -> Vec<String> {
        let silence = self
            .heard
            .map(|heard| heard.elapsed())
            .filter(|silence| *silence > SILENCE);
        silence
            .map(|it| format!("the pipeline has not moved for {} seconds", it.as_secs()))
            .into_iter()
            .collect()
    }

    /// Why no record can be stored now.
    pub fn unready(&self) -> Vec<String> {
        let phases = [
            (self.heard.is_none(), "it is starting"),
            (self.progress.is_stopping, "it is stopping"),
        ];
        let phases = phases
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, phase)| phase.to_owned());
        phases
            .chain(self.outages().map(|(_, problem)| problem.text.clone()))
            .chain(self.stuck())
            .collect()
    }

    /// Why some record cannot be stored now.
    pub fn unhealthy(&self) -> Vec<String> {
        let paused = self
            .progress
            .paused
            .iter()
            .map(|(topic, it)| format!("the topic {topic} is paused: {}", it.text));
        self.unready().into_iter().chain(paused).collect()
    }

    pub fn outages(&self) -> impl Iterator<Item = (&'static str, &Problem)> {
        let servers = [
            ("Kafka", self.kafka.as_ref()),
            ("ClickHouse", Some(&self.clickhouse)),
        ];
        servers
            .into_iter()
            .filter_map(|(name, state)| Some((name, state?.as_ref().err()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_pipeline_is_stuck_and_one_that_has_not_begun_is_only_unready() {
        let mut board = Board::default();
        assert_eq!(
            (board.stuck().len(), board.unready()),
            (0, vec!["it is starting".to_owned()])
        );
        board.report(Progress::default(), []);
        assert!(board.unhealthy().is_empty());
        board.heard = Instant::now().checked_sub(SILENCE * 2);
        assert_eq!(
            board.stuck(),
            ["the pipeline has not moved for 240 seconds"]
        );
        assert_eq!(board.unhealthy(), board.stuck());
    }
}
