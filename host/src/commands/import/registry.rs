//! Translates a converter's schema registry options into `[registry]`.

use super::connector::Connector;
use super::draft::Draft;
use super::draft::Section::Registry;

/// `prefix` is what the converter's options start with.
pub fn translate(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    let option = format!("{prefix}schema.registry.url");
    let mut urls = Vec::new();
    for url in from.list(&option) {
        // Not parsed as a URL, because it may hold a reference to a config provider.
        let scheme_length = url.find("://").map_or(0, |at| at + "://".len());
        let (scheme, rest) = url.split_at(scheme_length);
        match rest.rsplit_once('@') {
            Some((login, address)) => {
                urls.push(draft.text(&option, &format!("{scheme}{address}")));
                set_login(&option, login, draft);
            }
            None => urls.push(draft.text(&option, &url)),
        }
    }
    match urls.as_slice() {
        [] => return,
        [url] => draft.translate(from, &option, Registry, "url", url.as_str()),
        _ => draft.translate(from, &option, Registry, "url", urls),
    }

    // Confluent's client takes these options with or without `schema.registry.` before them.
    authentication(from, prefix, draft);
    authentication(from, &format!("{prefix}schema.registry."), draft);
    from.unsupported_rest(
        &format!("{prefix}schema.registry.ssl."),
        "name PEM files as ca, cert and key in registry.tls",
    );
}

fn authentication(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    let user_info = format!("{prefix}basic.auth.user.info");
    if let Some(login) = from.get(&user_info) {
        set_login(&user_info, &login, draft);
        from.translated(&user_info, "registry.user and registry.password");
    }
    let token = format!("{prefix}bearer.auth.token");
    draft.copy_secret(from, &token, Registry, "token", "REGISTRY_TOKEN");

    let basic_source = format!("{prefix}basic.auth.credentials.source");
    let bearer_source = format!("{prefix}bearer.auth.credentials.source");
    judge_credentials_source(from, &basic_source, &["USER_INFO", "URL"]);
    if from.is(&bearer_source, "OAUTHBEARER") {
        oauth(from, prefix, draft);
    }
    judge_credentials_source(from, &bearer_source, &["STATIC_TOKEN", "OAUTHBEARER"]);
    cloud_headers(from, prefix, draft);
}

fn oauth(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    let mut keys = copied(
        from,
        &format!("{prefix}bearer.auth."),
        &[
            ("issuer.endpoint.url", "url"),
            ("client.id", "client_id"),
            ("scope", "scope"),
        ],
        "registry.oauth",
        draft,
    );
    let option = format!("{prefix}bearer.auth.client.secret");
    let secret = draft.variable(
        "REGISTRY_CLIENT_SECRET",
        &format!("the {}'s {option}", from.role),
    );
    keys.insert("client_secret".into(), secret.into());
    draft.translate(from, &option, Registry, "oauth", keys);
}

/// Confluent Cloud needs these two with any bearer token.
fn cloud_headers(from: &mut Connector, prefix: &str, draft: &mut Draft) {
    let headers = copied(
        from,
        &format!("{prefix}bearer.auth."),
        &[
            ("logical.cluster", "target-sr-cluster"),
            ("identity.pool.id", "Confluent-Identity-Pool-Id"),
        ],
        "registry.headers",
        draft,
    );
    if !headers.is_empty() {
        draft.set(Registry, "headers", headers);
    }
}

/// A table of those options that are set, each under its key. They are marked as translated into `target`.
fn copied(
    from: &mut Connector,
    prefix: &str,
    options_and_keys: &[(&str, &str)],
    target: &str,
    draft: &mut Draft,
) -> toml::Table {
    let mut table = toml::Table::new();
    for &(name, key) in options_and_keys {
        let option = format!("{prefix}{name}");
        if let Some(text) = from.get(&option) {
            table.insert(key.into(), draft.text(&option, &text).into());
            from.translated(&option, target);
        }
    }
    table
}

fn judge_credentials_source(from: &mut Connector, option: &str, supported: &[&str]) {
    match from.get(option) {
        Some(source) if !supported.contains(&source.as_str()) => {
            from.unsupported(
                option,
                "set user and password, token or oauth under [registry]",
            );
        }
        _ => from.needless(option, "[registry] holds the credentials"),
    }
}

/// `login` is `user:password`, or comes from a config provider.
fn set_login(option: &str, login: &str, draft: &mut Draft) {
    let user = match login.split_once(':') {
        Some((user, _)) if !user.contains("${") => user.to_owned(),
        _ => draft.variable("REGISTRY_USER", &format!("the user in {option}")),
    };
    let password = draft.variable("REGISTRY_PASSWORD", &format!("the password in {option}"));
    draft.set(Registry, "user", user);
    draft.set(Registry, "password", password);
}
