//! Where each partition ends, in a run that stops at what the topics held when it began.

use super::read_position::ReadPosition;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use wasmhouse_core::record::{Commit, Partition};

#[derive(Default)]
pub struct Ends {
    /// Only for the partitions that have something to do.
    pub offsets: BTreeMap<Partition, i64>,
    /// The partitions whose committed offset lay beyond their end, since Kafka has truncated them.
    truncated: BTreeSet<Partition>,
}

impl Ends {
    /// `extents` are the offsets that each partition holds now.
    pub fn new(
        extents: &BTreeMap<Partition, Range<i64>>,
        commits: &BTreeMap<Partition, Commit>,
    ) -> Self {
        let mut ends = Self::default();
        for (partition, extent) in extents {
            let commit = commits.get(partition);
            if commit.is_some_and(|commit| commit.cursor.offset > extent.end) {
                ends.truncated.insert(partition.clone());
            }
            let has_work = match commit {
                None => !extent.is_empty(),
                // A batch that the commit names has yet to be applied from the outbox.
                Some(commit) => commit.cursor.offset != extent.end || commit.batch.is_some(),
            };
            if has_work {
                ends.offsets.insert(partition.clone(), extent.end);
            }
        }
        ends
    }

    /// The position of a partition that is assigned with this committed offset, or with none.
    pub fn position(&self, partition: &Partition, committed: Option<i64>) -> ReadPosition {
        let start = committed.unwrap_or(0);
        let end = self.offsets.get(partition).copied().unwrap_or(start);
        // A start beyond the end means that another member has read on, unless the partition was truncated.
        let is_done = start == end || (start > end && !self.truncated.contains(partition));
        ReadPosition {
            next: committed,
            end: Some(end),
            is_done,
            ..ReadPosition::default()
        }
    }

    /// The highest offset at which a partition of this topic ends.
    pub fn of_topic(&self, topic: &str) -> Option<i64> {
        self.offsets
            .iter()
            .filter(|(partition, _)| *partition.topic == *topic)
            .map(|(_, end)| *end)
            .max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmhouse_core::record::Cursor;

    /// For a partition that ends at 10, with these commits when the run begins and when it is assigned.
    fn is_done(at_start: i64, when_assigned: i64) -> bool {
        let partition = Partition::new("orders", 0);
        let cursor = Cursor {
            offset: at_start,
            high_mark_ms: 0,
        };
        let extents = BTreeMap::from([(partition.clone(), 0..10)]);
        let commits = BTreeMap::from([(partition.clone(), cursor.into())]);
        let ends = Ends::new(&extents, &commits);
        ends.position(&partition, Some(when_assigned)).is_done
    }

    #[test]
    fn a_partition_is_done_once_any_member_has_reached_its_end() {
        assert!(!is_done(5, 5));
        assert!(is_done(10, 10));
        assert!(is_done(5, 12));
    }

    #[test]
    fn a_partition_that_was_truncated_below_its_commit_is_read_again() {
        assert!(!is_done(12, 12));
    }
}
