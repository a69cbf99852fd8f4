//! Reads the user's `properties` as librdkafka does. It has several names for some properties, and takes values in any
//! case and under several words, so a guard that compared the text as it was written could be passed by.

use rdkafka::ClientConfig;
use std::collections::BTreeMap;
use wasmhouse_core::config;
use wasmhouse_core::problem::Usage;

/// librdkafka's other names for the properties that wasmhouse sets or reads, each with the name that is used here.
const ALIASES: [(&str, &str); 6] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("topic.auto.offset.reset", "auto.offset.reset"),
    ("sasl.mechanisms", "sasl.mechanism"),
    (
        "sasl.oauthbearer.client.credentials.client.id",
        "sasl.oauthbearer.client.id",
    ),
    (
        "sasl.oauthbearer.client.credentials.client.secret",
        "sasl.oauthbearer.client.secret",
    ),
];

/// Each property under one name.
pub struct Properties<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Properties<'a> {
    /// Fails if one property has different values under two names, since either could win.
    pub fn of(config: &'a config::Kafka) -> Result<Self, Usage> {
        let mut properties = BTreeMap::new();
        for (name, value) in &config.properties {
            properties.insert(name.as_str(), value.expose());
        }
        for (alias, name) in ALIASES {
            let Some(value) = properties.remove(alias) else {
                continue;
            };
            let other = properties.insert(name, value);
            if other.is_some_and(|other| other != value) {
                return Err(Usage::new(
                    format!("{name} and {alias} are one property, and have different values"),
                    "remove one of them from `properties` under [kafka]",
                ));
            }
        }
        Ok(Self(properties))
    }

    /// The names and values as the user wrote them, but for aliases.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().map(|(name, value)| (*name, *value))
    }

    /// For a property that wasmhouse reads in librdkafka's place. As there, leading blanks do not count, and an empty
    /// value is none.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        let value = self.0.get(name)?.trim_ascii_start();
        (!value.is_empty()).then_some(value)
    }

    /// librdkafka's own word for the value, such as `largest` for `LATEST`. None if the property is not set, or if
    /// librdkafka refuses the value, which it then reports when the client is created.
    pub fn value(&self, name: &str) -> Option<String> {
        let mut alone = ClientConfig::new();
        alone.set(name, *self.0.get(name)?);
        alone.create_native_config().ok()?.get(name).ok()
    }

    pub fn is(&self, name: &str, word: &str) -> bool {
        self.value(name).as_deref() == Some(word)
    }
}

/// The consumer group that librdkafka joins: `group.id` among the properties wins over `group`.
pub fn group_id(config: &config::Kafka) -> Result<String, Usage> {
    let property = Properties::of(config)?.text("group.id");
    Ok(property.unwrap_or(&config.group).to_owned())
}
