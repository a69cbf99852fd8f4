//! Finds the topics that the config names, now and as they appear.
//!
//! Patterns are matched here, not by librdkafka, whose dialect has no `\d` or `\w` and would differ from the routes'.

use super::TIMEOUT;
use super::client::Consumer;
use crossbeam_channel::{RecvTimeoutError, Sender};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::record::Partition;

const LOOK_EVERY: Duration = Duration::from_secs(5);
const INTERNAL: [&str; 3] = [
    "__consumer_offsets",
    "__transaction_state",
    "__share_group_state",
];

pub fn partitions(
    consumer: &Consumer,
    wanted: &[TopicMatch],
    timeout: Duration,
) -> KafkaResult<Vec<Partition>> {
    let metadata = consumer.fetch_metadata(None, timeout)?;
    super::topic_ids::probe(consumer, &metadata);
    let is_wanted =
        |name: &str| !INTERNAL.contains(&name) && wanted.iter().any(|it| it.matches(name));
    let topics = metadata
        .topics()
        .iter()
        .filter(|topic| is_wanted(topic.name()));
    let mut found: Vec<_> = topics
        .flat_map(|topic| {
            topic
                .partitions()
                .iter()
                .map(|it| Partition::new(topic.name(), it.id()))
        })
        .collect();
    found.sort();
    Ok(found)
}

pub fn names(partitions: &[Partition]) -> BTreeSet<Arc<str>> {
    partitions
        .iter()
        .map(|partition| partition.topic.clone())
        .collect()
}

pub fn subscribe(consumer: &Consumer, topics: &BTreeSet<Arc<str>>) -> KafkaResult<()> {
    if topics.is_empty() {
        Ok(())
    } else {
        consumer.subscribe(&topics.iter().map(|topic| &**topic).collect::<Vec<_>>())
    }
}

/// Subscribes to wanted topics as they are created, until the sender that it gives is dropped.
pub fn follow(
    consumer: Arc<Consumer>,
    wanted: Vec<TopicMatch>,
    mut known: BTreeSet<Arc<str>>,
) -> std::io::Result<Sender<()>> {
    let (following, stopped) = crossbeam_channel::bounded(0);
    std::thread::Builder::new().name("topics".into()).spawn(move || {
        let is_found = |known: &BTreeSet<Arc<str>>, it: &TopicMatch| matches!(it, TopicMatch::Name(name) if known.contains(&**name));
        while !wanted.iter().all(|it| is_found(&known, it)) && stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
            let Ok(found) = partitions(&consumer, &wanted, TIMEOUT) else { continue };
            let all: BTreeSet<_> = known.union(&names(&found)).cloned().collect();
            if all != known && subscribe(&consumer, &all).is_ok() {
                all.difference(&known).for_each(|topic| tracing::info!("found the topic {topic}"));
                known = all;
            }
        }
    })?;
    Ok(following)
}
