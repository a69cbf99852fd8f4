//! The Java consumer's settings, as librdkafka names them.

use super::connector::Connector;
use super::draft::Draft;
use regex::Regex;

const PROPERTIES: &str = "kafka.properties";
const SAME: [&str; 26] = [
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
const RENAMED: [(&str, &str); 4] = [
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("request.timeout.ms", "socket.timeout.ms"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
];
const SECRETS: [(&str, &str); 2] = [
    ("ssl.key.password", "ssl.key.password"),
    ("ssl.keystore.key", "ssl.key.pem"),
];
const NEEDLESS: [(&str, &str); 3] = [
    (
        "auto.commit.interval.ms",
        "offsets are committed as soon as their rows are stored",
    ),
    (
        "enable.auto.commit",
        "offsets are committed as soon as their rows are stored",
    ),
    (
        "max.poll.records",
        "an insert's size does not depend on polls; [batch] sets it",
    ),
];
const TAKEOVER: &str = "The connector's own group: stop the connector, then start wasmhouse, and it goes on from the \
    committed offsets with no gap. Never run both at once. For a trial beside it, give --group and --database.";

pub fn translate(sink: &mut Connector, mut worker: Option<&mut Connector>, draft: &mut Draft) {
    let on_worker = |name: &str| {
        worker
            .as_ref()
            .is_some_and(|worker| worker.get(name).is_some())
    };
    let has_brokers =
        on_worker("bootstrap.servers") || sink.get("consumer.override.bootstrap.servers").is_some();
    let has_group =
        on_worker("consumer.group.id") || sink.get("consumer.override.group.id").is_some();
    draft.set(
        "kafka",
        "brokers",
        "localhost:9092",
        "Connect has the brokers in its worker's config.",
    );
    if !has_brokers {
        draft.remind(
            "set `brokers` under [kafka], or give --brokers, or import the worker's config too",
        );
    }
    match sink.get("name") {
        _ if has_group => sink.needless("name", "the consumer has a group.id of its own"),
        Some(name) => {
            let group = draft.text("name", &format!("connect-{name}"));
            draft.set("kafka", "group", group, TAKEOVER);
            sink.translated("name", "kafka.group");
        }
        None => {
            draft.remind("the sink has no name: to go on from its offsets, set group = \"connect-NAME\" under [kafka]")
        }
    }
    if let Some(worker) = &mut worker {
        draft.copy((worker, "bootstrap.servers"), ("kafka", "brokers"));
        for name in worker.rest("consumer.") {
            if sink
                .get_even_empty(&name.replacen("consumer.", "consumer.override.", 1))
                .is_some()
            {
                worker.needless(&name, "the sink overrides it");
            }
        }
        settings(worker, "consumer.", draft);
    }
    settings(sink, "consumer.override.", draft);
    sink.needless_rest("producer.override.", "wasmhouse writes nothing to Kafka");
    sink.needless_rest("admin.override.", "wasmhouse creates no topics");
}

fn settings(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    stores(from, prefix, draft);
    for option in from.rest(prefix) {
        let (name, value) = (
            &option[prefix.len()..],
            from.get(&option).unwrap_or_default(),
        );
        let find =
            |table: &[(&str, &'static str)]| table.iter().find(|it| it.0 == name).map(|it| it.1);
        match (name, &*value.to_lowercase()) {
            ("ssl.endpoint.identification.algorithm", "") => {
                draft.translate((from, &option), (PROPERTIES, name), "none")
            }
            (_, "") => {}
            ("bootstrap.servers", _) => draft.copy((from, &option), ("kafka", "brokers")),
            ("group.id", _) => {
                let group = draft.text(&option, &value);
                draft.set("kafka", "group", group, TAKEOVER);
                from.translated(&option, "kafka.group");
            }
            ("auto.offset.reset", "none") => {
                draft.translate((from, &option), (PROPERTIES, name), "error")
            }
            ("auto.offset.reset", "earliest" | "latest")
            | ("ssl.endpoint.identification.algorithm", "https") => {
                draft.translate((from, &option), (PROPERTIES, name), value.to_lowercase());
            }
            ("partition.assignment.strategy", _) => assignors(from, &option, draft),
            ("sasl.jaas.config", _) => login(from, &option, &value, draft),
            _ if SAME.contains(&name) => draft.copy((from, &option), (PROPERTIES, name)),
            _ => match (find(&RENAMED), find(&SECRETS), find(&NEEDLESS)) {
                (Some(ours), ..) => draft.copy((from, &option), (PROPERTIES, ours)),
                (_, Some(ours), _) => {
                    draft.hide((from, &option), (PROPERTIES, ours), &variable(ours))
                }
                (.., Some(reason)) => from.needless(&option, reason),
                _ => from.unsupported(
                    &option,
                    "wasmhouse knows no setting of librdkafka that means the same",
                ),
            },
        }
    }
}

fn variable(property: &str) -> String {
    format!("KAFKA_{}", property.to_uppercase())
}

/// librdkafka reads PEM, and a key store in PKCS #12, but not Java's own format.
fn stores(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    let [trust, keys] = ["truststore", "keystore"].map(|store| format!("{prefix}ssl.{store}."));
    let kind = |store: &str| {
        from.get(&format!("{store}type"))
            .unwrap_or_default()
            .to_uppercase()
    };
    let (trust_kind, keys_kind) = (kind(&trust), kind(&keys));
    if trust_kind == "PEM" {
        draft.copy(
            (from, &format!("{trust}location")),
            (PROPERTIES, "ssl.ca.location"),
        );
        from.needless(&format!("{trust}type"), "librdkafka reads this format");
    } else {
        let advice = "export the CA with `keytool -exportcert -rfc`, and name it as ssl.ca.location in kafka.properties";
        from.unsupported_rest(&trust, advice);
    }
    let location = format!("{keys}location");
    match keys_kind.as_str() {
        "PEM" => ["ssl.certificate.location", "ssl.key.location"]
            .into_iter()
            .for_each(|ours| draft.copy((from, &location), (PROPERTIES, ours))),
        "PKCS12" => {
            draft.copy((from, &location), (PROPERTIES, "ssl.keystore.location"));
            let ours = "ssl.keystore.password";
            draft.hide((from, &format!("{keys}password")), (PROPERTIES, ours), &variable(ours));
        }
        _ => from.unsupported_rest(
            &keys,
            "convert it with `keytool -importkeystore -deststoretype PKCS12`, and set ssl.keystore.location and \
             ssl.keystore.password in kafka.properties",
        ),
    }
    from.needless(&format!("{keys}type"), "librdkafka reads this format");
}

fn assignors(from: &mut Connector, option: &str, draft: &mut Draft) {
    let ours = |class: String| match class.rsplit('.').next()? {
        "RangeAssignor" => Some("range"),
        "RoundRobinAssignor" => Some("roundrobin"),
        "CooperativeStickyAssignor" => Some("cooperative-sticky"),
        _ => None,
    };
    // librdkafka refuses a list that mixes the cooperative one with others, so the preferred one stands alone.
    match from.list(option).into_iter().find_map(ours) {
        Some(name) => draft.translate(
            (from, option),
            (PROPERTIES, "partition.assignment.strategy"),
            name,
        ),
        None => from.unsupported(
            option,
            "librdkafka has range, roundrobin and cooperative-sticky",
        ),
    }
}

fn login(from: &mut Connector, option: &str, jaas: &str, draft: &mut Draft) {
    let argument = |name: &str| {
        let pattern = format!(r#"\b{name}\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;]+))"#);
        let found = Regex::new(&pattern)
            .expect("the pattern is valid")
            .captures(jaas)?;
        Some(
            found
                .iter()
                .skip(1)
                .flatten()
                .next()?
                .as_str()
                .replace("\\\"", "\"")
                .replace("\\\\", "\\"),
        )
    };
    let is_provided = jaas.starts_with("${");
    let (user, [user_key, secret_key]) = if jaas.contains("OAuthBearerLoginModule")
        && argument("clientId").is_some()
    {
        draft.set(PROPERTIES, "sasl.oauthbearer.method", "oidc", "");
        if let Some(scope) = argument("scope").map(|scope| draft.text(option, &scope)) {
            draft.set(PROPERTIES, "sasl.oauthbearer.scope", scope, "");
        }
        (
            argument("clientId"),
            [
                "sasl.oauthbearer.client.id",
                "sasl.oauthbearer.client.secret",
            ],
        )
    } else if is_provided || jaas.contains("PlainLoginModule") || jaas.contains("ScramLoginModule")
    {
        (argument("username"), ["sasl.username", "sasl.password"])
    } else {
        return from.unsupported(
            option,
            "only PLAIN, SCRAM and OAuth logins are translated; set sasl.* in kafka.properties",
        );
    };
    let user = match user {
        Some(user) => draft.text(option, &user),
        None => draft.variable(&variable(user_key), &format!("the user in {option}")),
    };
    let secret = draft.variable(&variable(secret_key), &format!("the secret in {option}"));
    draft.set(PROPERTIES, user_key, user, "");
    draft.set(PROPERTIES, secret_key, secret, "");
    from.translated(option, &format!("{PROPERTIES}.{user_key} and {secret_key}"));
}
