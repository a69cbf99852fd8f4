//! Measures how far the group's committed offsets are behind the ends of its topics.
//!
//! It has a client of its own, outside the group, so it also sees partitions that are paused or that nobody reads.
//! librdkafka fails a whole request for offsets if one partition in it fails. So each leader is asked apart, and a
//! broker that is down, or a topic that is just being created or deleted, hides no other partition's lag.

use super::consumer::{Consumer, TIMEOUT};
use super::{client, offsets, topics, watermarks};
use crate::status::{Backlog, Measurement};
use anyhow::Result;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::config;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Partition;

/// A large cluster's list of topics is costly to ask for.
const LIST_EVERY: Duration = Duration::from_secs(15);
/// These mean that the broker itself is away, so that asking it for fewer partitions would only take longer.
const BROKER_IS_AWAY: [Code; 4] = [
    Code::OperationTimedOut,
    Code::TimedOutQueue,
    Code::BrokerTransportFailure,
    Code::AllBrokersDown,
];

/// The offsets that each partition holds, or why its leader did not say.
type Extents = BTreeMap<Partition, Result<Range<i64>, Problem>>;

pub struct Lag {
    consumer: Arc<Consumer>,
    brokers: String,
    wanted: Vec<TopicMatch>,
    /// The wanted partitions as they were last listed, by the ID of their leader.
    by_leader: BTreeMap<i32, Vec<Partition>>,
    next_listing: Instant,
}

impl Lag {
    pub fn new(config: &config::Kafka) -> Result<Self> {
        Ok(Self {
            consumer: client::connect(config, None)?,
            brokers: config.brokers.clone(),
            wanted: config.topics.clone(),
            by_leader: BTreeMap::new(),
            next_listing: Instant::now(),
        })
    }

    /// Measures each partition. It blocks, and fails only if no broker answers.
    pub fn measure(&mut self) -> Result<Vec<(Partition, Measurement)>, Problem> {
        // Drops this client's errors, which would pile up. The consumer in the group logs the same ones.
        while self.consumer.poll(Duration::ZERO).is_some() {}
        let extents = self.extents().map_err(|error| {
            Problem::new(
                format!("Kafka at {} does not answer: {error}", self.brokers),
                "check the brokers and the network; reading goes on by itself when they are back",
            )
        })?;
        let commits = offsets::committed(&self.consumer, extents.keys());

        let mut measurements = Vec::new();
        for (partition, extent) in extents {
            let measurement = match &commits {
                Ok(commits) => {
                    let committed = commits
                        .get(&partition)
                        .map(|stored| stored.commit.cursor.offset);
                    let backlog = extent.map(|extent| backlog(extent, committed));
                    Measurement { committed, backlog }
                }
                Err(error) => Measurement {
                    committed: None,
                    backlog: Err(no_commits(error)),
                },
            };
            measurements.push((partition, measurement));
        }
        Ok(measurements)
    }

    /// Fails if no leader answers, and two requests for the list of topics fail too.
    fn extents(&mut self) -> KafkaResult<Extents> {
        let is_listing_due = self.next_listing <= Instant::now() || self.by_leader.is_empty();
        let is_just_listed = is_listing_due && self.list().is_ok();
        let extents = self.ask_leaders();
        if extents.values().any(Result::is_err) {
            // A leader may have changed, or a topic may have been deleted.
            self.next_listing = Instant::now();
        }
        if is_just_listed || extents.values().any(Result::is_ok) {
            return Ok(extents);
        }
        // A request that went to a broker just as it died waits there until its timeout. The next goes to another.
        if is_listing_due || self.list().is_err() {
            self.list()?;
        }
        Ok(self.ask_leaders())
    }

    /// After an error, the earlier list stays.
    fn list(&mut self) -> KafkaResult<()> {
        let leaders = topics::leaders(&self.consumer, &self.wanted, TIMEOUT / 2)?;
        self.by_leader.clear();
        for (partition, leader) in leaders {
            self.by_leader.entry(leader).or_default().push(partition);
        }
        self.next_listing = Instant::now() + LIST_EVERY;
        Ok(())
    }

    /// Asks all at once, so that their timeouts do not add up.
    fn ask_leaders(&self) -> Extents {
        let consumer = &*self.consumer;
        std::thread::scope(|scope| {
            let mut requests = Vec::new();
            for partitions in self.by_leader.values() {
                requests.push(scope.spawn(move || ask_leader(consumer, partitions)));
            }
            let answers = requests.into_iter().map(|request| request.join());
            answers
                .flat_map(|answer| answer.expect("asking does not panic"))
                .collect()
        })
    }
}

/// `partitions` are sorted, and have one leader. If that refuses some of them, it is asked for each half in turn.
fn ask_leader(consumer: &Consumer, partitions: &[Partition]) -> Extents {
    let answer = watermarks::fetch(consumer, partitions);
    if let Err(error) = &answer
        && is_refusal(error)
        && partitions.len() > 1
    {
        let (first, second) = partitions.split_at(partitions.len() / 2);
        let mut extents = ask_leader(consumer, first);
        extents.extend(ask_leader(consumer, second));
        return extents;
    }
    let extent = |partition: &Partition| match &answer {
        Ok(marks) => match (marks.low.get(partition), marks.high.get(partition)) {
            (Some(low), Some(high)) => Ok(*low..*high),
            _ => Err(no_extent(partition, "it has no leader")),
        },
        Err(error) => Err(no_extent(partition, &error.to_string())),
    };
    partitions
        .iter()
        .map(|partition| (partition.clone(), extent(partition)))
        .collect()
}

fn is_refusal(error: &KafkaError) -> bool {
    error
        .rdkafka_error_code()
        .is_some_and(|code| !BROKER_IS_AWAY.contains(&code))
}

fn backlog(extent: Range<i64>, committed: Option<i64>) -> Backlog {
    // An offset beyond the end is from before its topic was created again.
    let next = match committed {
        Some(committed) if committed <= extent.end => committed.max(extent.start),
        _ => extent.start,
    };
    Backlog {
        next,
        end: extent.end,
    }
}

fn no_extent(partition: &Partition, reason: &str) -> Problem {
    Problem::new(
        format!("Kafka does not say where {partition} ends: {reason}"),
        "check the broker that leads the partition",
    )
    .with_code("no-leader")
}

fn no_commits(error: &KafkaError) -> Problem {
    Problem::new(
        format!("Kafka does not give the group's offsets: {error}"),
        "check the group's coordinator, and the user's rights on the group",
    )
    .with_code("no-group-offsets")
}
