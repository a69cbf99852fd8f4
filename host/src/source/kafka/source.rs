//! Kafka as a [`Source`]: starts a run, and turns librdkafka's events into records.

use super::client::{self, CloseOnDrop};
use super::commits::Commits;
use super::consumer::{Consumer, TIMEOUT};
use super::ends::Ends;
use super::errors::ErrorLog;
use super::events::{ConsumerEvent, Queue};
use super::history::KafkaHistory;
use super::positions::Positions;
use super::read_position::ReadPosition;
use super::rebalance::Member;
use super::topics::{self, TopicWatcher};
use super::{offsets, settings, watermarks};
use crate::source::traits::{Polled, Source, SourceHistory, Wake};
use anyhow::{Context as _, Result, bail};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use wasmhouse_core::config::{self, TopicMatch};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Commit, Partition, Record};
use wasmhouse_core::schema::identity::filled::FilledTables;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// In the group, for as long as the process runs.
    Forever,
    /// In the group, up to what the topics hold now.
    UntilEnd,
    /// Outside the group, from the start of each partition to its end now.
    Peek,
    /// Like `Peek`, but only this many offsets before each end.
    PeekLast(i64),
}

pub struct Kafka {
    /// Of all wanted topics, as they were at the start.
    partitions: Vec<Partition>,
    /// None outside the group.
    member: Option<Member>,
    history: Option<Arc<KafkaHistory>>,
    positions: Positions,
    queue: Queue,
    errors: ErrorLog,
    topic_watcher: Option<TopicWatcher>,
    /// The last field, since it has to be dropped after the others.
    connection: CloseOnDrop,
}

impl Kafka {
    /// Blocks while it lists the topics and, for a run that has an end, finds their ends.
    pub fn connect(config: &config::Kafka, reading: Reading, wake: Wake) -> Result<Self> {
        let connection = CloseOnDrop::new(client::connect(config, Some(wake.clone()))?);
        let consumer = connection.consumer();
        let queue = Queue::of(consumer.clone()).context("the consumer has no group")?;
        let partitions = find_partitions(consumer, &queue, config)?;
        report_missing_topics(&partitions, config, reading)?;
        let mut source = Self {
            partitions,
            member: None,
            history: None,
            positions: Positions::new(consumer.clone(), None),
            queue,
            errors: ErrorLog::new(reading != Reading::Forever),
            topic_watcher: None,
            connection,
        };
        let started = match reading {
            Reading::Forever => source.start_forever(config, wake),
            Reading::UntilEnd => source.start_until_end(config, wake),
            Reading::Peek => source.start_peeking(None),
            Reading::PeekLast(count) => source.start_peeking(Some(count)),
        };
        started.context("cannot start to read Kafka")?;
        Ok(source)
    }

    /// In a run that has an end, the highest offset at which a partition of this topic ends.
    pub fn end_of(&self, topic: &str) -> Option<i64> {
        self.positions.ends()?.of_topic(topic)
    }

    fn new_member(&mut self, config: &config::Kafka, wake: Wake) -> Result<Member> {
        let consumer = self.connection.consumer();
        let commits = Commits::start(consumer.clone(), wake)?;
        self.history = Some(Arc::new(KafkaHistory::new(config, consumer)));
        let starts_at_end = settings::starts_at_end(config);
        Ok(Member::new(consumer.clone(), commits, starts_at_end))
    }

    fn start_forever(&mut self, config: &config::Kafka, wake: Wake) -> Result<()> {
        let mut member = self.new_member(config, wake)?;
        let names = topics::names(&self.partitions);
        member.join(&names)?;
        self.member = Some(member);
        let consumer = self.connection.consumer().clone();
        self.topic_watcher = Some(TopicWatcher::start(consumer, config.topics.clone(), names)?);
        Ok(())
    }

