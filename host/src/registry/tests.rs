//! Lookups against canned answers on a local socket.

use super::lookup::Registry;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use wasmhouse_core::decode::{Lookup, Miss, SchemaId, Side, Subject};

const ORDERS: Subject<'_> = Subject {
    topic: "orders",
    side: Side::Value,
};

/// Answers one request with each status and body, in order. Gives its URL.
fn serve(answers: &[(u16, &str)]) -> String {
    let (url, _) = serve_and_record(answers);
    url
}

/// The same, with the text of each request.
fn serve_and_record(answers: &[(u16, &str)]) -> (String, Receiver<String>) {
    let (sender, requests) = channel();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let responses: Vec<_> = answers
        .iter()
        .map(|(status, body)| {
            let length = body.len();
            format!("HTTP/1.1 {status} X\r\nConnection: close\r\nLocation: /elsewhere\r\nContent-Length: {length}\r\n\r\n{body}")
        })
        .collect();
    std::thread::spawn(move || {
        for response in responses {
            let (mut stream, _) = listener.accept().unwrap();
            let _ = sender.send(read_request(&mut BufReader::new(&stream)));
            // The client hangs up on an answer that is too long.
            let _ = stream.write_all(response.as_bytes());
        }
    });
    (url, requests)
}

fn read_request(stream: &mut impl BufRead) -> String {
    let mut request = String::new();
    while stream.read_line(&mut request).unwrap() > "\r\n".len() {}
    let length = request
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let length = length.map_or(0, |digits| digits.parse().unwrap());
    stream.take(length).read_to_string(&mut request).unwrap();
    request
}

/// The path and query of each request so far.
fn targets(requests: &Receiver<String>) -> Vec<String> {
    let target = |request: String| request.split(' ').nth(1).unwrap().to_owned();
    requests.try_iter().map(target).collect()
}

fn registry(urls: &[&str]) -> Registry {
    Registry::new(&toml::from_str(&format!("url = {urls:?}")).unwrap()).unwrap()
}

/// What becomes of a record with the schema 7, and the message, given these answers.
fn failure(answers: &[(u16, &str)]) -> String {
    let url = serve(answers);
    let outcome = match registry(&[&url]).schema(SchemaId::Number(7), ORDERS) {
        Ok(_) => panic!("the lookup succeeded"),
        Err(Miss::Bad(problem)) => format!("dead letter: {problem}"),
        Err(Miss::Wait(problem)) => format!("wait: {problem}"),
    };
    outcome.replace(&url, "URL")
}

