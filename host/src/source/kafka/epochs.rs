//! Leader epochs, which show that a partition's log was cut short even after it has grown past the old end again.
//!
//! A commit carries the epoch of the record before it. librdkafka checks such a position on a seek, but not when a
//! partition is assigned, so that seek is made here.

use super::consumer::{Consumer, TIMEOUT};
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

/// An offset with a leader epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub offset: i64,
    pub epoch: i32,
}

/// The epochs of what has been read of one partition.
#[derive(Default)]
pub struct Epochs {
    /// The first record that was read of each epoch, in order.
    starts: Vec<Position>,
    /// The commit at which reading began, until the first record has come.
    unchecked: Option<Position>,
}

impl Epochs {
    pub fn from_commit(committed: Position) -> Self {
        let last_read = Position {
            offset: committed.offset - 1,
            epoch: committed.epoch,
        };
        Self {
            starts: vec![last_read],
            unchecked: Some(committed),
        }
    }

    /// For the first record only: the commit, if the log may have been cut since. Within one epoch it cannot be.
    #[inline]
    pub fn take_doubtful_commit(&mut self, record: Position) -> Option<Position> {
        let committed = self.unchecked.take()?;
        // A record before the commit means that librdkafka has found the cut by itself.
        (record.epoch != committed.epoch && record.offset >= committed.offset).then_some(committed)
    }

    #[inline]
    pub fn note(&mut self, record: Position) {
        let continues =
            |start: &Position| start.epoch == record.epoch && start.offset <= record.offset;
        if !self.starts.last().is_some_and(continues) {
            self.starts.retain(|start| start.offset < record.offset);
            self.starts.push(record);
        }
    }

    /// The epoch to commit with this offset.
    pub fn before(&self, offset: i64) -> Option<i32> {
        let start = self.starts.iter().rfind(|start| start.offset < offset)?;
        Some(start.epoch)
    }
}

/// Reads on at the commit or, if the log was cut below it, at the cut. librdkafka asks the leader which it is.
pub fn seek_checked(
    consumer: &Consumer,
    topic: &str,
    index: i32,
    committed: Position,
) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, index, Offset::Offset(committed.offset))?;
    set_on_last(&mut list, committed.epoch);
    for element in consumer.seek_partitions(list, TIMEOUT)?.elements() {
        element.error()?;
    }
    Ok(())
}

/// Sets the epoch of the element that was added last. rdkafka has no call for epochs.
pub fn set_on_last(list: &mut TopicPartitionList, epoch: i32) {
    let last = list.count().checked_sub(1).expect("an element was added");
    // SAFETY: the list has that element, and is borrowed for the call.
    unsafe {
        native::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems.add(last), epoch)
    }
}

/// The epoch of the element at `index`, if it has one.
pub fn of_element(list: &TopicPartitionList, index: usize) -> Option<i32> {
    assert!(index < list.count());
    // SAFETY: the list has that element, and is borrowed for the call.
    let epoch = unsafe {
        native::rd_kafka_topic_partition_get_leader_epoch((*list.ptr()).elems.add(index))
    };
    (epoch >= 0).then_some(epoch)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: i64, epoch: i32) -> Position {
        Position { offset, epoch }
    }

    #[test]
    fn a_commit_has_the_epoch_of_the_record_before_it_however_far_reading_has_come() {
        let mut epochs = Epochs::from_commit(at(10, 1));
        for record in [at(10, 3), at(11, 3), at(12, 4)] {
            epochs.note(record);
        }
        let committed = [10, 11, 12, 13].map(|offset| epochs.before(offset));
        assert_eq!(committed, [Some(1), Some(3), Some(3), Some(4)]);
        assert_eq!(Epochs::default().before(10), None);

        epochs.note(at(11, 5));
        assert_eq!(epochs.before(13), Some(5));
    }

    #[test]
    fn a_commit_is_checked_once_and_only_if_the_leader_has_changed() {
        let mut changed = Epochs::from_commit(at(10, 1));
        assert_eq!(changed.take_doubtful_commit(at(10, 2)), Some(at(10, 1)));
        assert_eq!(changed.take_doubtful_commit(at(10, 2)), None);
        let mut unchanged = Epochs::from_commit(at(10, 1));
        assert_eq!(unchanged.take_doubtful_commit(at(10, 1)), None);
    }
}
