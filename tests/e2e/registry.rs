//! Avro, Protobuf and JSON Schema in Confluent's framing, with a stand-in for the registry.

use crate::truth::assert_equals_source;
use serde_json::{Value, json};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{self, Event};
use wasmhouse_tests::registry::Registry;
use wasmhouse_tests::{assert_mentions, kafka};

fn orders_registry(authorization: Option<&'static str>) -> Registry {
    let answer = |id: u32| json!({"schema": cdc::read(&format!("orders/avro-schemas/{id}.avsc"))});
    Registry::start(
        json!({"/schemas/ids/1": answer(1), "/schemas/ids/2": answer(2)}),
        authorization,
    )
}

fn with_avro_orders() -> (Case, String) {
    let case = Case::default();
    let topic = case.topic("orders", 3);
    kafka::produce(&topic, cdc::binary_events("orders/events.avro.jsonl"));
    (case, topic)
}

#[test]
fn orders_in_avro_give_the_same_table_and_the_same_json() {
    let (avro, _) = with_avro_orders();
    let registry = orders_registry(Some("Basic dTpzM2NyZXQ="));
    avro.configure_kafka(&format!(
        "registry = {{ url = '{}', user = 'u', password = 's3cret' }}",
        registry.url
    ));
    avro.run(&["run", "--until-end"]).ok();
    assert_equals_source(&avro, "orders");
    assert_eq!(registry.answered().len(), 2);

    let json = Case::default();
    json.load(&cdc::events("orders/events.schema.jsonl")).ok();
    // A table names its topic, which for the JSON is the captured one.
    let [avro_table, json_table] = [&avro, &json].map(|case| {
        let statement = case.sql("SHOW CREATE orders");
        statement
            .replace(&case.name, "")
            .replace("mysql_shop.shop", "")
    });
    assert_eq!(avro_table, json_table);
    let rows = |case: &Case, arguments: &[&str]| {
        let mut rows: Vec<_> = case
            .run(arguments)
            .ok()
            .out
            .lines()
            .map(String::from)
            .collect();
        rows.sort();
        rows
    };
    assert_eq!(
        rows(&avro, &["preview"]),
        rows(&json, &["preview", "--input", "events.jsonl"])
    );
}

#[test]
fn a_registry_that_is_down_is_waited_for() {
    for arguments in [&["run"][..], &["run", "--until-end"]] {
        let (case, topic) = with_avro_orders();
        let registry = orders_registry(Some("Bearer t0ken"));
        case.configure_kafka(&format!(
            "registry = {{ url = ['http://127.0.0.1:{}', '{}'], token = 't0ken' }}",
            wasmhouse_tests::process::free_port(),
            registry.url
        ));
        registry.set_down(true);
        let running = case.start(arguments);
        running.wait_for_log("cannot use the schema registry");
        registry.set_down(false);
        running.wait_until("the commit", || case.committed(&topic, 3) == 316);
        assert_equals_source(&case, "orders");
    }
}

#[test]
fn a_wrong_password_or_address_pauses_and_is_no_dead_letter() {
    let (case, topic) = with_avro_orders();
    let registry = orders_registry(Some("Basic dTpzM2NyZXQ="));
    for (url, status) in [
        (registry.url.replace("//", "//u:wr0ng@"), "401"),
        (
            registry.url.replace("//", "//u:s3cret@") + "/nowhere",
            "404",
        ),
    ] {
        case.configure_kafka(&format!("registry.url = '{url}'"));
        let log = case.run(&["run", "--until-end"]).with_status(1).log;
        assert_mentions(&log, &["is paused", status, "under [registry]"]);
        assert_mentions(&case.run(&["check"]).with_status(1).out, &["FAIL", status]);
        assert!(!log.contains("wr0ng") && !log.contains("s3cret"), "{log}");
    }
    assert_eq!(
        (case.committed(&topic, 3), case.dead_letters().len()),
        (0, 0)
    );
}

#[test]
fn records_that_cannot_be_read_are_dead_letters_and_replay_once_they_can() {
    let case = Case::default();
    let registry = orders_registry(None);
    let good = cdc::binary_events("orders/events.avro.jsonl").remove(0);
    let bytes = good.value.clone().unwrap();
    let bad = [
        bytes[..40].to_vec(),
        [&bytes[..], b"x"].concat(),
        [&[0, 0, 0, 0, 9], &bytes[5..]].concat(),
    ];
    kafka::produce(
        &case.topic("orders", 1),
        [good.clone()].into_iter().chain(bad.map(|value| Event {
            value: Some(value),
            ..good.clone()
        })),
    );
    case.configure_kafka("");
    case.run(&["run", "--until-end"]).ok();
    assert_mentions(
        &case.dead_letters()[0],
        &["the schema 2 of a registry", "`url` under [registry]"],
    );
    case.configure_kafka(&format!("registry.url = '{}'", registry.url));
    case.run(&["dead-letters", "replay"]).ok();
    assert_eq!(case.count("orders"), 1);
    assert_mentions(
        &case.dead_letters().concat(),
        &[
            "1: the record cannot be read",
            "ends too early",
            "left over",
            "has no schema 9",
        ],
    );
}

#[test]
fn what_confluents_serializers_write_arrives_as_it_was_given_to_them() {
    let case = Case::default();
    let registry = Registry::start(
        serde_json::from_str(&cdc::read("framed/registry.json")).unwrap(),
        None,
    );
    for event in cdc::binary_events("framed/events.jsonl") {
        kafka::produce(&case.topic(event.topic.as_ref().unwrap(), 1), [event]);
    }
    case.configure_kafka(&format!("registry.url = '{}'", registry.url));
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(case.dead_letters(), [""; 0]);
    let row = |columns: &str, table: &str| -> Value {
        serde_json::from_str(&case.sql(&format!(
            "SELECT {columns} FROM {table} SETTINGS output_format_json_quote_decimals = 1 FORMAT JSONCompactEachRow"
        )))
        .unwrap()
    };
    for table in ["avro", "avro_header", "json", "protobuf", "protobuf_header"] {
        assert_eq!(
            row(
                "id, name, note, ratio, tags, counts, home_city, tree_label, tree_child, toUnixTimestamp64Micro(at)",
                table
            ),
            json!([9_007_199_254_740_993_i64, "é \"한\"\n", null, 0.1, ["a", "b"], {"x": 1}, "Seoul", "a",
                r#"{"label":"b","child":null}"#, 1_710_504_000_123_456_i64]),
            "{table}"
        );
    }
    assert_eq!(
        row(
            "colour, hex(raw), price, day, uuid, either_int, either_string",
            "avro"
        ),
        json!([
            "BLUE",
            "00FF",
            "-12345678901234567890123.45",
            "1960-05-17",
            "123e4567-e89b-12d3-a456-426614174000",
            null,
            "w"
        ])
    );
    assert_eq!(
        row(
            "colour, hex(raw), big, zero, names, number, word",
            "protobuf"
        ),
        json!(["BLUE", "00FF", u64::MAX, 0, {"1": "a", "2": "b"}, null, "w"])
    );
}