const STRING: (u16, &str) = (200, r#"{"schema":"string"}"#);
const NO_SCHEMA: (u16, &str) = (404, r#"{"error_code":40403}"#);
const WITH_REFERENCE: (u16, &str) = (
    200,
    r#"{"schema":"a","references":[{"name":"b","subject":"shop.b","version":2}]}"#,
);

#[test]
fn a_schema_that_is_missing_or_of_an_unknown_type_makes_a_dead_letter() {
    insta::assert_snapshot!(failure(&[NO_SCHEMA, NO_SCHEMA]), @r"
    dead letter: the schema registry has no schema 7
      help: check that `url` under [registry] is the registry that the producer uses
    ");
    insta::assert_snapshot!(failure(&[WITH_REFERENCE, (404, r#"{"error_code":40402}"#)]), @r"
    dead letter: the schema registry has no version 2 of shop.b, to which the schema 7 refers
      help: check that `url` under [registry] is the registry that the producer uses
    ");
    insta::assert_snapshot!(failure(&[(200, r#"{"schema":"","schemaType":"XML"}"#)]), @r"
    dead letter: the schema 7 is of the unknown type XML
      help: fix the producer
    ");
}

#[test]
fn a_redirect_is_not_followed() {
    insta::assert_snapshot!(failure(&[(302, ""), STRING]), @r"
    wait: cannot use the schema registry at URL: it answered 302 Found
      help: check that it is running, and `url`, `user`, `password`, `token` and `tls` under [registry]
    ");
}

#[test]
fn an_answer_of_more_than_16_mib_is_not_read() {
    insta::assert_snapshot!(failure(&[(200, &" ".repeat((16 << 20) + 1))]), @r"
    wait: cannot use the schema registry at URL: length limit exceeded
      help: check that it is running, and `url`, `user`, `password`, `token` and `tls` under [registry]
    ");
}

#[test]
fn the_next_url_is_asked_when_one_is_down() {
    let registry = registry(&[&serve(&[(503, "")]), &serve(&[STRING])]);
    let Ok(schema) = registry.schema(SchemaId::Number(7), ORDERS) else {
        panic!("the second URL was not used");
    };
    assert_eq!(schema.text, "string");
}

#[test]
fn a_schema_is_fetched_once_with_its_references() {
    let registry = registry(&[&serve(&[WITH_REFERENCE, STRING, (500, "")])]);
    for _ in 0..2 {
        let Ok(schema) = registry.schema(SchemaId::Number(7), ORDERS) else {
            panic!("the lookup failed");
        };
        assert_eq!(schema.references["b"], "string");
    }
}

#[test]
fn an_id_is_asked_for_under_each_subject_and_its_references_in_its_context() {
    let in_context = r#"{"subject":":.eu:orders-value","schema":"a","references":[
        {"name":"b","subject":"b","version":2},{"name":"c","subject":":.all:c","version":3}]}"#;
    let (url, requests) = serve_and_record(&[(200, in_context), STRING, STRING, NO_SCHEMA, STRING]);
    let registry = registry(&[&url]);
    let text = |subject| {
        registry
            .schema(SchemaId::Number(7), subject)
            .unwrap()
            .text
            .clone()
    };
    assert_eq!(text(ORDERS), "a");
    assert_eq!(
        text(Subject {
            side: Side::Key,
            ..ORDERS
        }),
        "string"
    );
    assert_eq!(
        targets(&requests),
        [
            "/schemas/ids/7?subject=orders%2Dvalue",
            "/subjects/%3A%2Eall%3Ac/versions/3?deleted=true",
            "/subjects/%3A%2Eeu%3Ab/versions/2?deleted=true",
            "/schemas/ids/7?subject=orders%2Dkey",
            "/schemas/ids/7",
        ]
    );
}

#[test]
fn a_guid_is_missing_from_a_registry_that_knows_none_but_not_from_a_wrong_url() {
    const NO_PATH: (u16, &str) = (404, r#"{"error_code":404}"#);
    let look_up = |answers| registry(&[&serve(answers)]).schema(SchemaId::Guid(1), ORDERS);
    assert!(matches!(
        look_up(&[NO_PATH, (200, "[]")]),
        Err(Miss::Bad(_))
    ));
    assert!(matches!(look_up(&[NO_PATH, NO_PATH]), Err(Miss::Wait(_))));
}

fn with_oauth(url: &str, issuer: &str) -> Registry {
    let settings = format!(
        "url = '{url}'
        oauth = {{ url = '{issuer}', client_id = 'a', client_secret = 'b', scope = 'read' }}
        headers = {{ target-sr-cluster = 'lsrc-1', Confluent-Identity-Pool-Id = 'pool-2' }}"
    );
    Registry::new(&toml::from_str(&settings).unwrap()).unwrap()
}

#[test]
fn a_token_is_sent_with_the_headers_and_renewed_once_it_is_refused() {
    let grants = [
        (200, r#"{"access_token":"one"}"#),
        (200, r#"{"access_token":"two"}"#),
    ];
    let (issuer, token_requests) = serve_and_record(&grants);
    let (url, requests) = serve_and_record(&[STRING, (401, ""), STRING]);
    let registry = with_oauth(&url, &issuer);
    for id in [1, 2] {
        registry.schema(SchemaId::Number(id), ORDERS).unwrap();
    }
    for token in ["one", "one", "two"] {
        let request = requests.try_recv().unwrap();
        let bearer = format!("authorization: Bearer {token}");
        for header in [
            &bearer,
            "target-sr-cluster: lsrc-1",
            "confluent-identity-pool-id: pool-2",
        ] {
            assert!(request.contains(header), "{request}");
        }
    }
    let request = token_requests.try_recv().unwrap();
    assert!(request.contains("authorization: Basic YTpi"), "{request}");
    assert!(
        request.ends_with("grant_type=client_credentials&scope=read"),
        "{request}"
    );
}

#[test]
fn a_refused_client_is_named_as_the_cause() {
    let url = serve(&[]);
    let problem = with_oauth(&url, &serve(&[(401, "")])).check().unwrap_err();
    insta::assert_snapshot!(problem.to_string().replace(&url, "URL"), @r"
    cannot use the schema registry at URL: the token endpoint in `oauth` gave no token: it answered 401 Unauthorized
      help: check that it is running, and `url`, `oauth`, `headers` and `tls` under [registry]
    ");
}
