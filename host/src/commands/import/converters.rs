//! The converters, which say what records look like on the wire.

use super::connector::Connector;
use super::draft::Draft;

const RECOGNISED: &str = "wasmhouse recognises the format in each record";

/// False if values are known to carry no schema, or nothing says that they do.
pub fn translate(
    sink: &mut Connector,
    mut worker: Option<&mut Connector>,
    draft: &mut Draft,
) -> bool {
    let mut has_schemas = false;
    for converter in ["key.converter", "value.converter"] {
        // Connect takes a converter with all its options from one place.
        let from = match worker.as_deref_mut() {
            Some(worker) if sink.get(converter).is_none() => {
                sink.needless_rest(
                    converter,
                    "the sink names no such converter, so the worker's counted",
                );
                worker
            }
            _ => &mut *sink,
        };
        has_schemas = one(from, converter, draft);
    }
    sink.needless_rest("header.converter", "plugins get headers as bytes");
    if let Some(format) = sink
        .get("insertFormat")
        .filter(|it| matches!(&*it.to_lowercase(), "csv" | "tsv"))
    {
        draft.set("kafka", "format", "text", "");
        let advice =
            format!("plugins get each value as text; write one that makes a row of its {format}");
        sink.unsupported("insertFormat", &advice);
    }
    ["insertFormat", "customInsertFormat"]
        .iter()
        .for_each(|name| sink.needless(name, RECOGNISED));
    has_schemas
}

fn one(from: &mut Connector, converter: &str, draft: &mut Draft) -> bool {
    let (class, options) = (
        from.get(converter).unwrap_or_default(),
        format!("{converter}."),
    );
    let schemas = from.get(&format!("{options}schemas.enable"));
    let has_schemas = match class.rsplit('.').next().unwrap_or_default() {
        "AvroConverter" | "ProtobufConverter" | "JsonSchemaConverter"
            if !class.contains("apicurio") =>
        {
            true
        }
        "JsonConverter" => schemas.is_none_or(|it| it.eq_ignore_ascii_case("true")),
        "ByteArrayConverter" if converter == "value.converter" => {
            draft.translate((from, converter), ("kafka", "format"), "bytes");
            false
        }
        "" | "StringConverter" | "ByteArrayConverter" => false,
        _ => {
            let advice = "wasmhouse reads JSON and Confluent's registry framing; format = \"bytes\" hands any other \
                value to a plugin";
            from.unsupported_rest(converter, advice);
            false
        }
    };
    registry(from, &options, draft);
    from.needless(converter, RECOGNISED);
    for name in [
        "schemas.enable",
        "schemas.cache.size",
        "decimal.format",
        "enhanced.avro.schema.support",
    ] {
        from.needless(&format!("{options}{name}"), RECOGNISED);
    }
    for name in [
        "auto.register.schemas",
        "use.latest.version",
        "value.subject.name.strategy",
        "key.subject.name.strategy",
    ] {
        from.needless(
            &format!("{options}{name}"),
            "a schema is fetched by the id in the record",
        );
    }
    keeps_nulls(from, &format!("{options}replace.null.with.default"));
    has_schemas
}

/// Judges one of Connect's several `replace.null.with.default`.
pub fn keeps_nulls(from: &mut Connector, option: &str) {
    if from.is_on(option) {
        from.unsupported(
            option,
            "a null is stored as NULL, never as the schema's default",
        );
    }
    from.needless(option, "a null stays a null");
}

fn registry(from: &mut Connector, options: &str, draft: &mut Draft) {
    let option = format!("{options}schema.registry.url");
    let mut urls = Vec::new();
    for url in from.list(&option) {
        let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
        let (login, address) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(login, address)| (Some(login), address));
        urls.push(draft.text(&option, &format!("{scheme}{address}")));
        login.inspect(|login| credentials(&option, login, draft));
    }
    match &urls[..] {
        [] => return,
        [url] => draft.translate((from, &option), ("registry", "url"), url.as_str()),
        _ => draft.translate((from, &option), ("registry", "url"), urls),
    }
    for names in [options.to_owned(), format!("{options}schema.registry.")] {
        let option = format!("{names}basic.auth.user.info");
        if let Some(login) = from.get(&option) {
            credentials(&option, &login, draft);
            from.translated(&option, "registry.user and registry.password");
        }
        draft.hide(
            (from, &format!("{names}bearer.auth.token")),
            ("registry", "token"),
            "REGISTRY_TOKEN",
        );
        for (name, plain) in [
            ("basic", ["USER_INFO", "URL"]),
            ("bearer", ["STATIC_TOKEN"; 2]),
        ] {
            let option = format!("{names}{name}.auth.credentials.source");
            if from
                .get(&option)
                .is_some_and(|source| !plain.contains(&&*source))
            {
                from.unsupported(&option, "set user and password, or token, under [registry]");
            }
            from.needless(&option, "[registry] holds the credentials");
        }
    }
    from.unsupported_rest(
        &format!("{options}schema.registry.ssl."),
        "name PEM files as ca, cert and key in registry.tls",
    );
}

/// `login` is `user:password`.
fn credentials(option: &str, login: &str, draft: &mut Draft) {
    let user = match login
        .split_once(':')
        .filter(|(user, _)| !user.contains("${"))
    {
        Some((user, _)) => user.to_owned(),
        None => draft.variable("REGISTRY_USER", &format!("the user in {option}")),
    };
    let password = draft.variable("REGISTRY_PASSWORD", &format!("the password in {option}"));
    draft.set("registry", "user", user, "");
    draft.set("registry", "password", password, "");
}
