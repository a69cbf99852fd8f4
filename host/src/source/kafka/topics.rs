//! Finds the topics that the config names, now and as they appear.
//!
//! Patterns are matched here, not by librdkafka, whose dialect has no `\d` or `\w` and so differs from that of routes.

use super::consumer::{Consumer, TIMEOUT};
use super::topic_ids;
use crossbeam_channel::{RecvTimeoutError, Sender};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::record::Partition;

const LIST_EVERY: Duration = Duration::from_secs(5);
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

/// A thread that subscribes to wanted topics as they are created, until this is dropped.
pub struct TopicWatcher {
    _stop_on_drop: Sender<()>,
}

impl TopicWatcher {
    pub fn start(
        consumer: Arc<Consumer>,
        wanted: Vec<TopicMatch>,
        mut subscribed: BTreeSet<Arc<str>>,
    ) -> std::io::Result<Self> {
        let (sender, stopped) = crossbeam_channel::bounded(0);
        let watch = move || {
            while may_grow(&wanted, &subscribed) {
                if stopped.recv_timeout(LIST_EVERY) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                // If Kafka does not answer, the next round tries again.
                let _ = subscribe_to_new(&consumer, &wanted, &mut subscribed);
            }
        };
        std::thread::Builder::new()
            .name("topics".into())
            .spawn(watch)?;
        Ok(Self {
            _stop_on_drop: sender,
        })
    }
}

/// Whether a topic that is created later could be wanted.
fn may_grow(wanted: &[TopicMatch], subscribed: &BTreeSet<Arc<str>>) -> bool {
    wanted.iter().any(|wanted| match wanted {
        TopicMatch::Name(name) => !subscribed.contains(&**name),
        TopicMatch::Pattern(_) => true,
    })
}

fn subscribe_to_new(
    consumer: &Consumer,
    wanted: &[TopicMatch],
    subscribed: &mut BTreeSet<Arc<str>>,
) -> KafkaResult<()> {
    let found = names(&partitions(consumer, wanted, TIMEOUT)?);
    if found.is_subset(subscribed) {
        return Ok(());
    }
    let all = subscribed.union(&found).cloned().collect();
    subscribe(consumer, &all)?;
    for topic in found.difference(subscribed) {
        tracing::info!("found the topic {topic}");
    }
    *subscribed = all;
    Ok(())
}
