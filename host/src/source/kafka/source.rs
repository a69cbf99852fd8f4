//! Kafka as a source of records.

use super::client::Consumer;
use super::commits::Commits;
use super::events::{ConsumerEvent, Queue};
use super::history::KafkaHistory;
use super::read_position::ReadPosition;
use super::{TIMEOUT, assignment, client, list, offsets, topics};
use crate::source::{Polled, Source, SourceHistory, Wake};
use anyhow::{Context as _, Result, bail};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::config;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{ByPartition, Commit, Partition, Record};
use wasmhouse_core::throttle::Throttle;

/// After these librdkafka goes on past records that it could not read.
const SKIPS_RECORDS: [Code; 3] = [Code::BadCompression, Code::BadMessage, Code::NotImplemented];
/// librdkafka tries these again for ever. A run that has an end must not wait for that.
const NEEDS_A_PERSON: [Code; 6] = [
    Code::TopicAuthorizationFailed,
    Code::GroupAuthorizationFailed,
    Code::InconsistentGroupProtocol,
    Code::InvalidSessionTimeout,
    Code::UnknownTopicOrPartition,
    Code::AutoOffsetReset,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// In the group, for as long as the process runs.
    Forever,
    /// In the group, up to what the topics hold now.
    UntilEnd,
    /// Outside the group, from the start of each partition to its end now.
    Peek,
    /// Likewise, but only this many offsets before each end.
    PeekLast(i64),
}

/// How long partitions that are to be reloaded wait for the rebalance that would fence off a late commit.
const FENCE: Duration = Duration::from_secs(5);

enum Rebalance {
    Assign(Vec<Partition>),
    Revoke(Vec<Partition>),
}

pub struct Kafka {
    /// None only while it is dropped.
    consumer: Option<Arc<Consumer>>,
    queue: Option<Queue>,
    commits: Option<Commits>,
    history: Option<Arc<KafkaHistory>>,
    starts_at_end: bool,
    following: Option<crossbeam_channel::Sender<()>>,
    partitions: Vec<Partition>,
    /// In a run that has an end, the partitions that have something to read, and where each ends.
    ends: Option<BTreeMap<Partition, i64>>,
    /// Those whose committed offset lay beyond their end, since Kafka has cut them short.
    shortened: BTreeSet<Partition>,
    read_positions: ByPartition<ReadPosition>,
    is_assigned: bool,
    /// The rebalance that librdkafka waits on.
    unanswered: Option<Rebalance>,
    /// Partitions that stay ours and start again from their commits, at the latest at this time.
    reloading: Option<(Vec<Partition>, Instant)>,
    /// Topics that were created again while they were read, until they start anew.
    restarting: BTreeSet<Arc<str>>,
    log: Throttle,
}

impl Kafka {
    pub fn connect(config: &config::Kafka, reading: Reading, wake: Wake) -> Result<Self> {
        let consumer = client::connect(config, Some(wake.clone()))?;
        let mut source = Self {
            queue: Some(Queue::of(consumer.clone()).context("the consumer has no group")?),
            consumer: Some(consumer),
            commits: None,
            history: None,
            starts_at_end: client::starts_at_end(config),
            reloading: None,
            restarting: BTreeSet::new(),
            following: None,
            partitions: Vec::new(),
            ends: None,
            read_positions: ByPartition::default(),
            is_assigned: false,
            unanswered: None,
            shortened: BTreeSet::new(),
            log: Throttle::default(),
        };
        source.find_partitions(config, reading)?;
        source
            .start(config, reading, wake)
            .context("cannot start to read Kafka")?;
        Ok(source)
    }

    fn consumer(&self) -> &Arc<Consumer> {
        self.consumer.as_ref().expect("it is there until the drop")
    }

    /// In a run that has an end, the highest offset at which a partition of this topic ends.
    pub fn end_of(&self, topic: &str) -> Option<i64> {
        self.ends
            .iter()
            .flatten()
            .filter(|(partition, _)| *partition.topic == *topic)
            .map(|(_, end)| *end)
            .max()
    }

