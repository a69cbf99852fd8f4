//! A real Apache Kafka: one KRaft node.

use crate::process::{Server, free_port};
use crate::provided;
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

/// `more` are jars beside Kafka's own.
pub fn java(class: &str, options: &[String], more: &[PathBuf]) -> Command {
    let jars = [provided("WASMHOUSE_TEST_KAFKA_LIBS", "Apache Kafka's jars").join("*")];
    let mut java = Command::new("java");
    java.args([
        "-Xmx1g",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    ]);
    java.args(options)
        .arg("-cp")
        .arg(std::env::join_paths(jars.iter().chain(more)).unwrap())
        .arg(class);
    java
}

pub struct Broker {
    /// Of its plain listener.
    pub address: String,
    command: Command,
    folder: PathBuf,
    server: Option<Server>,
    /// Removes the folder, even after a static.
    _sweeper: Server,
}

impl Broker {
    /// `listeners` are further ones, such as `SSL://localhost:9093`.
    pub fn start(listeners: &[String], settings: &str) -> Self {
        Self::start_with(listeners, settings, &[], &[])
    }

    /// With options for Java, and arguments for formatting the node's folder.
    pub fn start_with(
        listeners: &[String],
        settings: &str,
        options: &[String],
        format: &[&str],
    ) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("wasmhouse-kafka-")
            .tempdir()
            .unwrap()
            .keep();
        let _sweeper = Server::start(
            &Command::new("cat"),
            folder.join("sweeper.log"),
            Some(&folder),
        );
        let (address, controller) = (
            format!("127.0.0.1:{}", free_port()),
            format!("127.0.0.1:{}", free_port()),
        );
        let (file, listeners) = (
            folder.join("server.properties"),
            [&[format!("PLAINTEXT://{address}")], listeners]
                .concat()
                .join(","),
        );
        let text = format!(
            "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@{controller}\n\
             listeners={listeners},CONTROLLER://{controller}\ncontroller.listener.names=CONTROLLER\n\
             listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL\n\
             advertised.listeners={listeners}\nlog.dirs={}\nauto.create.topics.enable=false\n\
             offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\n\
             transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\ntransaction.state.log.num.partitions=1\n\
             group.initial.rebalance.delay.ms=0\ngroup.min.session.timeout.ms=1000\n\
             message.max.bytes=30000000\nlog.retention.ms=-1\nlog.message.timestamp.after.max.ms=9223372036854775807\n{settings}\n",
            folder.join("data").display()
        );
        std::fs::write(&file, text).unwrap();
        let mut tool = java("kafka.tools.StorageTool", &[], &[]);
        tool.args([
            "format",
            "--cluster-id",
            "d2FzbWhvdXNlLXRlc3RzLg",
            "--config",
        ])
        .arg(&file)
        .args(format);
        let formatted = tool.output().expect("Kafka needs Java");
        assert!(
            formatted.status.success(),
            "Kafka's folder was not formatted: {formatted:?}"
        );
        let mut command = java("kafka.Kafka", options, &[]);
        command.arg(file);
        let mut broker = Self {
            address,
            command,
            folder,
            server: None,
            _sweeper,
        };
        broker.restart();
        broker
    }

    /// Kills it first, if it runs.
    pub fn restart(&mut self) {
        self.server = None;
        let server = Server::start(&self.command, self.folder.join("log"), None);
        let client: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", &self.address)
            .create()
            .unwrap();
        server.wait_until("Kafka", || {
            client
                .fetch_metadata(None, Duration::from_secs(1))
                .is_ok_and(|it| !it.brokers().is_empty())
        });
        self.server = Some(server);
    }
}
