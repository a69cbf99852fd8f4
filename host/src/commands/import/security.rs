//! Translates the Java consumer's TLS stores and SASL login. Secrets become environment variables.
//!
//! librdkafka reads PEM files, and a key store in PKCS #12, but not Java's own JKS format.

use super::connector::Connector;
use super::draft::Draft;
use super::draft::Section::KafkaProperties;
use regex::Regex;

/// `prefix` is what the consumer's settings start with.
pub fn trust_store(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    let store = format!("{prefix}ssl.truststore.");
    if store_type(from, &store) == "PEM" {
        draft.copy(
            from,
            &format!("{store}location"),
            KafkaProperties,
            "ssl.ca.location",
        );
        from.needless(&format!("{store}type"), "librdkafka reads this format");
    } else {
        let advice = "export the CA with `keytool -exportcert -rfc`, and name it as \
            ssl.ca.location in kafka.properties";
        from.unsupported_rest(&store, advice);
    }
}

/// `prefix` is what the consumer's settings start with.
pub fn key_store(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    let store = format!("{prefix}ssl.keystore.");
    let location = format!("{store}location");
    match store_type(from, &store).as_str() {
        "PEM" => {
            // Java keeps the certificate and its key in one file.
            draft.copy(from, &location, KafkaProperties, "ssl.certificate.location");
            draft.copy(from, &location, KafkaProperties, "ssl.key.location");
        }
        "PKCS12" => {
            draft.copy(from, &location, KafkaProperties, "ssl.keystore.location");
            secret(
                from,
                &format!("{store}password"),
                "ssl.keystore.password",
                draft,
            );
        }
        _ => {
            let advice = "convert it with `keytool -importkeystore -deststoretype PKCS12`, and \
                set ssl.keystore.location and ssl.keystore.password in kafka.properties";
            from.unsupported_rest(&store, advice);
        }
    }
    from.needless(&format!("{store}type"), "librdkafka reads this format");
}

fn store_type(from: &Connector, store: &str) -> String {
    from.get(&format!("{store}type"))
        .unwrap_or_default()
        .to_uppercase()
}

/// Translates a secret option into librdkafka's `property`.
pub fn secret(from: &mut Connector, option: &str, property: &str, draft: &mut Draft) {
    draft.copy_secret(
        from,
        option,
        KafkaProperties,
        property,
        &variable_for(property),
    );
}

fn variable_for(property: &str) -> String {
    format!("KAFKA_{}", property.to_uppercase())
}

/// A SASL login, and the properties of librdkafka that take its user and its secret.
struct Login {
    user: Option<String>,
    user_property: &'static str,
    secret_property: &'static str,
}

/// Translates `sasl.jaas.config`, whose value is `jaas`.
pub fn sasl_login(from: &mut Connector, option: &str, jaas: &str, draft: &mut Draft) {
    let client_id = jaas_argument(jaas, "clientId");
    // If a config provider gives the whole value, its module is unknown. Assume a password.
    let has_password = jaas.starts_with("${")
        || jaas.contains("PlainLoginModule")
        || jaas.contains("ScramLoginModule");
    let login = if jaas.contains("OAuthBearerLoginModule") && client_id.is_some() {
        draft.set(KafkaProperties, "sasl.oauthbearer.method", "oidc");
        if let Some(scope) = jaas_argument(jaas, "scope") {
            let scope = draft.text(option, &scope);
            draft.set(KafkaProperties, "sasl.oauthbearer.scope", scope);
        }
        Login {
            user: client_id,
            user_property: "sasl.oauthbearer.client.id",
            secret_property: "sasl.oauthbearer.client.secret",
        }
    } else if has_password {
        Login {
            user: jaas_argument(jaas, "username"),
            user_property: "sasl.username",
            secret_property: "sasl.password",
        }
    } else {
        let advice =
            "only PLAIN, SCRAM and OAuth logins are translated; set sasl.* in kafka.properties";
        from.unsupported(option, advice);
        return;
    };

    let Login {
        user,
        user_property,
        secret_property,
    } = login;
    let user = match user {
        Some(user) => draft.text(option, &user),
        None => draft.variable(
            &variable_for(user_property),
            &format!("the user in {option}"),
        ),
    };
    let secret = draft.variable(
        &variable_for(secret_property),
        &format!("the secret in {option}"),
    );
    draft.set(KafkaProperties, user_property, user);
    draft.set(KafkaProperties, secret_property, secret);
    from.translated(
        option,
        &format!("kafka.properties.{user_property} and {secret_property}"),
    );
}

/// The value of `name=value` in a JAAS config. It may be in double quotes, single quotes or none.
fn jaas_argument(jaas: &str, name: &str) -> Option<String> {
    let pattern = format!(r#"\b{name}\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;]+))"#);
    let regex = Regex::new(&pattern).expect("the pattern is valid");
    let (_, [value]) = regex.captures(jaas)?.extract();
    Some(value.replace("\\\"", "\"").replace("\\\\", "\\"))
}