    fn find_partitions(&mut self, config: &config::Kafka, reading: Reading) -> Result<()> {
        let consumer = self.consumer().clone();
        self.partitions = topics::partitions(&consumer, &config.topics, TIMEOUT / 2).map_err(|error| {
            // The reasons wait in the queue of events.
            let reasons =
                std::iter::from_fn(|| self.queue.as_ref()?.next()).filter_map(|mut event| match event.read() {
                    ConsumerEvent::Error { code, reason, .. } if Code::from(code) != Code::AllBrokersDown => Some(reason),
                    _ => None,
                });
            Problem::new(
                format!(
                    "cannot reach Kafka at {}: {}",
                    config.brokers,
                    reasons.last().unwrap_or_else(|| error.to_string())
                ),
                "check that it is running, `brokers` under [kafka], and any security settings in `properties`",
            )
        })?;
        for missing in config
            .topics
            .iter()
            .filter(|it| !self.partitions.iter().any(|found| it.matches(&found.topic)))
        {
            match (missing, reading) {
                (TopicMatch::Pattern(pattern), _) => {
                    tracing::warn!("no topic matches {pattern} yet")
                }
                (TopicMatch::Name(name), Reading::Forever) => {
                    tracing::warn!("the topic {name} does not exist yet")
                }
                (TopicMatch::Name(name), _) => bail!(Problem::new(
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

    fn start(&mut self, config: &config::Kafka, reading: Reading, wake: Wake) -> Result<()> {
        let consumer = self.consumer().clone();
        let names = topics::names(&self.partitions);
        let in_group = matches!(reading, Reading::Forever | Reading::UntilEnd);
        if in_group {
            self.commits = Some(Commits::start(consumer.clone(), wake)?);
            self.history = Some(Arc::new(KafkaHistory::new(config, &consumer)));
        }
        if reading == Reading::Forever {
            topics::subscribe(&consumer, &names)?;
            self.following = Some(topics::follow(consumer, config.topics.clone(), names)?);
            return Ok(());
        }
        let (committed, _) =
            assignment::commits(&consumer, if in_group { &self.partitions } else { &[] })?;
        let (mut ends, mut starts) = (BTreeMap::new(), TopicPartitionList::new());
        for (partition, extent) in assignment::extents(&consumer, &self.partitions)? {
            let commit = committed.get(&partition);
            self.shortened.extend(
                commit
                    .filter(|it| it.cursor.offset > extent.end)
                    .map(|_| partition.clone()),
            );
            if assignment::has_work(&extent, commit) {
                let last = if let Reading::PeekLast(count) = reading {
                    count
                } else {
                    extent.end
                };
                let start = Offset::Offset(extent.start.max(extent.end - last));
                starts.add_partition_offset(&partition.topic, partition.index, start)?;
                ends.insert(partition, extent.end);
            }
        }
        self.is_assigned = !in_group || ends.is_empty();
        if in_group && !ends.is_empty() {
            topics::subscribe(&consumer, &names)?;
        } else if !in_group {
            consumer.assign(&starts)?;
            for (partition, end) in &ends {
                *self
                    .read_positions
                    .entry(&partition.topic, partition.index)
                    .1 = ReadPosition {
                    end: Some(*end),
                    ..ReadPosition::default()
                };
            }
        }
        self.ends = Some(ends);
        Ok(())
    }

    /// Starts the partitions that a rebalance has brought, if one has, and those that wait to be reloaded.
    fn assign(&mut self, brought: Option<Vec<Partition>>) -> Result<Polled> {
        let consumer = self.consumer().clone();
        let reloaded = self.reloading.iter().flat_map(|(partitions, _)| partitions);
        let partitions: Vec<_> = brought.iter().flatten().chain(reloaded).cloned().collect();
        // Without its high mark a record could get a lower version than the one before it.
        let found = assignment::commits(&consumer, &partitions).and_then(|(committed, ids)| {
            let is_new = |it: &&Partition| {
                self.starts_at_end
                    && !committed.contains_key(it)
                    && !self.restarting.contains(&it.topic)
            };
            let ends = assignment::at_end(
                &consumer,
                &partitions
                    .iter()
                    .filter(is_new)
                    .cloned()
                    .collect::<Vec<_>>(),
            )?;
            Ok((
                committed
                    .into_iter()
                    .chain(ends.clone())
                    .collect::<BTreeMap<_, _>>(),
                ends,
                ids,
            ))
        });
        let (committed, fresh, ids) = match found {
            Ok(found) => found,
            Err(error) => {
                tracing::warn!("cannot read the group's offsets: {error}; trying again");
                self.unanswered = brought.map(Rebalance::Assign);
                return Ok(Polled::Idle);
            }
        };
        let (mut starts, mut assigned, mut done) =
            (TopicPartitionList::new(), Vec::new(), Vec::new());
        for partition in &partitions {
            let commit = committed.get(partition).copied();
            let next = commit.map(|commit| commit.cursor.offset);
            let start = next.map_or(Offset::Beginning, Offset::Offset);
            if brought
                .as_ref()
                .is_some_and(|brought| brought.contains(partition))
            {
                starts.add_partition_offset(&partition.topic, partition.index, start)?;
            } else {
                consumer.seek(&partition.topic, partition.index, start, TIMEOUT)?;
            }
            let offset = next.unwrap_or(0);
            let end = self
                .ends
                .as_ref()
                .map(|ends| ends.get(partition).copied().unwrap_or(offset));
            let is_done = end.is_some_and(|end| {
                offset == end || offset > end && !self.shortened.contains(partition)
            });
            done.extend(is_done.then_some(partition));
            assigned.push((
                partition.clone(),
                commit.unwrap_or_default(),
                ReadPosition { next, end, is_done },
            ));
        }
        if let Some(commits) = &self.commits {
            commits.watch(ids, |topic| {
                self.read_positions
                    .iter()
                    .any(|(partition, _)| *partition.topic == *topic)
            });
        }
        if brought.is_some() {
            client::assign(&consumer, &starts)?;
        }
        // Else the next owner would start at a later end, past records that are not stored.
        self.commit(fresh);
        // A pause outlives a rebalance.
        consumer.resume(&list(&partitions))?;
        consumer.pause(&list(done))?;
        (self.is_assigned, self.reloading) = (true, None);
        self.restarting.clear();
        let assigned = assigned
            .into_iter()
            .map(|(partition, commit, read_position)| {
                *self
                    .read_positions
                    .entry(&partition.topic, partition.index)
                    .1 = read_position;
                (partition, commit)
            });
        Ok(Polled::Assigned(assigned.collect()))
    }

    /// Notes that a partition has been read over these offsets. Gives how far that counts in this run, if it does.
    fn advance(
        &mut self,
        topic: &str,
        index: i32,
        read: std::ops::Range<i64>,
    ) -> Result<Option<i64>> {
        let Some(read_position) = self
            .read_positions
            .get(topic, index)
            .filter(|read_position| !read_position.is_done)
        else {
            return Ok(None);
        };
        self.consumer
            .as_ref()
            .inspect(|consumer| read_position.expect(consumer, topic, index, read.start));
        read_position.next = Some(read.end);
        let Some(end) = read_position.end.filter(|end| read.end >= *end) else {
            return Ok(Some(read.end));
        };
        read_position.is_done = true;
        self.pause(&[Partition::new(topic, index)])?;
        Ok(Some(end))
    }

    /// What has to happen before any more is read.
    fn interruption(&mut self) -> Result<Option<Polled>> {
        if let Some(Rebalance::Assign(partitions)) = self
            .unanswered
            .take_if(|it| matches!(it, Rebalance::Assign(_)))
        {
            return self.assign(Some(partitions)).map(Some);
        }
        if let Some((_, latest)) = &self.reloading {
            return (Instant::now() >= *latest)
                .then(|| self.assign(None))
                .transpose();
        }
        let recreated = self
            .commits
            .as_ref()
            .map(Commits::recreated)
            .unwrap_or_default();
        if recreated.is_subset(&self.restarting) {
            return Ok(None);
        }
        recreated.iter().for_each(|topic| {
            tracing::warn!("the topic {topic} was created again, and is read from its start")
        });
        let ours = self
            .read_positions
            .iter()
            .map(|(partition, _)| partition)
            .filter(|it| recreated.contains(&it.topic));
        let partitions = ours.cloned().collect();
        self.restarting = recreated;
        Ok(Some(Polled::Revoking {
            partitions,
            lost: false,
        }))
    }

    fn report(&self, code: Code, reason: &str, is_fatal: bool) -> Result<()> {
        if is_fatal
            || SKIPS_RECORDS.contains(&code)
            || self.ends.is_some() && NEEDS_A_PERSON.contains(&code)
        {
            bail!("Kafka cannot be read any further: {reason}");
        }
        if code != Code::AllBrokersDown && self.log.allows("messages from Kafka") {
            tracing::warn!("Kafka: {reason}");
        }
        Ok(())
    }

    /// None where reading can go on.
    fn handle(
        &mut self,
        happened: ConsumerEvent<'_>,
        take: &mut dyn FnMut(&Record<'_>) -> bool,
    ) -> Result<Option<Polled>> {
        /// Syslog's level for a warning.
        const WARNING: i32 = 4;

        match happened {
            ConsumerEvent::Record(record) => {
                return Ok(
                    match self.advance(
                        record.topic,
                        record.partition,
                        record.offset..record.offset + 1,
                    )? {
                        Some(end) if end <= record.offset => Some(Polled::Passed(
                            Partition::new(record.topic, record.partition),
                            end,
                        )),
                        reached => reached.and_then(|_| (!take(&record)).then_some(Polled::Busy)),
                    },
                );
            }
            ConsumerEvent::End(partition, offset) => {
                return Ok(self
                    .advance(&partition.topic, partition.index, offset..offset)?
                    .map(|offset| Polled::Passed(partition, offset)));
            }
            ConsumerEvent::Assign(partitions) => return self.assign(Some(partitions)).map(Some),
            ConsumerEvent::Revoke(partitions) => {
                self.unanswered = Some(Rebalance::Revoke(partitions.clone()));
                return Ok(Some(Polled::Revoking {
                    partitions,
                    lost: self.consumer().assignment_lost(),
                }));
            }
            ConsumerEvent::Error {
                code,
                reason,
                is_fatal,
            } => self.report(code.into(), &reason, is_fatal)?,
            ConsumerEvent::Log { level, text, .. } if level > WARNING => {
                tracing::debug!("Kafka: {text}")
            }
            // A failed connection also comes as an error.
            ConsumerEvent::Log { facility, text, .. } if facility != "FAIL" => {
                self.report(Code::NoError, &text, false)?
            }
            ConsumerEvent::Log { .. } | ConsumerEvent::Other => {}
        }
        Ok(None)
    }
}

impl Source for Kafka {
    fn poll(&mut self, take: &mut dyn FnMut(&Record<'_>) -> bool) -> Result<Polled> {
        if let Some(polled) = self.interruption()? {
            return Ok(polled);
        }
        let mut next: fn(&Queue) -> _ = Queue::next;
        while let Some(mut event) = self.queue.as_ref().and_then(next) {
            if let Some(polled) = self.handle(event.read(), take)? {
                return Ok(polled);
            }
            next = Queue::following;
        }
        Ok(Polled::Idle)
    }

    fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    fn pause(&mut self, partitions: &[Partition]) -> Result<()> {
        Ok(self.consumer().pause(&list(partitions))?)
    }

    fn resume(&mut self, partitions: &[(Partition, Option<i64>)]) -> Result<()> {
        let consumer = self.consumer().clone();
        for (partition, offset) in partitions {
            let Some(read_position) = self.read_positions.get(&partition.topic, partition.index)
            else {
                continue;
            };
            if let Some(offset) = *offset {
                (read_position.next, read_position.is_done) = (Some(offset), false);
                let seek = consumer.seek(
                    &partition.topic,
                    partition.index,
                    Offset::Offset(offset),
                    TIMEOUT,
                );
                seek.with_context(|| format!("cannot go back to {partition}@{offset}"))?;
            }
            if !read_position.is_done {
                consumer.resume(&list([partition]))?;
            }
        }
        Ok(())
    }

    fn give_up(&mut self, partitions: &[Partition]) -> Result<()> {
        for partition in partitions {
            self.read_positions
                .entry(&partition.topic, partition.index)
                .1
                .is_done = true;
            self.ends
                .iter_mut()
                .for_each(|ends| ends.retain(|other, _| other.topic != partition.topic));
        }
        self.pause(partitions)
    }

    fn is_exhausted(&self) -> bool {
        self.ends.is_some()
            && self.is_assigned
            && self.unanswered.is_none()
            && self.reloading.is_none()
            && self
                .read_positions
                .iter()
                .all(|(_, read_position)| read_position.is_done)
    }

    fn is_complete(&mut self) -> bool {
        let consumer = self.consumer().clone();
        let ends = self.ends.iter().flatten();
        let others: Vec<_> = ends
            .filter(|(it, _)| self.read_positions.get(&it.topic, it.index).is_none())
            .collect();
        offsets::committed(&consumer, others.iter().map(|(partition, _)| *partition)).is_ok_and(
            |committed| {
                others.iter().all(|(partition, end)| {
                    committed.get(partition).is_some_and(|it| {
                        it.commit.cursor.offset >= **end && it.commit.batch.is_none()
                    })
                })
            },
        )
    }

    fn commit(&mut self, commits: Vec<(Partition, Commit)>) {
        self.commits.as_ref().inspect(|it| it.add(commits));
    }

    fn is_committed(&self, partitions: &[Partition]) -> bool {
        self.commits
            .as_ref()
            .is_none_or(|commits| commits.is_committed(partitions))
    }

    fn await_commits(&mut self, deadline: Instant) -> Result<()> {
        Ok(self
            .commits
            .as_ref()
            .map_or(Ok(()), |commits| commits.wait(deadline))?)
    }

    fn release(&mut self, revoked: &[Partition], reloaded: &[Partition]) -> Result<bool> {
        let all = [revoked, reloaded].concat();
        if self
            .commits
            .as_ref()
            .is_some_and(|commits| !commits.forget(&all))
        {
            return Ok(false);
        }
        self.read_positions.remove(&all);
        // With no rebalance to answer, the partitions are those of a topic that was created again.
        let (mut kept, wait) = match self.unanswered.take() {
            Some(_) => (reloaded.to_vec(), FENCE),
            None => (all, Duration::ZERO),
        };
        kept.extend(
            self.reloading
                .take()
                .into_iter()
                .flat_map(|(earlier, _)| earlier)
                .filter(|it| !revoked.contains(it)),
        );
        self.pause(&kept)?;
        self.reloading =
            (!kept.is_empty() || wait.is_zero()).then(|| (kept, Instant::now() + wait));
        if !wait.is_zero() {
            client::unassign(self.consumer(), &list(revoked))?;
        }
        Ok(true)
    }

    fn history(&self) -> Option<Arc<dyn SourceHistory>> {
        self.history.clone().map(|history| history as _)
    }
}

impl Drop for Kafka {
    /// Leaves the group, so that its other members need not wait. With the brokers gone that would never end.
    fn drop(&mut self) {
        let Some(consumer) = self.consumer.take() else {
            return;
        };
        let _ = match self.unanswered.take() {
            Some(Rebalance::Assign(partitions)) => client::assign(&consumer, &list(&partitions)),
            Some(Rebalance::Revoke(partitions)) => client::unassign(&consumer, &list(&partitions)),
            None => Ok(()),
        };
        (self.queue, self.commits, self.following) = (None, None, None);
        let (closed, done) = crossbeam_channel::bounded::<()>(0);
        std::thread::spawn(move || {
            if consumer.close_queue().is_ok() {
                while !consumer.closed() {
                    consumer.poll(Duration::from_millis(10));
                }
            }
            drop((consumer, closed));
        });
        let _ = done.recv_timeout(Duration::from_secs(3));
    }
}
