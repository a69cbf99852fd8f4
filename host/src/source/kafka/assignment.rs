//! Where each partition starts, and in a run that has an end, where it ends.

use super::client::Consumer;
use super::topic_ids::TopicIds;
use super::{TIMEOUT, offsets, topic_ids, topics};
use anyhow::{Context, Result};
use rdkafka::consumer::Consumer as _;
use std::collections::BTreeMap;
use std::ops::Range;
use wasmhouse_core::record::{Commit, Cursor, Partition};

/// What the group has committed for those of `partitions` that have a commit, and the ids of their topics.
pub fn commits(
    consumer: &Consumer,
    partitions: &[Partition],
) -> Result<(BTreeMap<Partition, Commit>, TopicIds)> {
    let ids =
        topic_ids::fetch(consumer, &topics::names(partitions)).context("no broker answers")?;
    let commits =
        offsets::committed(consumer, partitions)?
            .into_iter()
            .map(|(partition, stored)| {
                let mut commit = stored.commit;
                if stored.is_outdated(&partition, &ids) {
                    commit.cursor = Cursor {
                        offset: 0,
                        ..commit.cursor
                    };
                }
                (partition, commit)
            });
    Ok((commits.collect(), ids))
}

/// The offsets that each partition holds now.
pub fn extents(
    consumer: &Consumer,
    partitions: &[Partition],
) -> Result<BTreeMap<Partition, Range<i64>>> {
    let [starts, ends] = offsets::edges(consumer, partitions).unwrap_or_default();
    let extent = |partition: &Partition| {
        let (low, high) = match starts.get(partition).zip(ends.get(partition)) {
            Some((low, high)) => (*low, *high),
            // This waits for a leader, or says what is wrong.
            None => consumer.fetch_watermarks(&partition.topic, partition.index, TIMEOUT)?,
        };
        Ok((partition.clone(), low..high))
    };
    partitions.iter().map(extent).collect()
}

/// The commits that start these partitions at their ends.
pub fn at_end(consumer: &Consumer, partitions: &[Partition]) -> Result<Vec<(Partition, Commit)>> {
    let ends = extents(consumer, partitions)?.into_iter();
    Ok(ends
        .map(|(partition, extent)| {
            (
                partition,
                Cursor {
                    offset: extent.end,
                    high_mark_ms: 0,
                }
                .into(),
            )
        })
        .collect())
}

/// Whether a run to the end has anything to do in a partition.
pub fn has_work(extent: &Range<i64>, commit: Option<&Commit>) -> bool {
    match commit {
        None => !extent.is_empty(),
        Some(Commit { cursor, batch }) => cursor.offset != extent.end || batch.is_some(),
    }
}
