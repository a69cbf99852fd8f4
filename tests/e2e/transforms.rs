//! The default plugins, beside the Java transforms that they replace, and option by option.

use serde_json::{Value, json};
use wasmhouse_tests::assert_mentions;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{self, Event, change};
use wasmhouse_tests::process::Ended;

fn preview(config: &str, events: &[Event]) -> Ended {
    let case = Case::default();
    case.write("wasmhouse.toml", config);
    case.run(&["preview", "--input", case.write_events(events)])
        .ok()
}

fn rows(config: &str, events: &[Event]) -> Vec<Value> {
    preview(config, events)
        .json()
        .iter()
        .map(|line| line["row"].clone())
        .collect()
}

fn only(plugins: &[&str]) -> String {
    let list: Vec<_> = plugins
        .iter()
        .map(|plugin| format!("{{ use = '{plugin}' }}"))
        .collect();
    format!("default_plugins = false\nplugin = [{}]\n", list.join(", "))
}

/// The rows that Java made, by offset, with deletes flagged as `preview` flags them.
fn java(case: &str) -> Vec<(i64, Value)> {
    let lines = cdc::json_lines(&cdc::read(&format!("smt-reference/{case}.jsonl")));
    let row = |line: &Value| {
        let mut row: Value = serde_json::from_str(line["output"].as_str()?).unwrap();
        if row
            .as_object_mut()?
            .shift_remove("__deleted")
            .is_some_and(|deleted| deleted == "true")
        {
            row["__deleted"] = 1.into();
        }
        Some((line["offset"].as_i64()?, row))
    };
    lines.iter().filter_map(row).collect()
}

fn inputs(set: &str) -> Vec<Event> {
    cdc::events(&format!("smt-reference/input.{set}.jsonl"))
}

/// With a schema, the host hands plugins a decimal's digits where Java keeps its base64.
fn with_digits(mut row: Value) -> Value {
    use base64::prelude::*;
    for (name, value) in row.as_object_mut().unwrap() {
        let scale = [("total", 2), ("discount_rate", 4)]
            .iter()
            .find(|(field, _)| name.ends_with(field))
            .map(|(_, scale)| *scale);
        if let Some((scale, text)) = scale.zip(value.as_str()) {
            let number = BASE64_STANDARD
                .decode(text)
                .unwrap()
                .iter()
                .fold(0, |number, &byte| number * 256 + i64::from(byte));
            *value = format!("{:.scale$}", number as f64 / 10_f64.powi(scale as i32)).into();
        }
    }
    row
}

#[test]
fn unwrap_gives_what_extract_new_record_state_gives() {
    let added = "unwrap.add_fields = ['op', 'table', 'source.ts_ms']";
    for set in ["person", "orders"] {
        for (case, plugins, options) in [
            ("unwrap-rewrite", &["unwrap"][..], ""),
            ("unwrap-drop", &["unwrap"], "unwrap.deletes = 'drop'"),
            ("unwrap-add-fields", &["unwrap"], added),
            ("unwrap-add-fields-flatten", &["unwrap", "flatten"], added),
        ] {
            let expected: Vec<_> = java(&format!("{set}.schema.{case}"))
                .into_iter()
                .map(|(_, row)| row)
                .collect();
            assert!(expected.len() >= 4);
            let config = only(plugins) + options;
            // Java leaves envelopes without a schema wrapped. Ours gives the same rows with and without.
            assert_eq!(
                rows(&config, &inputs(&format!("{set}.plain"))),
                expected,
                "{set} {case}"
            );
            let expected: Vec<_> = expected.into_iter().map(with_digits).collect();
            assert_eq!(
                rows(&config, &inputs(&format!("{set}.schema"))),
                expected,
                "{set} {case}"
            );
        }
    }
}

#[test]
fn flatten_gives_what_connects_flatten_gives_on_envelopes() {
    for set in [
        "person.plain",
        "orders.plain",
        "person.schema",
        "orders.schema",
    ] {
        let digits = |row| {
            if set.ends_with("schema") {
                with_digits(row)
            } else {
                row
            }
        };
        let expected: Vec<_> = java(&format!("{set}.flatten"))
            .into_iter()
            .map(|(_, row)| digits(row))
            .collect();
        assert!(expected.len() >= 5);
        assert_eq!(rows(&only(&["flatten"]), &inputs(set)), expected, "{set}");
    }
}