    fn start_until_end(&mut self, config: &config::Kafka, wake: Wake) -> Result<()> {
        let mut member = self.new_member(config, wake)?;
        let consumer = self.connection.consumer();
        let commits =
            offsets::resume_points(consumer, &self.partitions, member.commits.filled_tables())?
                .commits;
        let ends = Ends::new(&watermarks::extents(consumer, &self.partitions)?, &commits);
        // With nothing to do, joining would only disturb the group's other members.
        if !ends.offsets.is_empty() {
            member.join(&topics::names(&self.partitions))?;
        }
        self.member = Some(member);
        self.positions = Positions::new(consumer.clone(), Some(ends));
        Ok(())
    }

    /// Reads all that each partition holds, or only its `last` offsets.
    fn start_peeking(&mut self, last: Option<i64>) -> Result<()> {
        let consumer = self.connection.consumer();
        let extents = watermarks::extents(consumer, &self.partitions)?;
        let ends = Ends::new(&extents, &BTreeMap::new());
        self.positions = Positions::new(consumer.clone(), Some(ends));
        let mut starts = TopicPartitionList::new();
        for (partition, extent) in &extents {
            if extent.is_empty() {
                continue;
            }
            let wanted = last.map_or(0, |count| extent.end - count);
            let start = Offset::Offset(extent.start.max(wanted));
            starts.add_partition_offset(&partition.topic, partition.index, start)?;
            let position = ReadPosition {
                end: Some(extent.end),
                ..ReadPosition::default()
            };
            self.positions.insert(partition, position);
        }
        Ok(consumer.assign(&starts)?)
    }

