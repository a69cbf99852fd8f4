//! Measures how far the group's committed offsets are behind the ends of its topics.
//!
//! It has a client of its own, outside the group, so it also sees partitions that are paused or that nobody reads.

use super::client::Consumer;
use super::{TIMEOUT, client, offsets, topics};
use anyhow::Result;
use rdkafka::error::KafkaResult;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::config;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Partition;

/// A large cluster's list of topics is costly to ask for.
const LIST_EVERY: Duration = Duration::from_secs(15);

pub struct Lag {
    consumer: Arc<Consumer>,
    brokers: String,
    wanted: Vec<TopicMatch>,
    listed: Option<(Instant, Vec<Partition>)>,
}

impl Lag {
    pub fn new(config: &config::Kafka) -> Result<Self> {
        let (brokers, wanted) = (config.brokers.clone(), config.topics.clone());
        Ok(Self {
            consumer: client::connect(config, None)?,
            brokers,
            wanted,
            listed: None,
        })
    }

    /// The offsets that each partition has beyond the group's. It waits for Kafka.
    pub fn measure(&mut self) -> Result<Vec<(Partition, u64)>, Problem> {
        // Its errors would pile up unread; the consumer in the group logs the same ones.
        while self.consumer.poll(Duration::ZERO).is_some() {}
        // A topic may have been deleted since they were listed.
        let was_listed = self.listed.is_some();
        self.ask().or_else(|error| if was_listed { self.ask() } else { Err(error) }).map_err(|error| {
            let help = "check the brokers and the network; reading goes on by itself when they are back";
            Problem::new(format!("Kafka at {} does not answer: {error}", self.brokers), help)
        })
    }

    fn ask(&mut self) -> KafkaResult<Vec<(Partition, u64)>> {
        let (listed, partitions) = match self.listed.take() {
            Some((listed, partitions))
                if listed.elapsed() < LIST_EVERY && !partitions.is_empty() =>
            {
                (listed, partitions)
            }
            _ => (
                Instant::now(),
                topics::partitions(&self.consumer, &self.wanted, TIMEOUT / 2)?,
            ),
        };
        let [starts, ends] = offsets::edges(&self.consumer, &partitions)?;
        let committed = offsets::committed(&self.consumer, &partitions)?;
        let lag = |(partition, end): (Partition, i64)| {
            // An offset beyond the end is from before its topic was created again.
            let next = committed
                .get(&partition)
                .map(|it| it.commit.cursor.offset)
                .filter(|offset| *offset <= end);
            let next = next.max(starts.get(&partition).copied()).unwrap_or(0);
            (partition, (end - next).max(0) as u64)
        };
        self.listed = Some((listed, partitions));
        Ok(ends.into_iter().map(lag).collect())
    }
}