#[test]
fn flatten_differs_from_java_only_where_java_loses_or_invents_a_value() {
    // None is a record that fails because two names collide.
    let departures = [
        ("plain", 2, Some(r#"{"id":3,"user":{}}"#)),
        ("plain", 5, None),
        ("plain", 6, None),
        (
            "plain",
            8,
            Some(
                r#"{"id":9,"n_max":9223372036854775807,"n_unsigned":18446744073709551615,"n_long":0.12345678901234567890123,"n_whole":1.0}"#,
            ),
        ),
        (
            "schema",
            1,
            Some(
                r#"{"id":2,"user_name":null,"user_tier":null,"user_geo_lat":null,"user_geo_lon":null,"tags":null}"#,
            ),
        ),
        (
            "schema",
            2,
            Some(
                r#"{"id":3,"user_name":"lee","user_tier":null,"user_geo_lat":null,"user_geo_lon":null,"tags":[]}"#,
            ),
        ),
        ("schema", 3, None),
        ("schema", 4, Some(r#"{"labels":{"k":"v"}}"#)),
    ];
    for form in ["plain", "schema"] {
        let java = java(&format!("nested.{form}.flatten"));
        for event in inputs(&format!("nested.{form}")) {
            let offset = event.offset.unwrap();
            let is_tombstone = event.value.is_none();
            let ended = preview(&only(&["flatten"]), &[event]);
            match (
                departures
                    .iter()
                    .find(|(of, at, _)| (*of, *at) == (form, offset)),
                java.iter().find(|(at, _)| *at == offset),
            ) {
                (Some((.., Some(row))), _) => {
                    assert_eq!(
                        ended.out.trim(),
                        format!(r#"{{"table":"nested","row":{row}}}"#)
                    )
                }
                (Some((.., None)), _) => assert_mentions(
                    &ended.log,
                    &["two fields both flatten to \"a_b\"", "delimiter"],
                ),
                (None, Some((_, row))) => {
                    assert_eq!(&ended.json()[0]["row"], row, "{form} {offset}")
                }
                (None, None) => {
                    assert_eq!(ended.out, "", "{form} {offset}");
                    let is_refused = ended.log.contains("is not a JSON object");
                    assert_eq!(is_refused, !is_tombstone, "{ended:?}");
                }
            }
        }
    }
}

#[test]
fn flatten_takes_a_delimiter_and_stops_at_a_column() {
    let nested = [Event::of(json!({"a": {"b": 1}, "m": {"k": 2}}))];
    assert_eq!(
        rows("flatten.delimiter = '__'", &nested),
        [json!({"a__b": 1, "m__k": 2})]
    );
    let case = Case::with_table("(a_b Int8, m Map(String, Int8)) ENGINE = Memory");
    case.load(&nested).ok();
    assert_eq!(case.sql("SELECT * FROM t"), "1\t{'k':2}");
}

#[test]
fn unwrap_drops_debeziums_bookkeeping_and_nothing_else() {
    for form in ["plain", "schema"] {
        let events = cdc::events(&format!("mysql-lifecycle/events.{form}.jsonl"));
        let bookkeeping: Vec<_> = events
            .into_iter()
            .filter(|event| !event.topic.as_ref().unwrap().contains(".life."))
            .collect();
        assert!(bookkeeping.len() > 50);
        assert_eq!(rows("", &bookkeeping), [Value::Null; 0]);
    }
    let lookalikes = [
        json!({"ts_ms": 1}),
        json!({"id": 1, "op": "d", "before": "x", "after": "y", "source": "z"}),
        json!({"id": 1, "op": "u", "before": null, "after": null}),
        json!({"status": "BEGIN", "id": "1", "ddl": "x"}),
        json!({"schema": "public", "payload": 1}),
    ];
    assert_eq!(rows("", &lookalikes.each_ref().map(Event::of)), lookalikes);
}

#[test]
fn unwrap_builds_deletes_from_tombstones_on_request() {
    let events = [Event::tombstone(1), Event::default()];
    assert_eq!(rows("", &events), [Value::Null; 0]);
    assert_eq!(
        rows("unwrap.tombstones = 'delete'", &events),
        [json!({"id": 1, "__deleted": 1})]
    );
}

#[test]
fn unwrap_gives_both_sides_of_an_update_where_there_is_no_key() {
    let update = change("u", r#"{"n":1}"#, r#"{"n":2}"#).without_key();
    assert_eq!(
        rows("", &[update]),
        [json!({"n": 1, "__deleted": 1}), json!({"n": 2})]
    );
}

#[test]
fn unwrap_names_added_fields_as_debezium_does_and_moves_columns_out_of_their_way() {
    let create = [change(
        "c",
        "null",
        r#"{"id":1,"__deleted":"mine","__op":"own"}"#,
    )];
    let expected = json!({"id": 1, "__deleted_source": "mine", "__op_source": "own", "__op": "c", "__when": 1_710_504_000_000_i64});
    assert_eq!(
        rows(
            "unwrap.add_fields = ['op', 'source.ts_ms:when', 'absent']",
            &create
        ),
        [expected]
    );
}

#[test]
fn datetime_writes_each_temporal_type_at_full_precision() {
    // Expected texts are java.time's for the same counts.
    for (schema, value, zone, text) in [
        ("int32 time.Date", "19797", "", "2024-03-15"),
        ("int32 Date", "-3516", "Asia/Seoul", "1960-05-17"),
        (
            "int64 time.Timestamp",
            "1710504000120",
            "",
            "2024-03-15T12:00:00.120Z",
        ),
        (
            "int64 time.MicroTimestamp",
            "-1",
            "",
            "1969-12-31T23:59:59.999999Z",
        ),
        (
            "int64 time.NanoTimestamp",
            "1710504000000000001",
            "+05:30",
            "2024-03-15T12:00:00.000000001+05:30",
        ),
        (
            "int64 Timestamp",
            "1710504000000",
            "Asia/Seoul",
            "2024-03-15T12:00:00.000+09:00",
        ),
        (
            "string time.IsoTimestamp",
            "\"2024-03-15T12:00:00Z\"",
            "Asia/Seoul",
            "2024-03-15T12:00:00+09:00",
        ),
        (
            "string time.ZonedTimestamp",
            "\"2024-03-15T12:00:00Z\"",
            "Asia/Seoul",
            "2024-03-15T12:00:00Z",
        ),
        (
            "int64 time.Timestamp",
            "1710037800000",
            "America/Chicago",
            "2024-03-10T02:30:00.000-06:00",
        ),
        (
            "int64 time.Timestamp",
            "1730597400000",
            "America/Chicago",
            "2024-11-03T01:30:00.000-05:00",
        ),
        ("int32 time.Time", "3600001", "", "01:00:00.001"),
        ("int64 time.MicroTime", "-3020399000000", "", "-838:59:59"),
        (
            "int64 time.MicroTimestamp",
            "9223372036825200000",
            "",
            "infinity",
        ),
    ] {
        let config = if zone.is_empty() {
            String::new()
        } else {
            format!("datetime.timezone = '{zone}'")
        };
        let event = change(
            "c",
            "null",
            &format!(r#"{{"id":1,"t":{value},"all":[{value},null]}}"#),
        );
        let event = event.with_schema(&[("t", schema), ("all", &format!("[{schema}]"))]);
        assert_eq!(
            rows(&config, &[event]),
            [json!({"id": 1, "t": text, "all": [text, null]})]
        );
    }
}

#[test]
fn datetime_reads_named_fields_by_unit_or_pattern() {
    let config = "[datetime.fields]\nd = 'days'\ns = 'seconds'\nf = 'seconds'\nm = 'millis'\nu = 'micros'\nn = 'nanos'\n\
        p = '%d/%m/%Y %H:%M'\nz = '%Y%m%d %H%M %z'\no = '%Y%m%d'";
    let record = json!({"d": 1, "s": "2", "f": 2.25, "m": 3, "u": 4, "n": 5, "p": "15/03/2024 12:30", "z": "20240315 1230 +0900", "o": 20240315, "x": 6});
    let expected = json!({
        "d": "1970-01-02", "s": "1970-01-01T00:00:02Z", "f": "1970-01-01T00:00:02.250Z", "m": "1970-01-01T00:00:00.003Z",
        "u": "1970-01-01T00:00:00.000004Z", "n": "1970-01-01T00:00:00.000000005Z", "p": "2024-03-15T12:30:00Z",
        "z": "2024-03-15T12:30:00+09:00", "o": "2024-03-15", "x": 6,
    });
    let ended = preview(
        config,
        &[
            Event::of(record),
            Event::of(json!({"p": "31/02/2024 12:30"})),
        ],
    );
    assert_eq!(ended.json(), [json!({"table": "t", "row": expected})]);
    assert_mentions(
        &ended.log,
        &["t[0]@1", "\"p\" is \"31/02/2024 12:30\"", "%d/%m/%Y %H:%M"],
    );
}

#[test]
fn datetime_reads_a_schemaless_integer_in_the_timezone_and_leaves_numbers_to_number_columns() {
    let case = Case::with_table(
        "(id Int8, ms DateTime64(3, 'UTC'), s DateTime('UTC'), raw Int64) ENGINE = Memory",
    );
    case.configure("datetime.timezone = 'Asia/Seoul'");
    let row = r#"{"id":1,"ms":1710504000123,"s":1710504000000,"raw":1710504000000}"#;
    let times = ["ms", "s", "raw"].map(|name| (name, "int64 time.Timestamp"));
    case.load(&[
        change("c", "null", row),
        change("c", "null", row).with_schema(&times),
    ])
    .ok();
    assert_eq!(
        case.sql("SELECT ms, s, raw, count() FROM t GROUP BY ALL"),
        "2024-03-15 03:00:00.123\t2024-03-15 03:00:00\t1710504000000\t2"
    );
}
