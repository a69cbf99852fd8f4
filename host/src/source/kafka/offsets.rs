//! A group's committed offsets, and what wasmhouse keeps in their metadata.

use super::TIMEOUT;
use super::client::Consumer;
use super::topic_ids::TopicIds;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use wasmhouse_core::formats::offset_metadata::OffsetMetadata;
use wasmhouse_core::record::{Commit, Cursor, Partition};

pub struct Stored {
    pub commit: Commit,
    topic_id: Option<String>,
}

impl Stored {
    /// Whether it was committed for an earlier topic of the same name.
    pub fn is_outdated(&self, partition: &Partition, ids: &TopicIds) -> bool {
        self.topic_id
            .as_ref()
            .zip(ids.get(&partition.topic))
            .is_some_and(|(then, now)| then != now)
    }
}

pub fn commit(
    consumer: &Consumer,
    commits: &BTreeMap<Partition, Commit>,
    ids: &TopicIds,
) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    for (partition, Commit { cursor, batch }) in commits {
        let mut element = list.add_partition(&partition.topic, partition.index);
        element.set_offset(Offset::Offset(cursor.offset))?;
        let metadata = OffsetMetadata {
            high_mark_ms: cursor.high_mark_ms,
            topic_id: ids.get(&partition.topic).cloned(),
            batch: *batch,
        };
        element.set_metadata(metadata.write());
    }
    consumer.commit(&list, CommitMode::Sync)
}

/// A cluster makes its topic of offsets when the first group asks, and has no coordinator for a moment.
fn fetch(consumer: &Consumer, list: &TopicPartitionList) -> KafkaResult<TopicPartitionList> {
    let passing = [
        Code::NotCoordinator,
        Code::CoordinatorNotAvailable,
        Code::CoordinatorLoadInProgress,
    ];
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match consumer.committed_offsets(list.clone(), TIMEOUT) {
            Err(error)
                if error
                    .rdkafka_error_code()
                    .is_some_and(|it| passing.contains(&it))
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(100));
            }
            answer => return answer,
        }
    }
}

/// The commits of those of `partitions` that have one.
pub fn committed<'a>(
    consumer: &Consumer,
    partitions: impl IntoIterator<Item = &'a Partition>,
) -> KafkaResult<BTreeMap<Partition, Stored>> {
    let list = super::list(partitions);
    let mut found = BTreeMap::new();
    if list.count() == 0 {
        return Ok(found);
    }
    for element in fetch(consumer, &list)?.elements() {
        // Taken for "no commit", such an error would skip a batch. A topic that is gone really has none.
        if element.error().is_err_and(|error| {
            error.rdkafka_error_code()
                != Some(rdkafka::error::RDKafkaErrorCode::UnknownTopicOrPartition)
        }) {
            element.error()?;
        }
        if let Offset::Offset(offset) = element.offset() {
            // Another program's metadata may not be UTF-8, on which rdkafka panics.
            let ours = catch_unwind(AssertUnwindSafe(|| {
                OffsetMetadata::read(element.metadata())
            }));
            let OffsetMetadata {
                high_mark_ms,
                topic_id,
                batch,
            } = ours.ok().flatten().unwrap_or_default();
            let commit = Commit {
                cursor: Cursor {
                    offset,
                    high_mark_ms,
                },
                batch,
            };
            found.insert(
                Partition::new(element.topic(), element.partition()),
                Stored { commit, topic_id },
            );
        }
    }
    Ok(found)
}

/// Where the partitions start and end, without those that cannot say. It is two requests to each broker.
pub fn edges(
    consumer: &Consumer,
    partitions: &[Partition],
) -> KafkaResult<[BTreeMap<Partition, i64>; 2]> {
    let ask = |edge: Offset| {
        let mut list = super::list(partitions);
        if list.count() > 0 {
            list.set_all_offsets(edge)?;
            list = consumer.offsets_for_times(list, TIMEOUT / 2)?;
        }
        let found = list
            .elements()
            .into_iter()
            .filter_map(|it| match it.offset() {
                Offset::Offset(offset) => {
                    Some((Partition::new(it.topic(), it.partition()), offset))
                }
                _ => None,
            });
        KafkaResult::Ok(found.collect())
    };
    Ok([ask(Offset::Beginning)?, ask(Offset::End)?])
}
