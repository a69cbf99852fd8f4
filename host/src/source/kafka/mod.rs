//! Reads Kafka, as a member of a consumer group or just to look.

mod assignment;
mod client;
mod commits;
mod events;
mod history;
mod lag;
mod oauth;
mod offsets;
mod read_position;
mod records;
mod source;
mod topic_ids;
mod topics;

pub use lag::Lag;
pub use source::{Kafka, Reading};

use rdkafka::TopicPartitionList;
use std::time::Duration;
use wasmhouse_core::record::Partition;

/// For a broker's answer.
const TIMEOUT: Duration = Duration::from_secs(10);

fn list<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    partitions
        .into_iter()
        .for_each(|partition| _ = list.add_partition(&partition.topic, partition.index));
    list
}
