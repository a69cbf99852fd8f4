//! Topics, records and offsets on a real Kafka: a node of our own, or the cluster that WASMHOUSE_TEST_BROKERS names.

mod connection;
mod groups;
mod producer;
mod rights;
mod topics;

pub use connection::{brokers, client, use_brokers};
pub use groups::{Commit, commit_for, committed, reset_offset};
pub use producer::{Producer, produce};
pub use rights::{AUTHORIZER, Resource, Right, grant};
pub use topics::{create_topic, delete_records, delete_topic, grow_topic, replace_topic, topic_id};
