//! Finds the topics that the config names.
//!
//! Patterns are matched here, not by librdkafka, whose dialect has no `\d` or `\w` and so differs from that of routes.

use super::consumer::Consumer;
use super::topic_ids;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::record::Partition;

/// Kafka's own topics, which are never read.
const INTERNAL: [&str; 3] = [
    "__consumer_offsets",
    "__transaction_state",
    "__share_group_state",
];

/// The partitions of the wanted topics, sorted. It blocks while it lists all topics.
pub fn partitions(
    consumer: &Consumer,
    wanted: &[TopicMatch],
    timeout: Duration,
) -> KafkaResult<Vec<Partition>> {
    Ok(leaders(consumer, wanted, timeout)?.into_keys().collect())
}

/// Like [`partitions`], with the ID of each one's leader. That is -1 if it has none.
pub fn leaders(
    consumer: &Consumer,
    wanted: &[TopicMatch],
    timeout: Duration,
) -> KafkaResult<BTreeMap<Partition, i32>> {
    let metadata = consumer.fetch_metadata(None, timeout)?;
    topic_ids::detect_controller(consumer, &metadata);
    let mut found = BTreeMap::new();
    for topic in metadata.topics() {
        let name = topic.name();
        if INTERNAL.contains(&name) || !wanted.iter().any(|wanted| wanted.matches(name)) {
            continue;
        }
        for partition in topic.partitions() {
            found.insert(Partition::new(name, partition.id()), partition.leader());
        }
    }
    Ok(found)
}

pub fn names(partitions: &[Partition]) -> BTreeSet<Arc<str>> {
    partitions
        .iter()
        .map(|partition| partition.topic.clone())
        .collect()
}

/// Does nothing if there are no topics.
pub fn subscribe(consumer: &Consumer, topics: &BTreeSet<Arc<str>>) -> KafkaResult<()> {
    if topics.is_empty() {
        return Ok(());
    }
    let names: Vec<&str> = topics.iter().map(|topic| &**topic).collect();
    consumer.subscribe(&names)
}
