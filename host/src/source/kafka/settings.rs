//! librdkafka's properties: our defaults, then the user's, then those that wasmhouse depends on.

use super::oauth;
use super::properties::Properties;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use wasmhouse_core::config;
use wasmhouse_core::problem::Usage;

const DEFAULTS: [(&str, &str); 9] = [
    ("client.id", "wasmhouse"),
    ("auto.offset.reset", "earliest"),
    ("enable.auto.offset.store", "false"),
    // A broker sends what its disk holds without checking it, so only this finds a damaged record.
    ("check.crcs", "true"),
    // This also limits the size of a fetch. `fetches.c` makes both limits hold after decompression.
    ("queued.max.messages.kbytes", "8192"),
    // Enough for a full chunk of records that carry their schemas, however many partitions take turns.
    ("max.partition.fetch.bytes", "4194304"),
    // By default a full queue stops fetching for a second, in which the queue runs empty.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];
/// Kafka's newer group protocol leaves these to the broker.
const CLASSIC_GROUP_DEFAULTS: [(&str, &str); 3] = [
    // The partitions of a killed process are not read for this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    // `range` would give every one-partition topic, which is Debezium's default, to the same member.
    ("partition.assignment.strategy", "roundrobin,range"),
];

/// What `auto.offset.reset` asks for. wasmhouse does that itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OffsetReset {
    Earliest,
    /// A partition with no committed offset is read from its end.
    Latest,
    /// A partition whose next offset Kafka no longer has is not read on.
    Error,
}

impl OffsetReset {
    /// None if it is not set, or is not a word that librdkafka knows.
    fn asked_by(properties: &Properties<'_>) -> Option<Self> {
        match properties.value("auto.offset.reset")?.as_str() {
            "smallest" => Some(Self::Earliest),
            "largest" => Some(Self::Latest),
            "error" => Some(Self::Error),
            _ => None,
        }
    }

    pub fn of(config: &config::Kafka) -> Result<Self, Usage> {
        Ok(Self::asked_by(&Properties::of(config)?).unwrap_or(Self::Earliest))
    }
}

pub fn client_config(config: &config::Kafka) -> Result<ClientConfig, Usage> {
    let properties = Properties::of(config)?;
    if properties.is("enable.auto.commit", "true") {
        return Err(Usage::new(
            "enable.auto.commit would commit records that are not stored yet",
            "remove it from `properties` under [kafka]",
        ));
    }

    let mut client = ClientConfig::new();
    for (name, value) in DEFAULTS {
        client.set(name, value);
    }
    if !properties.is("group.protocol", "consumer") {
        for (name, value) in CLASSIC_GROUP_DEFAULTS {
            client.set(name, value);
        }
    }
    client.set("bootstrap.servers", &config.brokers);
    client.set("group.id", &config.group);
    client.set("enable.auto.commit", "false");

    for (name, value) in properties.iter() {
        if !oauth::PROPERTIES.contains(&name) {
            client.set(name, value);
        }
    }

    client.set("enable.partition.eof", "true");
    if OffsetReset::asked_by(&properties).is_some() {
        // With "latest", librdkafka would also skip to the end when a committed offset has aged out. With "error", it
        // would stop the partition in a way that no seek undoes.
        client.set("auto.offset.reset", "earliest");
    }
    client.set_log_level(match properties.text("debug") {
        Some(_) => RDKafkaLogLevel::Debug,
        None => RDKafkaLogLevel::Warning,
    });
    Ok(client)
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
        check.crcs = true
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
        for on in ["'TRUE'", "'t'", "1"] {
            assert!(client_config(&config(&format!("enable.auto.commit = {on}"))).is_err());
        }
        for off in ["false", "'False'", "'f'", "0"] {
            assert!(client_config(&config(&format!("enable.auto.commit = {off}"))).is_ok());
        }
    }

    #[test]
    fn a_property_overrides_a_default_but_cannot_turn_off_end_of_partition_events() {
        assert_eq!(value("client.id = 'mine'", "client.id").unwrap(), "mine");
        let eof = value("enable.partition.eof = false", "enable.partition.eof");
        assert_eq!(eof.unwrap(), "true");
    }

    #[test]
    fn librdkafka_is_never_told_to_skip_to_the_end_however_that_is_spelt() {
        let words = [
            ("latest", OffsetReset::Latest),
            ("LATEST", OffsetReset::Latest),
            (" Largest", OffsetReset::Latest),
            ("End", OffsetReset::Latest),
            ("Error", OffsetReset::Error),
            ("BEGINNING", OffsetReset::Earliest),
        ];
        for name in ["auto.offset.reset", "topic.auto.offset.reset"] {
            for (word, meaning) in words {
                let reset = format!("'{name}' = '{word}'");
                assert_eq!(OffsetReset::of(&config(&reset)).unwrap(), meaning);
                assert_eq!(value(&reset, "auto.offset.reset").unwrap(), "earliest");
                assert_eq!(value(&reset, "topic.auto.offset.reset"), None);
            }
        }
    }

    #[test]
    fn a_word_that_librdkafka_does_not_know_is_left_for_it_to_refuse() {
        let client = client_config(&config("auto.offset.reset = 'newest'")).unwrap();
        assert!(client.create_native_config().is_err());
    }

    #[test]
    fn the_newer_group_protocol_gets_no_default_of_the_classic_one() {
        for (name, _) in CLASSIC_GROUP_DEFAULTS {
            assert_eq!(value("group.protocol = 'consumer'", name), None);
            assert_eq!(value("group.protocol = 'CONSUMER'", name), None);
            assert!(value("group.protocol = 'Classic'", name).is_some());
        }
    }

    #[test]
    fn a_property_overrides_its_default_under_either_name() {
        for (alias, name) in [
            ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
            ("metadata.broker.list", "bootstrap.servers"),
        ] {
            let property = format!("{alias} = 1000");
            assert_eq!(value(&property, name).unwrap(), "1000");
            assert_eq!(value(&property, alias), None);
        }
    }

    #[test]
    fn two_values_for_one_property_are_refused() {
        let both = config("sasl.mechanism = 'PLAIN'\nsasl.mechanisms = 'OAUTHBEARER'");
        let Err(refusal) = client_config(&both) else {
            panic!("it was accepted");
        };
        insta::assert_snapshot!(refusal, @r"
        sasl.mechanism and sasl.mechanisms are one property, and have different values
          help: remove one of them from `properties` under [kafka]
        ");
    }

    #[test]
    fn oauth_properties_do_not_reach_librdkafka() {
        let name = "sasl.oauthbearer.client.secret";
        assert_eq!(value(&format!("{name} = 's'"), name), None);
    }
}
