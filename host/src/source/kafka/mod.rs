//! Reads Kafka, as a member of a consumer group or outside one.
//!
//! `source` is the way in. It takes `events` from librdkafka, tracks each partition in `positions`, answers the group
//! in `rebalance`, and hands offsets to the thread in `commits`.

mod client;
mod commits;
mod consumer;
mod ends;
mod errors;
mod events;
mod history;
mod lag;
mod oauth;
mod offsets;
mod positions;
mod properties;
mod read_position;
mod rebalance;
mod records;
mod settings;
mod source;
mod topic_ids;
mod topics;
mod watermarks;

pub use lag::Lag;
pub use source::{Kafka, Reading};
