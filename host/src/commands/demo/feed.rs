//! The demo's Kafka, which is librdkafka's mock cluster, and the changes that are written to it.

use anyhow::{Context, Result};
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use serde_json::{Value, json};
use std::time::Duration;

pub const TOPIC: &str = "mysql_person.testdb.person";
/// What Debezium made of three inserts, a delete and an update in MySQL.
const CAPTURED: &str = include_str!("../../../../tests/cdc/person/events.schema.jsonl");
const NAMES: [&str; 8] = [
    "ada", "grace", "linus", "barbara", "dennis", "radia", "ken", "frances",
];

pub struct Feed {
    producer: BaseProducer,
    cluster: MockCluster<'static, DefaultProducerContext>,
    /// The key and value of a captured insert, to make more from.
    pattern: [Value; 2],
    pub last_id: u64,
}

impl Feed {
    pub fn start() -> Result<Self> {
        let cluster = MockCluster::new(1)?;
        cluster.create_topic(TOPIC, 1, 1)?;
        let producer = ClientConfig::new()
            .set("bootstrap.servers", cluster.bootstrap_servers())
            .create()?;
        let first: Value =
            serde_json::from_str(CAPTURED.lines().next().context("no captured changes")?)?;
        let parse = |part: &str| serde_json::from_str(first[part].as_str().unwrap_or_default());
        Ok(Self {
            producer,
            cluster,
            pattern: [parse("key")?, parse("payload")?],
            last_id: 100,
        })
    }

    pub fn brokers(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    fn send(&self, key: Option<&str>, value: Option<&str>) -> Result<()> {
        self.producer
            .send(BaseRecord {
                key,
                payload: value,
                ..BaseRecord::to(TOPIC)
            })
            .map_err(|(error, _)| error)?;
        Ok(self.producer.flush(Duration::from_secs(10))?)
    }

    pub fn send_captured(&self) -> Result<()> {
        CAPTURED.lines().try_for_each(|line| {
            let event: Value = serde_json::from_str(line)?;
            self.send(event["key"].as_str(), event["payload"].as_str())
        })
    }

    /// Sends the insert of one more person.
    pub fn send_next(&mut self) -> Result<()> {
        self.last_id += 1;
        let [key, value] = &mut self.pattern;
        key["payload"]["id"] = self.last_id.into();
        let name = NAMES[self.last_id as usize % NAMES.len()];
        value["payload"]["after"] = json!({"created_at": jiff::Timestamp::now().as_second() * 1000, "id": self.last_id, "name": name});
        self.send(
            Some(&self.pattern[0].to_string()),
            Some(&self.pattern[1].to_string()),
        )
    }
}
