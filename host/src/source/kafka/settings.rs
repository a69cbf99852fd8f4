//! librdkafka's properties: our defaults, then the user's, then those that wasmhouse depends on.

use super::oauth;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use wasmhouse_core::config;
use wasmhouse_core::problem::Usage;

const DEFAULTS: [(&str, &str); 7] = [
    ("client.id", "wasmhouse"),
    ("auto.offset.reset", "earliest"),
    ("enable.auto.offset.store", "false"),
    // This also limits the size of a fetch.
    ("queued.max.messages.kbytes", "8192"),
    // By default a full queue stops fetching for a second, in which the queue runs empty.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];
/// Enough for a full chunk of records that carry their schemas, however many partitions take turns.
const PARTITION_FETCH_BYTES: &str = "4194304";
/// Kafka's newer group protocol leaves these to the broker.
const CLASSIC_GROUP_DEFAULTS: [(&str, &str); 3] = [
    // The partitions of a killed process are not read for this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    // `range` would give every one-partition topic, which is Debezium's default, to the same member.
    ("partition.assignment.strategy", "roundrobin,range"),
];

pub fn client_config(config: &config::Kafka) -> Result<ClientConfig, Usage> {
    let property = |name: &str| config.properties.get(name).map(|value| value.expose());
    if property("enable.auto.commit").is_some_and(|value| value != "false") {
        return Err(Usage::new(
            "enable.auto.commit would commit records that are not stored yet",
            "remove it from `properties` under [kafka]",
        ));
    }

    let mut client = ClientConfig::new();
    for (name, value) in DEFAULTS {
        client.set(name, value);
    }
    if property("group.protocol") != Some("consumer") {
        for (name, value) in CLASSIC_GROUP_DEFAULTS {
            client.set(name, value);
        }
    }
    // librdkafka has two names for this property, and either could win if both were set.
    if property("fetch.message.max.bytes").is_none() {
        client.set("max.partition.fetch.bytes", PARTITION_FETCH_BYTES);
    }
    client.set("bootstrap.servers", &config.brokers);
    client.set("group.id", &config.group);
    client.set("enable.auto.commit", "false");

    for (name, value) in &config.properties {
        if !oauth::PROPERTIES.contains(&name.as_str()) {
            client.set(name, value.expose());
        }
    }

    client.set("enable.partition.eof", "true");
    if starts_at_end(config) {
        // With "latest", librdkafka would also skip to the end when a committed offset has aged out.
        client.set("auto.offset.reset", "earliest");
    }
    client.set_log_level(match property("debug") {
        Some(_) => RDKafkaLogLevel::Debug,
        None => RDKafkaLogLevel::Warning,
    });
    Ok(client)
}

/// Whether a partition with no committed offset is read from its end. wasmhouse does that itself.
pub fn starts_at_end(config: &config::Kafka) -> bool {
    let reset = config.properties.get("auto.offset.reset");
    reset.is_some_and(|reset| matches!(reset.expose(), "latest" | "largest" | "end"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(properties: &str) -> config::Kafka {
        toml::from_str(&format!("[properties]\n{properties}")).unwrap()
    }

    fn value(properties: &str, name: &str) -> Option<String> {
        let client = client_config(&config(properties)).unwrap();
        client.get(name).map(String::from)
    }

    #[test]
    fn the_defaults_commit_nothing_by_themselves_and_start_at_the_earliest_record() {
        let client = client_config(&config("")).unwrap();
        let mut lines = Vec::new();
        for (name, value) in client.config_map() {
            lines.push(format!("{name} = {value}"));
        }
        lines.sort();
        insta::assert_snapshot!(lines.join("\n"), @r"
        auto.offset.reset = earliest
        bootstrap.servers = localhost:9092
        client.id = wasmhouse
        enable.auto.commit = false
        enable.auto.offset.store = false
        enable.partition.eof = true
        fetch.queue.backoff.ms = 5
        fetch.wait.max.ms = 100
        group.id = wasmhouse
        heartbeat.interval.ms = 1000
        max.partition.fetch.bytes = 4194304
        partition.assignment.strategy = roundrobin,range
        queued.max.messages.kbytes = 8192
        session.timeout.ms = 10000
        topic.metadata.refresh.interval.ms = 30000
        ");
    }

    #[test]
    fn automatic_commits_are_refused() {
        let Err(refusal) = client_config(&config("enable.auto.commit = true")) else {
            panic!("it was accepted");
        };
        insta::assert_snapshot!(refusal, @r"
        enable.auto.commit would commit records that are not stored yet
          help: remove it from `properties` under [kafka]
        ");
        assert!(client_config(&config("enable.auto.commit = false")).is_ok());
    }

    #[test]
    fn a_property_overrides_a_default_but_cannot_turn_off_end_of_partition_events() {
        assert_eq!(value("client.id = 'mine'", "client.id").unwrap(), "mine");
        let eof = value("enable.partition.eof = false", "enable.partition.eof");
        assert_eq!(eof.unwrap(), "true");
    }

    #[test]
    fn librdkafka_is_never_told_to_skip_to_the_end() {
        for word in ["latest", "largest", "end"] {
            let reset = format!("auto.offset.reset = '{word}'");
            assert!(starts_at_end(&config(&reset)));
            assert_eq!(value(&reset, "auto.offset.reset").unwrap(), "earliest");
        }
        let reset = "auto.offset.reset = 'error'";
        assert!(!starts_at_end(&config(reset)));
        assert_eq!(value(reset, "auto.offset.reset").unwrap(), "error");
    }

    #[test]
    fn a_default_that_would_clash_with_a_property_is_left_out() {
        for (name, _) in CLASSIC_GROUP_DEFAULTS {
            assert_eq!(value("group.protocol = 'consumer'", name), None);
        }
        let fetch_size = "fetch.message.max.bytes = 1000";
        assert_eq!(value(fetch_size, "max.partition.fetch.bytes"), None);
    }

    #[test]
    fn oauth_properties_do_not_reach_librdkafka() {
        let name = "sasl.oauthbearer.client.secret";
        assert_eq!(value(&format!("{name} = 's'"), name), None);
    }
}
