//! Reads and writes a group's committed offsets, with what wasmhouse keeps in their metadata. All of it blocks.

use super::consumer::{Consumer, TIMEOUT, partition_list};
use super::topic_ids::{self, TopicIds};
use super::topics;
use anyhow::{Context, Result};
use backon::{BlockingRetryable, ConstantBuilder};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use wasmhouse_core::formats::offset_metadata::OffsetMetadata;
use wasmhouse_core::record::{Commit, Cursor, Partition};
use wasmhouse_core::schema::identity::filled::FilledTables;

/// A cluster creates its offsets topic when the first group asks, and has no coordinator for a moment.
const NO_COORDINATOR: [Code; 3] = [
    Code::NotCoordinator,
    Code::CoordinatorNotAvailable,
    Code::CoordinatorLoadInProgress,
];
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// A commit as Kafka has it.
pub struct Stored {
    pub commit: Commit,
    /// The id that its topic had when it was committed.
    topic_id: Option<String>,
    tables: Vec<String>,
}

/// Where the group goes on reading.
pub struct ResumePoints {
    /// For those partitions that have a commit.
    pub commits: BTreeMap<Partition, Commit>,
    /// The ids that their topics have now.
    pub topic_ids: TopicIds,
}

/// Waits for Kafka's answer, with no time limit.
pub fn commit(
    consumer: &Consumer,
    commits: &BTreeMap<Partition, Commit>,
    ids: &TopicIds,
    filled: &FilledTables,
) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    for (partition, Commit { cursor, batch }) in commits {
        let mut element = list.add_partition(&partition.topic, partition.index);
        element.set_offset(Offset::Offset(cursor.offset))?;
        let metadata = OffsetMetadata {
            high_mark_ms: cursor.high_mark_ms,
            topic_id: ids.get(&partition.topic).cloned(),
            batch: *batch,
            tables: filled.to_commit(partition),
        };
        element.set_metadata(metadata.write());
    }
    consumer.commit(&list, CommitMode::Sync)
}

/// Like [`committed`], but a topic that was deleted and created again since its commit starts from offset 0. It also
/// tells `filled` the tables that the commits name.
pub fn resume_points(
    consumer: &Consumer,
    partitions: &[Partition],
    filled: &FilledTables,
) -> Result<ResumePoints> {
    let names = topics::names(partitions);
    let topic_ids = topic_ids::fetch(consumer, &names).context("no broker answers")?;
    let mut commits = BTreeMap::new();
    for (partition, stored) in committed(consumer, partitions)? {
        let mut commit = stored.commit;
        if let (Some(then), Some(now)) = (&stored.topic_id, topic_ids.get(&partition.topic))
            && then != now
        {
            commit.cursor.offset = 0;
        }
        filled.resume(&partition, commit.cursor.offset, &stored.tables);
        commits.insert(partition, commit);
    }
    Ok(ResumePoints { commits, topic_ids })
}

/// The commits of those of `partitions` that have one.
pub fn committed<'a>(
    consumer: &Consumer,
    partitions: impl IntoIterator<Item = &'a Partition>,
) -> KafkaResult<BTreeMap<Partition, Stored>> {
    let list = partition_list(partitions);
    let mut found = BTreeMap::new();
    if list.count() == 0 {
        return Ok(found);
    }
    for element in fetch(consumer, &list)?.elements() {
        // Treating an error as "no commit" would skip a staged batch. Only a topic that is gone really has none.
        if let Err(error) = element.error()
            && error.rdkafka_error_code() != Some(Code::UnknownTopicOrPartition)
        {
            return Err(error);
        }
        if let Offset::Offset(offset) = element.offset() {
            let partition = Partition::new(element.topic(), element.partition());
            found.insert(partition, stored(offset, &element));
        }
    }
    Ok(found)
}

/// Retries for up to [`TIMEOUT`] while the group has no coordinator.
fn fetch(consumer: &Consumer, list: &TopicPartitionList) -> KafkaResult<TopicPartitionList> {
    let deadline = Instant::now() + TIMEOUT;
    let should_retry = |error: &KafkaError| {
        let code = error.rdkafka_error_code();
        code.is_some_and(|code| NO_COORDINATOR.contains(&code)) && Instant::now() < deadline
    };
    let backoff = ConstantBuilder::new()
        .with_delay(RETRY_AFTER)
        .without_max_times();
    (|| consumer.committed_offsets(list.clone(), TIMEOUT))
        .retry(backoff)
        .when(should_retry)
        .call()
}

fn stored(offset: i64, element: &TopicPartitionListElem<'_>) -> Stored {
    // Another program's metadata may not be UTF-8, on which rdkafka panics.
    let read = AssertUnwindSafe(|| OffsetMetadata::read(element.metadata()));
    let metadata = catch_unwind(read).ok().flatten().unwrap_or_default();
    let cursor = Cursor {
        offset,
        high_mark_ms: metadata.high_mark_ms,
    };
    Stored {
        commit: Commit {
            cursor,
            batch: metadata.batch,
        },
        topic_id: metadata.topic_id,
        tables: metadata.tables,
    }
}
