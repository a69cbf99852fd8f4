//! Topics, records and offsets on a real Kafka: a node of our own, or the cluster that WASMHOUSE_TEST_BROKERS names.

use crate::broker::Broker;
use crate::cdc::Event;
use crate::wait_for;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use std::cell::RefCell;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(60);

thread_local! {
    static OWN: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Makes all that this thread does go to a broker of its own, or with None to the shared one again.
pub fn use_brokers(brokers: Option<String>) {
    OWN.set(brokers);
}

pub fn brokers() -> String {
    static SHARED: LazyLock<Broker> = LazyLock::new(|| Broker::start(&[], ""));
    let chosen = OWN
        .with_borrow(Clone::clone)
        .or(std::env::var("WASMHOUSE_TEST_BROKERS").ok());
    chosen.unwrap_or_else(|| SHARED.address.clone())
}

pub fn client() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers());
    config
}

fn admin<T, F: Future<Output = Result<T, KafkaError>>>(
    call: impl FnOnce(&AdminClient<DefaultClientContext>) -> F,
) -> T {
    let admin = client().create().unwrap();
    let mut answer = std::pin::pin!(call(&admin));
    loop {
        if let Poll::Ready(answer) = answer
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            return answer.expect("Kafka answers");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn await_partitions(topic: &str, partitions: i32) {
    let client: BaseConsumer = client().create().unwrap();
    wait_for("the topic", || {
        (0..partitions).all(|index| {
            client
                .fetch_watermarks(topic, index, Duration::from_secs(1))
                .is_ok()
        })
    });
}

pub fn create_topic(topic: &str, partitions: i32) {
    let new = [NewTopic::new(topic, partitions, TopicReplication::Fixed(1))];
    // One of this name may still be on its way out.
    wait_for("a new topic", || {
        admin(|admin| admin.create_topics(&new, &AdminOptions::new()))[0].is_ok()
    });
    await_partitions(topic, partitions);
}

pub fn grow_topic(topic: &str, partitions: i32) {
    let new = [NewPartitions::new(topic, partitions as usize)];
    admin(|admin| admin.create_partitions(&new, &AdminOptions::new()))
        .remove(0)
        .unwrap();
    await_partitions(topic, partitions);
}

pub fn delete_topic(topic: &str) {
    let topics = [topic];
    admin(|admin| admin.delete_topics(&topics, &AdminOptions::new()))
        .remove(0)
        .unwrap();
}

/// Removes the first partition's records below `offset`, as retention does.
pub fn delete_records(topic: &str, offset: i64) {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(offset))
        .unwrap();
    admin(|admin| admin.delete_records(&list, &AdminOptions::new()));
}

/// Moves a stopped group in the first partition, as `kafka-consumer-groups --reset-offsets` does.
pub fn reset_offset(group: &str, topic: &str, offset: i64, metadata: &str) {
    let client: BaseConsumer = client().set("group.id", group).create().unwrap();
    let mut list = TopicPartitionList::new();
    let mut element = list.add_partition(topic, 0);
    element.set_offset(Offset::Offset(offset)).unwrap();
    element.set_metadata(metadata);
    wait_for("the group to be empty", || {
        client.commit(&list, CommitMode::Sync).is_ok()
    });
}

/// The group's offset and its metadata, for each partition. None is committed where the offset is 0.
pub fn committed(group: &str, topic: &str, partitions: i32) -> Vec<(i64, String)> {
    let client: BaseConsumer = client().set("group.id", group).create().unwrap();
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions - 1);
    let offsets = client.committed_offsets(list, TIMEOUT).unwrap();
    let offset = |offset| {
        if let Offset::Offset(offset) = offset {
            offset
        } else {
            0
        }
    };
    offsets
        .elements()
        .iter()
        .map(|it| (offset(it.offset()), it.metadata().to_owned()))
        .collect()
}

pub struct Strict;

impl ClientContext for Strict {}

impl ProducerContext for Strict {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        assert!(
            result.is_ok(),
            "Kafka did not take a record: {:?}",
            result.as_ref().err().map(|(error, _)| error)
        );
    }
}

pub struct Producer(pub BaseProducer<Strict>);

impl Producer {
    pub fn new(properties: &[(&str, &str)]) -> Self {
        let mut config = client();
        config
            .set("enable.idempotence", "true")
            .set("message.max.bytes", "30000000");
        properties
            .iter()
            .for_each(|(name, value)| _ = config.set(*name, *value));
        Self(config.create_with_context(Strict).unwrap())
    }

    /// With no partition in the event, its key chooses one.
    pub fn send(&self, topic: &str, event: &Event) {
        let header = |all: OwnedHeaders, (key, value): &(String, Vec<u8>)| {
            all.insert(Header {
                key,
                value: Some(value),
            })
        };
        let mut record = BaseRecord {
            key: event.key.as_deref(),
            payload: event.value.as_deref(),
            partition: event.partition,
            timestamp: event.timestamp_ms,
            headers: (!event.headers.is_empty())
                .then(|| event.headers.iter().fold(OwnedHeaders::new(), header)),
            ..BaseRecord::to(topic)
        };
        while let Err((error, unsent)) = self.0.send(record) {
            assert_eq!(
                error,
                KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)
            );
            self.0.poll(Duration::from_millis(20));
            record = unsent;
        }
    }

    pub fn flush(&self) {
        self.0.flush(TIMEOUT).unwrap();
    }
}

pub fn produce(topic: &str, events: impl IntoIterator<Item = Event>) {
    let producer = Producer::new(&[]);
    events
        .into_iter()
        .for_each(|event| producer.send(topic, &event));
    producer.flush();
}
