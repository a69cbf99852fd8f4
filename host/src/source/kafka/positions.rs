//! The partitions that this process reads: how far each has come, and pausing, resuming, stalling and ending it.

use super::consumer::{Consumer, TIMEOUT, partition_list};
use super::ends::Ends;
use super::epochs::{self, Position};
use super::offsets;
use super::read_position::{Flow, ReadPosition};
use super::settings::OffsetReset;
use anyhow::{Context, Result};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{ByPartition, Partition};

/// How long a partition that cannot be fetched rests before it is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(3);

/// Why a partition cannot be read.
struct Stall {
    problem: Problem,
    /// None while it is being tried again, or if that cannot help.
    retry_at: Option<Instant>,
}

pub struct Positions {
    consumer: Arc<Consumer>,
    assigned: ByPartition<ReadPosition>,
    /// Of the partitions that are not [`Flow::Flowing`].
    stalls: BTreeMap<Partition, Stall>,
    /// None in a run that goes on for ever.
    ends: Option<Ends>,
    reset: OffsetReset,
}

impl Positions {
    pub fn new(consumer: Arc<Consumer>, reset: OffsetReset) -> Self {
        Self {
            consumer,
            assigned: ByPartition::default(),
            stalls: BTreeMap::new(),
            ends: None,
            reset,
        }
    }

    /// Call it before any partition is added.
    pub fn end_at(&mut self, ends: Ends) {
        self.ends = Some(ends);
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
        self.stalls.remove(partition);
    }

    pub fn remove(&mut self, partitions: &[Partition]) {
        self.assigned.remove(partitions);
        self.stalls
            .retain(|partition, _| !partitions.contains(partition));
    }

    /// The leader epoch to commit with this offset.
    pub fn epoch_before(&mut self, partition: &Partition, offset: i64) -> Option<i32> {
        let position = self.assigned.get(&partition.topic, partition.index)?;
        position.epochs.before(offset)
    }

    /// Notes that these offsets have been read, and pauses the partition if that takes it to its end.
    ///
    /// Gives the offset that it has reached, which is never beyond its end. None if the offsets are to be ignored.
    #[inline]
    pub fn advance(
        &mut self,
        topic: &str,
        index: i32,
        read: Range<i64>,
        leader_epoch: Option<i32>,
    ) -> Result<Option<i64>> {
        let Some(position) = self.assigned.get(topic, index) else {
            return Ok(None);
        };
        if position.is_done || position.flow == Flow::Stalled {
            return Ok(None);
        }
        let record = leader_epoch.map(|epoch| Position {
            offset: read.start,
            epoch,
        });
        if let Some(record) = record
            && let Some(committed) = position.epochs.take_doubtful_commit(record)
        {
            epochs::seek_checked(&self.consumer, topic, index, committed)
                .with_context(|| format!("cannot check the commit of {topic}[{index}]"))?;
            return Ok(None);
        }
        if let Some(jump) = position.jump(&self.consumer, topic, index, read.start) {
            let partition = Partition::new(topic, index);
            if self.reset == OffsetReset::Error {
                let stall = Stall {
                    problem: jump.problem(&partition),
                    retry_at: None,
                };
                self.stall(partition, stall)?;
                return Ok(None);
            }
            jump.log(&partition);
        }
        if position.flow == Flow::Retrying {
            position.flow = Flow::Flowing;
            self.stalls.remove(&Partition::new(topic, index));
        }
        if let Some(record) = record {
            position.epochs.note(record);
        }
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

    /// Pauses partitions until [`Self::resume`] is called.
    pub fn hold(&mut self, partitions: &[Partition]) -> Result<()> {
        for partition in partitions {
            if let Some(position) = self.assigned.get(&partition.topic, partition.index) {
                position.is_held = true;
            }
        }
        self.pause(partitions)
    }

    /// Goes on where the partition was paused, or at `rewind_to`.
    pub fn resume(&mut self, partition: &Partition, rewind_to: Option<i64>) -> Result<()> {
        let Partition { topic, index } = partition;
        let Some(position) = self.assigned.get(topic, *index) else {
            return Ok(());
        };
        position.is_held = false;
        if let Some(offset) = rewind_to {
            position.next = Some(offset);
            position.is_done = false;
            // What stalled it lies further on.
            position.flow = Flow::Flowing;
            self.stalls.remove(partition);
            self.consumer
                .seek(topic, *index, Offset::Offset(offset), TIMEOUT)
                .with_context(|| format!("cannot go back to {partition}@{offset}"))?;
        }
        if !position.is_done && position.flow != Flow::Stalled {
            self.consumer.resume(&partition_list([partition]))?;
        }
        Ok(())
    }

    /// Stops a partition whose next records cannot be fetched, until [`Self::retry_stalled`] tries again.
    pub fn fetch_failed(&mut self, partition: Partition, problem: Problem) -> Result<()> {
        let stall = Stall {
            problem,
            retry_at: Some(Instant::now() + RETRY_AFTER),
        };
        self.stall(partition, stall)
    }

    fn stall(&mut self, partition: Partition, stall: Stall) -> Result<()> {
        let Some(position) = self.assigned.get(&partition.topic, partition.index) else {
            return Ok(());
        };
        if position.is_done || position.flow == Flow::Stalled {
            return Ok(());
        }
        position.flow = Flow::Stalled;
        self.consumer.pause(&partition_list([&partition]))?;
        self.stalls.insert(partition, stall);
        Ok(())
    }

    /// Fetches again from where each stalled partition stopped, once it has rested.
    pub fn retry_stalled(&mut self) -> Result<()> {
        for (partition, stall) in &mut self.stalls {
            let Partition { topic, index } = partition;
            let Some(position) = self.assigned.get(topic, *index) else {
                continue;
            };
            let is_due = stall.retry_at.is_some_and(|time| time <= Instant::now());
            if !is_due || position.is_held || position.is_done {
                continue;
            }
            // librdkafka may have gone past the records that it could not read.
            let next = position.next.map_or(Offset::Beginning, Offset::Offset);
            if self.consumer.seek(topic, *index, next, TIMEOUT).is_err() {
                stall.retry_at = Some(Instant::now() + RETRY_AFTER);
                continue;
            }
            self.consumer.resume(&partition_list([partition]))?;
            position.flow = Flow::Retrying;
            stall.retry_at = None;
        }
        Ok(())
    }

    /// The partitions that cannot be read, and why.
    pub fn stalled(&self) -> impl Iterator<Item = (&Partition, &Problem)> {
        self.stalls
            .iter()
            .map(|(partition, stall)| (partition, &stall.problem))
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
