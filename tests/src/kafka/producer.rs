//! Produces records, and fails the test if Kafka does not take one.

use super::connection::client;
use crate::cdc::Event;
use crate::wait_for;
use rdkafka::ClientContext;
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use std::time::Duration;

pub struct PanicOnFailure;

impl ClientContext for PanicOnFailure {}

impl ProducerContext for PanicOnFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            panic!("Kafka did not take a record: {error}");
        }
    }
}

pub struct Producer {
    pub client: BaseProducer<PanicOnFailure>,
}

impl Producer {
    /// It is idempotent unless `properties` say otherwise, so a broker that restarts gets no record twice.
    pub fn new(properties: &[(&str, &str)]) -> Self {
        let mut config = client();
        config.set("enable.idempotence", "true");
        config.set("message.max.bytes", "30000000");
        for (name, value) in properties {
            config.set(*name, *value);
        }
        Self {
            client: config.create_with_context(PanicOnFailure).unwrap(),
        }
    }

    /// Queues an event, and blocks while the queue is full. If the event has no partition, its key chooses one.
    pub fn send(&self, topic: &str, event: &Event) {
        let mut record = BaseRecord {
            key: event.key.as_deref(),
            payload: event.value.as_deref(),
            partition: event.partition,
            timestamp: event.timestamp_ms,
            headers: headers_of(event),
            ..BaseRecord::to(topic)
        };
        while let Err((error, unsent)) = self.client.send(record) {
            let queue_is_full = KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull);
            assert_eq!(error, queue_is_full);
            self.client.poll(Duration::from_millis(20));
            record = unsent;
        }
    }

    /// Blocks until Kafka has acknowledged every record.
    pub fn flush(&self) {
        // Given a long timeout, rdkafka looks only every 100 ms.
        wait_for("Kafka to take the records", || {
            self.client.flush(Duration::from_millis(10)).is_ok()
        });
    }
}

fn headers_of(event: &Event) -> Option<OwnedHeaders> {
    if event.headers.is_empty() {
        return None;
    }
    let mut headers = OwnedHeaders::new();
    for (key, value) in &event.headers {
        let value = Some(value);
        headers = headers.insert(Header { key, value });
    }
    Some(headers)
}

/// Returns when Kafka has the events, in their order. The broker has to stay up meanwhile.
pub fn produce(topic: &str, events: impl IntoIterator<Item = Event>) {
    // An idempotent producer waits half a second before it asks for its id. One request at a time keeps the order too.
    let producer = Producer::new(&[("enable.idempotence", "false"), ("max.in.flight", "1")]);
    for event in events {
        producer.send(topic, &event);
    }
    producer.flush();
}
