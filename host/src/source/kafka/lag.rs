//! Measures how far the group's committed offsets are behind the ends of its topics.
//!
//! It has a client of its own, outside the group, so it also sees partitions that are paused or that nobody reads.

use super::consumer::{Consumer, TIMEOUT};
use super::{client, offsets, topics, watermarks};
use anyhow::Result;
use rdkafka::error::KafkaResult;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::config;
use wasmhouse_core::config::TopicMatch;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Partition;

/// A large cluster's list of topics is costly to ask for.
const LIST_EVERY: Duration = Duration::from_secs(15);

pub struct Lag {
    consumer: Arc<Consumer>,
    brokers: String,
    wanted: Vec<TopicMatch>,
    listing: Option<Listing>,
}

struct Listing {
    partitions: Vec<Partition>,
    listed_at: Instant,
}

impl Lag {
    pub fn new(config: &config::Kafka) -> Result<Self> {
        Ok(Self {
            consumer: client::connect(config, None)?,
            brokers: config.brokers.clone(),
            wanted: config.topics.clone(),
            listing: None,
        })
    }

    /// How many offsets each partition has beyond the group's committed one. It blocks.
    pub fn measure(&mut self) -> Result<Vec<(Partition, u64)>, Problem> {
        // Drops this client's errors, which would pile up. The consumer in the group logs the same ones.
        while self.consumer.poll(Duration::ZERO).is_some() {}
        let had_listing = self.listing.is_some();
        let mut lags = self.ask();
        if lags.is_err() && had_listing {
            // A topic may have been deleted since the listing, which the failure has discarded.
            lags = self.ask();
        }
        lags.map_err(|error| {
            Problem::new(
                format!("Kafka at {} does not answer: {error}", self.brokers),
                "check the brokers and the network; reading goes on by itself when they are back",
            )
        })
    }

    fn ask(&mut self) -> KafkaResult<Vec<(Partition, u64)>> {
        let listing = self.take_listing()?;
        let watermarks = watermarks::fetch(&self.consumer, &listing.partitions)?;
        let committed = offsets::committed(&self.consumer, &listing.partitions)?;
        self.listing = Some(listing);

        let mut lags = Vec::new();
        for (partition, end) in watermarks.high {
            let mut next = watermarks.low.get(&partition).copied().unwrap_or(0);
            // An offset beyond the end is from before its topic was created again.
            if let Some(stored) = committed.get(&partition)
                && stored.commit.cursor.offset <= end
            {
                next = next.max(stored.commit.cursor.offset);
            }
            lags.push((partition, (end - next).max(0) as u64));
        }
        Ok(lags)
    }

    /// The last listing if it is recent and found something, and else a new one.
    fn take_listing(&mut self) -> KafkaResult<Listing> {
        if let Some(listing) = self.listing.take()
            && listing.listed_at.elapsed() < LIST_EVERY
            && !listing.partitions.is_empty()
        {
            return Ok(listing);
        }
        Ok(Listing {
            listed_at: Instant::now(),
            partitions: topics::partitions(&self.consumer, &self.wanted, TIMEOUT / 2)?,
        })
    }
}
