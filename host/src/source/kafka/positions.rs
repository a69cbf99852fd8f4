//! The partitions that this process reads: how far each has come, and pausing, resuming and ending it.

use super::consumer::{Consumer, TIMEOUT, partition_list};
use super::ends::Ends;
use super::offsets;
use super::read_position::ReadPosition;
use anyhow::{Context, Result};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use std::ops::Range;
use std::sync::Arc;
use wasmhouse_core::record::{ByPartition, Partition};

pub struct Positions {
    consumer: Arc<Consumer>,
    assigned: ByPartition<ReadPosition>,
    /// None in a run that goes on for ever.
    ends: Option<Ends>,
}

impl Positions {
    pub fn new(consumer: Arc<Consumer>, ends: Option<Ends>) -> Self {
        Self {
            consumer,
            assigned: ByPartition::default(),
            ends,
        }
    }

    pub fn ends(&self) -> Option<&Ends> {
        self.ends.as_ref()
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.assigned.iter().map(|(partition, _)| partition)
    }

    /// The position that a partition would have if it were assigned with this committed offset.
    pub fn starting_at(&self, partition: &Partition, committed: Option<i64>) -> ReadPosition {
        match &self.ends {
            Some(ends) => ends.position(partition, committed),
            None => ReadPosition {
                next: committed,
                ..ReadPosition::default()
            },
        }
    }

    pub fn insert(&mut self, partition: &Partition, position: ReadPosition) {
        let (_, entry) = self.assigned.entry(&partition.topic, partition.index);
        *entry = position;
    }

    pub fn remove(&mut self, partitions: &[Partition]) {
        self.assigned.remove(partitions);
    }

    /// Notes that these offsets have been read, and pauses the partition if that takes it to its end.
    ///
    /// Gives the offset that it has reached, which is never beyond its end. None if it is not being read.
    #[inline]
    pub fn advance(&mut self, topic: &str, index: i32, read: Range<i64>) -> Result<Option<i64>> {
        let Some(position) = self.assigned.get(topic, index) else {
            return Ok(None);
        };
        if position.is_done {
            return Ok(None);
        }
        position.check_continuity(&self.consumer, topic, index, read.start);
        position.next = Some(read.end);
        if let Some(end) = position.end
            && read.end >= end
        {
            position.is_done = true;
            self.pause(&[Partition::new(topic, index)])?;
            return Ok(Some(end));
        }
        Ok(Some(read.end))
    }

    pub fn pause(&self, partitions: &[Partition]) -> Result<()> {
        Ok(self.consumer.pause(&partition_list(partitions))?)
    }

    /// Goes on where the partition was paused, or at `rewind_to`.
    pub fn resume(&mut self, partition: &Partition, rewind_to: Option<i64>) -> Result<()> {
        let Partition { topic, index } = partition;
        let Some(position) = self.assigned.get(topic, *index) else {
            return Ok(());
        };
        if let Some(offset) = rewind_to {
            position.next = Some(offset);
            position.is_done = false;
            self.consumer
                .seek(topic, *index, Offset::Offset(offset), TIMEOUT)
                .with_context(|| format!("cannot go back to {partition}@{offset}"))?;
        }
        if !position.is_done {
            self.consumer.resume(&partition_list([partition]))?;
        }
        Ok(())
    }

    /// Stops reading these partitions. The run no longer waits for any partition of their topics.
    pub fn give_up(&mut self, partitions: &[Partition]) -> Result<()> {
        for partition in partitions {
            let (_, position) = self.assigned.entry(&partition.topic, partition.index);
            position.is_done = true;
            if let Some(ends) = &mut self.ends {
                ends.offsets
                    .retain(|other, _| other.topic != partition.topic);
            }
        }
        self.pause(partitions)
    }

    /// Whether the run has an end, and each of our partitions has reached it.
    pub fn are_done(&self) -> bool {
        self.ends.is_some() && self.assigned.iter().all(|(_, position)| position.is_done)
    }

    /// Whether the group's other members have committed their partitions up to the end, and have no batch left to
    /// apply. It blocks while it asks Kafka.
    pub fn are_others_done(&mut self) -> bool {
        let Some(ends) = &self.ends else {
            return true;
        };
        let mut others = ends.offsets.clone();
        others.retain(|partition, _| {
            let ours = self.assigned.get(&partition.topic, partition.index);
            ours.is_none()
        });
        let Ok(committed) = offsets::committed(&self.consumer, others.keys()) else {
            return false;
        };
        others.iter().all(|(partition, end)| {
            committed.get(partition).is_some_and(|stored| {
                stored.commit.cursor.offset >= *end && stored.commit.batch.is_none()
            })
        })
    }
}