    /// None if polling can go on with the next event.
    fn handle(
        &mut self,
        event: ConsumerEvent<'_>,
        take: &mut dyn FnMut(&Record<'_>) -> bool,
    ) -> Result<Option<Polled>> {
        match event {
            ConsumerEvent::Record(record) => self.handle_record(&record, take),
            ConsumerEvent::End(partition, offset) => {
                let Partition { topic, index } = &partition;
                let reached = self.positions.advance(topic, *index, offset..offset)?;
                Ok(reached.map(|offset| Polled::Passed(partition, offset)))
            }
            ConsumerEvent::Assign(partitions) => {
                let member = self.member.as_mut().expect("only a member is rebalanced");
                let assigned = member.assign(Some(partitions), &mut self.positions)?;
                Ok(Some(assigned))
            }
            ConsumerEvent::Revoke(partitions) => {
                let member = self.member.as_mut().expect("only a member is rebalanced");
                Ok(Some(member.revoke(partitions)))
            }
            ConsumerEvent::Error {
                code,
                reason,
                is_fatal,
            } => {
                self.errors.error(code.into(), &reason, is_fatal)?;
                Ok(None)
            }
            ConsumerEvent::Log {
                level,
                facility,
                text,
            } => {
                self.errors.log(level, &facility, &text);
                Ok(None)
            }
            ConsumerEvent::Other => Ok(None),
        }
    }

    #[inline]
    fn handle_record(
        &mut self,
        record: &Record<'_>,
        take: &mut dyn FnMut(&Record<'_>) -> bool,
    ) -> Result<Option<Polled>> {
        let read = record.offset..record.offset + 1;
        let Some(reached) = self
            .positions
            .advance(record.topic, record.partition, read)?
        else {
            return Ok(None);
        };
        if reached <= record.offset {
            // The record lies beyond the run's end, and there was none just before that end.
            let partition = Partition::new(record.topic, record.partition);
            return Ok(Some(Polled::Passed(partition, reached)));
        }
        let wants_more = take(record);
        Ok(if wants_more { None } else { Some(Polled::Busy) })
    }
}

impl Source for Kafka {
    fn poll(&mut self, take: &mut dyn FnMut(&Record<'_>) -> bool) -> Result<Polled> {
        if let Some(member) = &mut self.member
            && let Some(polled) = member.pending_change(&mut self.positions)?
        {
            return Ok(polled);
        }
        // The first event is taken with a real poll, which counts for max.poll.interval.ms.
        let mut next = self.queue.next();
        while let Some(mut event) = next {
            if let Some(polled) = self.handle(event.read(), take)? {
                return Ok(polled);
            }
            drop(event);
            next = self.queue.following();
        }
        Ok(Polled::Idle)
    }

    fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    fn pause(&mut self, partitions: &[Partition]) -> Result<()> {
        self.positions.pause(partitions)
    }

    fn resume(&mut self, partitions: &[(Partition, Option<i64>)]) -> Result<()> {
        for (partition, rewind_to) in partitions {
            self.positions.resume(partition, *rewind_to)?;
        }
        Ok(())
    }

    fn give_up(&mut self, partitions: &[Partition]) -> Result<()> {
        self.positions.give_up(partitions)
    }

    fn is_exhausted(&self) -> bool {
        self.member.as_ref().is_none_or(Member::is_stable) && self.positions.are_done()
    }

    fn is_complete(&mut self) -> bool {
        self.positions.are_others_done()
    }

    fn commit(&mut self, commits: Vec<(Partition, Commit)>) {
        if let Some(member) = &self.member {
            member.commits.add(commits);
        }
    }

    fn is_committed(&self, partitions: &[Partition]) -> bool {
        self.member
            .as_ref()
            .is_none_or(|member| member.commits.is_committed(partitions))
    }

    fn await_commits(&mut self, deadline: Instant) -> Result<()> {
        if let Some(member) = &self.member {
            member.commits.wait(deadline)?;
        }
        Ok(())
    }

    fn release(&mut self, revoked: &[Partition], reloaded: &[Partition]) -> Result<bool> {
        match &mut self.member {
            Some(member) => member.release(revoked, reloaded, &mut self.positions),
            // Outside the group nothing is ever revoked.
            None => Ok(true),
        }
    }

    fn filled_tables(&self) -> Option<Arc<FilledTables>> {
        if let Some(member) = &self.member {
            return Some(member.commits.filled_tables().clone());
        }
        // A peek needs no right on the group, and goes on without its commits.
        let filled = FilledTables::default();
        offsets::resume_points(self.connection.consumer(), &self.partitions, &filled).ok()?;
        Some(Arc::new(filled))
    }

    fn history(&self) -> Option<Arc<dyn SourceHistory>> {
        Some(self.history.clone()?)
    }
}

fn find_partitions(
    consumer: &Consumer,
    queue: &Queue,
    config: &config::Kafka,
) -> Result<Vec<Partition>, Problem> {
    topics::partitions(consumer, &config.topics, TIMEOUT / 2).map_err(|error| {
        // The error itself says only that no broker answered.
        let reason = last_broker_error(queue).unwrap_or_else(|| error.to_string());
        Problem::new(
            format!("cannot reach Kafka at {}: {reason}", config.brokers),
            "check that it is running, `brokers` under [kafka], and any security settings in `properties`",
        )
    })
}

/// Empties the queue, and gives the latest reason in it for which a connection failed.
fn last_broker_error(queue: &Queue) -> Option<String> {
    let mut last = None;
    while let Some(mut event) = queue.next() {
        if let ConsumerEvent::Error { code, reason, .. } = event.read()
            && Code::from(code) != Code::AllBrokersDown
        {
            last = Some(reason);
        }
    }
    last
}

/// A topic that does not exist is an error if it is wanted by name and the run has an end, and else a warning.
fn report_missing_topics(
    partitions: &[Partition],
    config: &config::Kafka,
    reading: Reading,
) -> Result<()> {
    for wanted in &config.topics {
        if partitions.iter().any(|found| wanted.matches(&found.topic)) {
            continue;
        }
        match wanted {
            TopicMatch::Pattern(pattern) => tracing::warn!("no topic matches {pattern} yet"),
            TopicMatch::Name(name) if reading == Reading::Forever => {
                tracing::warn!("the topic {name} does not exist yet");
            }
            TopicMatch::Name(name) => bail!(Problem::new(
                format!(
                    "the topic {name} does not exist at {}, or this user may not see it",
                    config.brokers
                ),
                "check `topics` under [kafka]",
            )),
        }
    }
    Ok(())
}
