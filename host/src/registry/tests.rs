//! Lookups against canned answers on a local socket.

use super::lookup::Registry;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use wasmhouse_core::decode::{Lookup, Miss, SchemaId};

/// Answers one request with each status and body, in order. Gives its URL.
fn serve(answers: &[(u16, &str)]) -> String {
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
            for line in BufReader::new(&stream).lines() {
                if line.unwrap().is_empty() {
                    break;
                }
            }
            // The client hangs up on an answer that is too long.
            let _ = stream.write_all(response.as_bytes());
        }
    });
    url
}

fn registry(urls: &[&str]) -> Registry {
    Registry::new(&toml::from_str(&format!("url = {urls:?}")).unwrap()).unwrap()
}

/// What becomes of a record with the schema 7, and the message, given these answers.
fn failure(answers: &[(u16, &str)]) -> String {
    let url = serve(answers);
    let outcome = match registry(&[&url]).schema(SchemaId::Number(7)) {
        Ok(_) => panic!("the lookup succeeded"),
        Err(Miss::Bad(problem)) => format!("dead letter: {problem}"),
        Err(Miss::Wait(problem)) => format!("wait: {problem}"),
    };
    outcome.replace(&url, "URL")
}

const STRING: (u16, &str) = (200, r#"{"schema":"string"}"#);
const WITH_REFERENCE: (u16, &str) = (
    200,
    r#"{"schema":"a","references":[{"name":"b","subject":"shop.b","version":2}]}"#,
);

#[test]
fn a_schema_that_is_missing_or_of_an_unknown_type_makes_a_dead_letter() {
    insta::assert_snapshot!(failure(&[(404, r#"{"error_code":40403}"#)]), @r"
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
    let Ok(schema) = registry.schema(SchemaId::Number(7)) else {
        panic!("the second URL was not used");
    };
    assert_eq!(schema.text, "string");
}

#[test]
fn a_schema_is_fetched_once_with_its_references() {
    let registry = registry(&[&serve(&[WITH_REFERENCE, STRING, (500, "")])]);
    for _ in 0..2 {
        let Ok(schema) = registry.schema(SchemaId::Number(7)) else {
            panic!("the lookup failed");
        };
        assert_eq!(schema.references["b"], "string");
    }
}
