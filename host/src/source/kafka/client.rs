//! Sets up librdkafka.

use super::oauth;
use crate::allocator;
use crate::source::Wake;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use wasmhouse_core::config;
use wasmhouse_core::problem::Usage;

pub type Consumer = BaseConsumer<Closing>;

const DEFAULTS: [(&str, &str); 7] = [
    ("client.id", "wasmhouse"),
    ("auto.offset.reset", "earliest"),
    ("enable.auto.offset.store", "false"),
    // It limits the size of a fetch too.
    ("queued.max.messages.kbytes", "8192"),
    // By default a full queue stops fetching for a second, in which it runs dry.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];
/// Enough records with schemas for a full chunk, however many partitions take turns.
const PARTITION_FETCH_BYTES: &str = "4194304";
/// Kafka's newer group protocol leaves these to the broker.
const CLASSIC_GROUP_DEFAULTS: [(&str, &str); 3] = [
    // How long the partitions of a killed process stand still.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    // `range` would give every one-partition topic, which is Debezium's default, to the same member.
    ("partition.assignment.strategy", "roundrobin,range"),
];

/// Serves the consumer only while it closes. Until then its events are read directly, and a rebalance waits to be
/// answered, which leaves time to store and commit what was read.
#[derive(Default)]
pub struct Closing {
    /// Whether the cluster names one of its brokers as the one to ask about topics, which a mock does not.
    pub has_controller: AtomicBool,
}

impl ClientContext for Closing {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, _: KafkaError, _: &str) {}
}

impl ConsumerContext for Closing {}

/// A client that is signed in. It calls `wake` whenever its empty queue gets an event.
pub fn connect(config: &config::Kafka, wake: Option<Wake>) -> anyhow::Result<Arc<Consumer>> {
    let mut consumer = create(config)?;
    if let Some(wake) = wake {
        consumer.set_nonempty_callback(move || wake());
    }
    let consumer = Arc::new(consumer);
    oauth::sign_in(&consumer, config)?;
    Ok(consumer)
}

fn create(config: &config::Kafka) -> Result<Consumer, Usage> {
    let property = |name: &str| config.properties.get(name).map(|value| value.expose());
    if property("enable.auto.commit").is_some_and(|value| value != "false") {
        return Err(Usage::new(
            "enable.auto.commit would commit records that are not stored yet",
            "remove it from `properties` under [kafka]",
        ));
    }
    allocator::keep_fetch_buffers();
    let mut client = ClientConfig::new();
    let is_classic = property("group.protocol") != Some("consumer");
    for (name, value) in DEFAULTS
        .iter()
        .chain(CLASSIC_GROUP_DEFAULTS.iter().filter(|_| is_classic))
    {
        client.set(*name, *value);
    }
    // Of the two names for this, either could win if both were set.
    if property("fetch.message.max.bytes").is_none() {
        client.set("max.partition.fetch.bytes", PARTITION_FETCH_BYTES);
    }
    client
        .set("bootstrap.servers", &config.brokers)
        .set("group.id", &config.group)
        .set("enable.auto.commit", "false");
    for (name, value) in config
        .properties
        .iter()
        .filter(|(name, _)| !oauth::PROPERTIES.contains(&name.as_str()))
    {
        client.set(name, value.expose());
    }
    client.set("enable.partition.eof", "true");
    if starts_at_end(config) {
        client.set("auto.offset.reset", "earliest");
    }
    client.set_log_level(if property("debug").is_some() {
        RDKafkaLogLevel::Debug
    } else {
        RDKafkaLogLevel::Warning
    });
    client
        .create_with_context(Closing::default())
        .map_err(|error| {
            // The error's own text would show the property's value.
            let reason = match error {
                KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => {
                    reason
                }
                other => other.to_string(),
            };
            Usage::new(
                format!("the Kafka client refuses its settings: {reason}"),
                "correct `properties` under [kafka]",
            )
        })
}

/// Whether a partition with no commit is read from its end. librdkafka is not told, since it would also jump there
/// when a committed offset has aged out.
pub fn starts_at_end(config: &config::Kafka) -> bool {
    config
        .properties
        .get("auto.offset.reset")
        .is_some_and(|it| matches!(it.expose(), "latest" | "largest" | "end"))
}

fn is_cooperative(consumer: &Consumer) -> bool {
    matches!(
        consumer.rebalance_protocol(),
        RebalanceProtocol::Cooperative
    )
}

/// Lets a rebalance that brings partitions go on.
pub fn assign(consumer: &Consumer, starts: &TopicPartitionList) -> KafkaResult<()> {
    if is_cooperative(consumer) {
        consumer.incremental_assign(starts)
    } else {
        consumer.assign(starts)
    }
}

/// Lets one that takes partitions go on.
pub fn unassign(consumer: &Consumer, partitions: &TopicPartitionList) -> KafkaResult<()> {
    if is_cooperative(consumer) {
        consumer.incremental_unassign(partitions)
    } else {
        consumer.unassign()
    }
}
