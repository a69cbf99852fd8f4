//! Reads and sets a consumer group's committed offsets, without joining the group.

use super::connection::{TIMEOUT, brokers, client};
use crate::wait_for;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use std::cell::RefCell;

/// What a group has committed for one partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub metadata: String,
}

struct GroupClient {
    brokers: String,
    group: String,
    consumer: BaseConsumer,
}

/// Calls `request` with a client of this group. Tests ask for offsets in a loop, and a client is slow to connect and to
/// close, so each thread keeps its last one.
fn with_client<T>(group: &str, request: impl FnOnce(&BaseConsumer) -> T) -> T {
    thread_local! {
        static LAST: RefCell<Option<GroupClient>> = const { RefCell::new(None) };
    }
    let brokers = brokers();
    LAST.with_borrow_mut(|last| {
        last.take_if(|last| last.brokers != brokers || last.group != group);
        let last = last.get_or_insert_with(|| GroupClient {
            brokers,
            group: group.to_owned(),
            consumer: client().set("group.id", group).create().unwrap(),
        });
        request(&last.consumer)
    })
}

/// One for each partition. Where nothing is committed, the offset is 0.
pub fn committed(group: &str, topic: &str, partitions: i32) -> Vec<Commit> {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions - 1);
    let list = with_client(group, |client| client.committed_offsets(list, TIMEOUT)).unwrap();
    let mut commits = Vec::new();
    for element in list.elements() {
        element.error().unwrap();
        let offset = match element.offset() {
            Offset::Offset(offset) => offset,
            _ => 0,
        };
        commits.push(Commit {
            topic: topic.to_owned(),
            partition: element.partition(),
            offset,
            metadata: element.metadata().to_owned(),
        });
    }
    commits
}

/// Blocks until the group has no members, since Kafka refuses an outsider's commit before that.
pub fn commit_for(group: &str, commits: &[Commit]) {
    let mut list = TopicPartitionList::new();
    for commit in commits {
        let mut element = list.add_partition(&commit.topic, commit.partition);
        element.set_offset(Offset::Offset(commit.offset)).unwrap();
        element.set_metadata(&commit.metadata);
    }
    wait_for("the group to be empty", || {
        with_client(group, |client| client.commit(&list, CommitMode::Sync)).is_ok()
    });
}

/// Moves a stopped group in the first partition, as `kafka-consumer-groups --reset-offsets` does.
pub fn reset_offset(group: &str, topic: &str, offset: i64, metadata: &str) {
    let commit = Commit {
        topic: topic.to_owned(),
        partition: 0,
        offset,
        metadata: metadata.to_owned(),
    };
    commit_for(group, &[commit]);
}
