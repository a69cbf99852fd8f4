//! How the sink reached ClickHouse.

use super::connector::Connector;
use super::draft::Draft;
use wasmhouse_core::problem::Usage;

/// The connector's own, whether or not `ssl` is on.
const DEFAULT_PORT: &str = "8443";
const PROPERTIES: &str = "jdbcConnectionProperties";
const SETTINGS: &str = "clickhouseSettings";
const OUR_SETTINGS: [&str; 6] = [
    "async_insert",
    "input_format_skip_unknown_fields",
    "insert_deduplication_token",
    "send_progress_in_http_headers",
    "wait_end_of_query",
    "wait_for_async_insert",
];

pub fn translate(sink: &mut Connector, draft: &mut Draft) -> Result<(), Usage> {
    let is_secure = client_properties(sink, draft) | sink.is_on("ssl");
    let url = format!(
        "{}://{}",
        if is_secure { "https" } else { "http" },
        address(sink, draft)?
    );
    draft.set("clickhouse", "url", url, "");
    ["hostname", "port", "ssl"]
        .iter()
        .for_each(|name| sink.translated(name, "clickhouse.url"));
    draft.copy((sink, "database"), ("clickhouse", "database"));
    draft.copy((sink, "username"), ("clickhouse", "user"));
    draft.hide(
        (sink, "password"),
        ("clickhouse", "password"),
        "CLICKHOUSE_PASSWORD",
    );
    settings(sink, draft);
    if sink
        .get("proxyType")
        .is_some_and(|kind| matches!(&*kind.to_lowercase(), "http" | "socks"))
    {
        sink.unsupported_rest(
            "proxy",
            "wasmhouse connects to ClickHouse directly, through no proxy",
        );
    }
    sink.needless_rest("proxy", "the connector used no proxy");
    if sink.get("ssl_socket_sni").is_some() {
        sink.unsupported(
            "ssl_socket_sni",
            "the name in the TLS handshake is the host of clickhouse.url",
        );
    }
    Ok(())
}

fn address(sink: &Connector, draft: &mut Draft) -> Result<String, Usage> {
    let host = sink.get("hostname").unwrap_or_else(|| {
        draft.remind("the sink has no hostname: set `url` under [clickhouse]");
        "localhost".into()
    });
    let port = sink.get("port").unwrap_or_else(|| DEFAULT_PORT.into());
    let (host, port) = (draft.text("hostname", &host), draft.text("port", &port));
    let is_provided = |text: &str| text.contains("${") && !text.contains("$${");
    if !is_provided(&host) && (url::Host::parse(&host).is_err() || host.contains('$')) {
        return Err(sink.mistake(
            "hostname",
            "has to be a host's name or address alone, like clickhouse.example.com",
        ));
    }
    if !is_provided(&port) && port.parse::<u16>().is_err() {
        return Err(sink.mistake("port", "has to be a port's number, like 8123"));
    }
    Ok(format!("{host}:{port}"))
}

/// True if they turn TLS on.
fn client_properties(sink: &mut Connector, draft: &mut Draft) -> bool {
    let mut is_secure = false;
    for (name, value) in sink.pairs(PROPERTIES, &['?', '&']) {
        let option = format!("{PROPERTIES}[{name}]");
        let key = match (&*name.to_lowercase(), &*value.to_lowercase()) {
            ("ssl", on) => {
                is_secure = on == "true";
                sink.translated(&option, "clickhouse.url");
                continue;
            }
            ("sslmode", "strict") => {
                sink.needless(&option, "the server's certificate is always verified");
                continue;
            }
            ("sslmode", _) => {
                sink.unsupported(
                    &option,
                    "the certificate is always verified: name its CA as `ca` in clickhouse.tls",
                );
                continue;
            }
            ("sslrootcert", _) => "ca",
            ("sslcert", _) => "cert",
            ("sslkey", _) => "key",
            _ => {
                sink.unsupported(&option, "it is for ClickHouse's Java client");
                continue;
            }
        };
        let file = draft.text(&option, &value);
        draft.translate((sink, &option), ("clickhouse.tls", key), file);
    }
    is_secure
}

fn settings(sink: &mut Connector, draft: &mut Draft) {
    for (name, value) in sink.pairs(SETTINGS, &[',']) {
        let option = format!("{SETTINGS}[{name}]");
        if OUR_SETTINGS.contains(&&*name) {
            sink.needless(
                &option,
                "wasmhouse decides this for its inserts, since its guarantees rest on it",
            );
            continue;
        }
        let is_secret = ["password", "secret", "access_key", "_token"]
            .iter()
            .any(|it| name.to_lowercase().contains(it));
        let value = match is_secret {
            true => draft.variable(
                &format!("CLICKHOUSE_{}", name.to_uppercase()),
                &format!("the sink's {option}"),
            ),
            false => draft.text(&option, &value),
        };
        draft.translate((sink, &option), ("clickhouse.settings", &name), value);
    }
}
