//! Translates the Java consumer's settings into `[kafka]` and librdkafka's properties.

use super::connector::Connector;
use super::draft::Draft;
use super::draft::Section::{Kafka, KafkaProperties};
use super::{java, security};

/// What the consumer's settings start with in the worker's config, and in the sink's.
const WORKER_PREFIX: &str = "consumer.";
const SINK_PREFIX: &str = "consumer.override.";
/// The settings that have the same name and meaning in librdkafka.
const SAME_NAME: [&str; 26] = [
    "allow.auto.create.topics",
    "check.crcs",
    "client.dns.lookup",
    "client.id",
    "client.rack",
    "connections.max.idle.ms",
    "fetch.max.bytes",
    "fetch.min.bytes",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "isolation.level",
    "max.partition.fetch.bytes",
    "max.poll.interval.ms",
    "metadata.max.age.ms",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "retry.backoff.max.ms",
    "retry.backoff.ms",
    "sasl.kerberos.service.name",
    "sasl.mechanism",
    "sasl.oauthbearer.token.endpoint.url",
    "security.protocol",
    "session.timeout.ms",
    "socket.connection.setup.timeout.ms",
];
const GROUP_COMMENT: &str = "The connector's own group: stop the connector, then start wasmhouse, \
    and it goes on from the committed offsets with no gap. Never run both at once. For a trial \
    beside it, give --group and --database.";

pub fn translate(sink: &mut Connector, worker: Option<&mut Connector>, draft: &mut Draft) {
    default_brokers(sink, worker.as_deref(), draft);
    default_group(sink, worker.as_deref(), draft);
    // The worker's settings go first, so that the sink's replace them.
    if let Some(worker) = worker {
        draft.copy(worker, "bootstrap.servers", Kafka, "brokers");
        for option in worker.rest(WORKER_PREFIX) {
            let overriding = option.replacen(WORKER_PREFIX, SINK_PREFIX, 1);
            if sink.get_even_empty(&overriding).is_some() {
                worker.needless(&option, "the sink overrides it");
            }
        }
        settings(worker, WORKER_PREFIX, draft);
    }
    settings(sink, SINK_PREFIX, draft);
    sink.needless_rest("producer.override.", "wasmhouse writes nothing to Kafka");
    sink.needless_rest("admin.override.", "wasmhouse creates no topics");
}

/// Sets a placeholder, which the real brokers replace if a config names them.
fn default_brokers(sink: &Connector, worker: Option<&Connector>, draft: &mut Draft) {
    let comment = "Connect has the brokers in its worker's config.";
    draft.set_with_comment(Kafka, "brokers", "localhost:9092", comment);
    let has_brokers = sink.has("consumer.override.bootstrap.servers")
        || worker.is_some_and(|worker| worker.has("bootstrap.servers"));
    if !has_brokers {
        draft.remind(
            "set `brokers` under [kafka], or give --brokers, or import the worker's config too",
        );
    }
}

/// Unless a config names a consumer group, Connect makes one of the sink's name.
fn default_group(sink: &mut Connector, worker: Option<&Connector>, draft: &mut Draft) {
    let has_group = sink.has("consumer.override.group.id")
        || worker.is_some_and(|worker| worker.has("consumer.group.id"));
    if has_group {
        sink.needless("name", "the consumer has a group.id of its own");
    } else if let Some(name) = sink.get("name") {
        set_group(sink, "name", &format!("connect-{name}"), draft);
    } else {
        draft.remind(
            "the sink has no name: to go on from its offsets, set group = \"connect-NAME\" under \
             [kafka]",
        );
    }
}

fn set_group(from: &mut Connector, option: &str, group: &str, draft: &mut Draft) {
    let group = draft.text(option, group);
    draft.set_with_comment(Kafka, "group", group, GROUP_COMMENT);
    from.translated(option, "kafka.group");
}

fn settings(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    security::trust_store(from, prefix, draft);
    security::key_store(from, prefix, draft);
    for option in from.rest(prefix) {
        setting(from, &option, &option[prefix.len()..], draft);
    }
}

/// `name` is `option` without its prefix: the name that the Java consumer knows.
fn setting(from: &mut Connector, option: &str, name: &str, draft: &mut Draft) {
    let value = from.get(option).unwrap_or_default();
    let lowercase = value.to_lowercase();
    match (name, lowercase.as_str()) {
        // In Java, an empty value turns the check of the broker's host name off.
        ("ssl.endpoint.identification.algorithm", "") => {
            draft.translate(from, option, KafkaProperties, name, "none");
        }
        (_, "") => {}
        ("bootstrap.servers", _) => draft.copy(from, option, Kafka, "brokers"),
        ("group.id", _) => set_group(from, option, &value, draft),
        ("auto.offset.reset", "none") => {
            draft.translate(from, option, KafkaProperties, name, "error")
        }
        ("auto.offset.reset", "earliest" | "latest")
        | ("ssl.endpoint.identification.algorithm", "https") => {
            draft.translate(from, option, KafkaProperties, name, lowercase);
        }
        ("partition.assignment.strategy", _) => assignor(from, option, draft),
        ("sasl.jaas.config", _) => security::sasl_login(from, option, &value, draft),
        ("ssl.key.password", _) => security::secret(from, option, "ssl.key.password", draft),
        ("ssl.keystore.key", _) => security::secret(from, option, "ssl.key.pem", draft),
        ("auto.commit.interval.ms" | "enable.auto.commit", _) => {
            from.needless(
                option,
                "offsets are committed as soon as their rows are stored",
            );
        }
        ("max.poll.records", _) => {
            from.needless(
                option,
                "an insert's size does not depend on polls; [batch] sets it",
            );
        }
        _ => match librdkafka_name(name) {
            Some(property) => draft.copy(from, option, KafkaProperties, property),
            None => from.unsupported(
                option,
                "wasmhouse knows no setting of librdkafka that means the same",
            ),
        },
    }
}

/// For a setting whose value librdkafka takes as it is.
fn librdkafka_name(java_name: &str) -> Option<&str> {
    match java_name {
        "fetch.max.wait.ms" => Some("fetch.wait.max.ms"),
        "request.timeout.ms" => Some("socket.timeout.ms"),
        "ssl.keystore.certificate.chain" => Some("ssl.certificate.pem"),
        "ssl.truststore.certificates" => Some("ssl.ca.pem"),
        _ if SAME_NAME.contains(&java_name) => Some(java_name),
        _ => None,
    }
}

/// librdkafka refuses a list that mixes the cooperative assignor with others, so this takes only
/// the first one that librdkafka has.
fn assignor(from: &mut Connector, option: &str, draft: &mut Draft) {
    let classes = from.list(option);
    let strategy = classes
        .iter()
        .find_map(|class| match java::simple_name(class) {
            "RangeAssignor" => Some("range"),
            "RoundRobinAssignor" => Some("roundrobin"),
            "CooperativeStickyAssignor" => Some("cooperative-sticky"),
            _ => None,
        });
    let key = "partition.assignment.strategy";
    match strategy {
        Some(strategy) => draft.translate(from, option, KafkaProperties, key, strategy),
        None => from.unsupported(
            option,
            "librdkafka has range, roundrobin and cooperative-sticky",
        ),
    }
}
