//! Answers questions about a group's past: which batch its commits name, and what a record held.

use super::consumer::{Consumer, TIMEOUT};
use super::events::{ConsumerEvent, Queue};
use super::resume::ResumePoints;
use super::{client, offsets};
use crate::source::traits::SourceHistory;
use anyhow::{Context, Result, bail};
use rdkafka::consumer::Consumer as _;
use rdkafka::{Offset, TopicPartitionList};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use wasmhouse_core::config;
use wasmhouse_core::formats::offset_metadata::Origin;
use wasmhouse_core::record::{BatchName, Chunk, Cursor, Partition};

pub struct KafkaHistory {
    config: config::Kafka,
    /// Weak, so that a task which outlives the run does not keep the consumer alive.
    member: Weak<Consumer>,
    /// The cluster's id and the group.
    owner: String,
}

impl KafkaHistory {
    /// Blocks while it asks for the cluster's id.
    pub fn new(config: &config::Kafka, member: &Arc<Consumer>) -> Self {
        let cluster = member
            .client()
            .fetch_cluster_id(TIMEOUT)
            .unwrap_or_else(|| config.brokers.clone());
        Self {
            config: config.clone(),
            member: Arc::downgrade(member),
            owner: format!("{cluster}/{}", config.group),
        }
    }

    fn member(&self) -> Result<Arc<Consumer>> {
        self.member.upgrade().context("the run has ended")
    }
}

impl SourceHistory for KafkaHistory {
    fn owner(&self) -> &str {
        &self.owner
    }

    fn names(&self, batch: BatchName, partitions: &[Partition]) -> Result<bool> {
        let mut is_named = false;
        for (partition, stored) in offsets::committed(&*self.member()?, partitions)? {
            // Metadata that cannot be read may name it.
            stored.readable_metadata(&partition)?;
            is_named |= stored.commit.batch == Some(batch);
        }
        Ok(is_named)
    }

    fn is_mirrored(&self, partitions: &[Partition]) -> Result<bool> {
        let starts = ResumePoints::fetch(&*self.member()?, partitions)?;
        let mut origins = starts.points.values().map(|point| point.origin);
        Ok(origins.any(|origin| origin == Origin::OtherCluster))
    }

    fn read(&self, partition: &Partition, at: Cursor) -> Result<Arc<Chunk>> {
        let starts = ResumePoints::fetch(&*self.member()?, std::slice::from_ref(partition))?;
        if let Some(point) = starts.points.get(partition)
            && point.origin != Origin::ThisTopic
        {
            bail!(
                "{partition}@{} was in another topic of that name",
                at.offset
            );
        }
        // This uses a consumer of its own, which must not claim the member's static identity.
        let mut config = self.config.clone();
        config.properties.remove("group.instance.id");
        let consumer = client::connect(&config, None)?;
        let queue = Queue::of(consumer.clone()).context("the consumer has no group")?;
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(&partition.topic, partition.index, Offset::Offset(at.offset))?;
        consumer.assign(&start)?;
        let deadline = Instant::now() + TIMEOUT;
        while Instant::now() < deadline {
            let Some(mut event) = queue.next_within(Duration::from_millis(100)) else {
                continue;
            };
            match event.read() {
                ConsumerEvent::Record { record, .. } if record.offset == at.offset => {
                    let mut chunk = Chunk::new(partition.clone(), 0);
                    chunk.push(&record, at.high_mark_ms, [None, None]);
                    return Ok(chunk.seal());
                }
                ConsumerEvent::Record { .. } | ConsumerEvent::End(..) => {
                    bail!("Kafka no longer has {partition}@{}", at.offset)
                }
                _ => {}
            }
        }
        bail!("Kafka did not send {partition}@{}", at.offset)
    }
}
