//! A table's topics, key, name and format are checked before rows go to it. The expected rows are model-labelled.

use serde_json::{Value, json};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{Event, change};
use wasmhouse_tests::web::Page;
use wasmhouse_tests::{assert_mentions, kafka, printed, probe};

/// A change with a schema, in which every number is an integer and all else is text. Its key has no schema.
fn event(op: &str, row: Value, key: &[&str]) -> Event {
    let mut fields = Vec::new();
    for (name, value) in row.as_object().unwrap() {
        let kind = if value.is_number() { "int32" } else { "string" };
        fields.push(json!({"field": name, "type": kind, "optional": false}));
    }
    let image = |name| json!({"field": name, "type": "struct", "optional": true, "fields": fields});
    let schema = json!({"type": "struct", "fields": [image("before"), image("after")]});
    let payload = match op {
        "d" => change(op, &row.to_string(), "null"),
        _ => change(op, "null", &row.to_string()),
    };
    let payload = String::from_utf8(payload.value.unwrap()).unwrap();
    let key: serde_json::Map<_, _> = key
        .iter()
        .map(|&name| (name.into(), row[name].clone()))
        .collect();
    Event::of(format!(r#"{{"schema":{schema},"payload":{payload}}}"#)).keyed(Value::Object(key))
}

fn named(id: usize, name: &str) -> Event {
    event("c", json!({"id": id, "name": name}), &["id"])
}

fn names(case: &Case) -> String {
    case.sql("SELECT arrayStringConcat(arraySort(groupArray(name)), ' ') FROM t FINAL")
}

fn run_printed(case: &Case, log: &str) {
    let statements = printed::rebuild(log);
    assert!(!statements.is_empty(), "{log}");
    for statement in statements {
        case.verbatim(statement);
    }
}

fn route(topic: &str, table: &str) -> String {
    format!("[[route]]\ntopic = '{topic}'\ntable = '{table}'\n")
}

#[test]
fn a_routed_topic_and_a_default_one_keep_their_rows_apart() {
    let case = Case::default();
    let eu = case.topic("eu.t", 1);
    let us = case.topic("us.t", 1);
    kafka::produce(&eu, [named(1, "eu")]);
    kafka::produce(&us, [named(1, "us")]);
    case.configure_kafka(&format!("tables.truncates = 'apply'\n{}", route(&eu, "t")));
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(names(&case), "eu us");

    kafka::produce(&us, [change("t", "null", "null").without_key()]);
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(names(&case), "eu");
}

#[test]
fn a_topic_that_comes_later_waits_until_the_table_keeps_topics_apart() {
    let case = Case::default();
    let eu = case.topic("eu.t", 1);
    kafka::produce(&eu, [named(1, "old")]);
    case.configure_kafka(&route(&eu, "t"));
    case.run(&["run", "--until-end"]).ok();

    kafka::produce(&case.topic("us.t", 1), [named(1, "us")]);
    kafka::produce(&eu, [named(2, "new")]);
    let log = case.run(&["run", "--until-end"]).with_status(1).log;
    assert_mentions(
        &log,
        &["would both go to", "same_keys", "1 topic could not"],
    );
    assert_eq!(names(&case), "new old");

    run_printed(&case, &log);
    kafka::produce(&eu, [named(1, "updated")]);
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(names(&case), "new updated us");
}

#[test]
fn topics_that_a_plugin_sends_to_one_table_replace_each_others_rows_only_on_request() {
    let case = Case::default();
    let [eu, us] = ["eu", "us"].map(|name| {
        let row = json!({"id": 1, "name": name, "do": "route", "table": "t"});
        (case.topic(name, 1), event("c", row, &["id"]))
    });
    let plugin = "[[plugin]]\nuse = 'probe.wasm'\n";
    case.write("probe.wasm", probe("0000"));
    case.configure_kafka(plugin);
    kafka::produce(&eu.0, [eu.1]);
    case.run(&["run", "--until-end"]).ok();

    kafka::produce(&us.0, [us.1]);
    let log = case.run(&["run", "--until-end"]).with_status(1).log;
    assert_mentions(&log, &["would both go to"]);
    assert_eq!(names(&case), "eu");

    case.configure_kafka(&format!(
        "{plugin}[[route]]\ntopic = '{}'\nsame_keys = true",
        us.0
    ));
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(names(&case), "us");
}

#[test]
fn a_key_that_gains_a_field_pauses_at_its_first_record_until_the_table_is_rebuilt() {
    let case = Case::default();
    let topic = case.topic("t", 1);
    let row =
        |tenant: usize, id: usize, name: &str| json!({"id": id, "tenant": tenant, "name": name});
    let new_key = &["tenant", "id"];
    kafka::produce(
        &topic,
        [
            event("c", row(1, 1, "a"), &["id"]),
            event("c", row(1, 2, "moved"), &["id"]),
            event("u", row(3, 2, "b"), &["id"]),
            event("c", row(1, 3, "deleted"), &["id"]),
            event("d", row(1, 3, "deleted"), &["id"]),
            event("c", row(2, 1, "c"), new_key),
            event("c", row(2, 2, "d"), new_key),
            event("d", row(2, 2, "d"), new_key),
        ],
    );
    case.configure_kafka("");
    let log = case.run(&["run", "--until-end"]).with_status(1).log;
    assert_mentions(&log, &["is sorted by (`id`)", "any_key"]);
    assert_eq!(names(&case), "a b");
    assert_eq!(case.committed(&topic, 1), 5);

    run_printed(&case, &log);
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(names(&case), "a b c");
}

#[test]
fn a_renamed_key_keeps_its_values() {
    let case = Case::default();
    case.load(&[named(1, "a"), named(2, "old")]).ok();
    let renamed = [(2, "b"), (3, "c")]
        .map(|(id, name)| event("u", json!({"item_id": id, "name": name}), &["item_id"]));
    let log = case.load(&renamed).with_status(1).log;
    assert_eq!(names(&case), "a old");
    run_printed(&case, &log);
    case.load(&renamed).ok();
    assert_eq!(
        case.sql("SELECT item_id, name FROM t FINAL ORDER BY 1"),
        "1\ta\n2\tb\n3\tc"
    );
}

#[test]
fn a_users_table_that_lacks_part_of_the_key_gets_rows_only_on_request() {
    let case = Case::with_table(
        "(id Int64, name String, __version UInt128) ENGINE = ReplacingMergeTree(__version) ORDER BY id",
    );
    let events = [event(
        "c",
        json!({"id": 1, "day": 5, "name": "a"}),
        &["id", "day"],
    )];
    assert_mentions(&case.load(&events).with_status(1).log, &["any_key = true"]);
    assert_eq!(names(&case), "");
    case.configure("[[route]]\ntopic = 't'\nany_key = true");
    case.load(&events).ok();
    assert_eq!(names(&case), "a");
}

#[test]
fn a_table_that_is_dropped_between_runs_is_created_again_only_by_choice() {
    for (delivery, is_read_again) in [("at-least-once", true), ("exactly-once", false)] {
        let case = Case::default();
        let topic = case.topic("t", 1);
        case.configure_kafka(&format!("delivery = '{delivery}'"));
        // Offsets alone are no sign of a table.
        for record in [Event::tombstone(9), named(1, "a"), Event::tombstone(9)] {
            kafka::produce(&topic, [record]);
            case.run(&["run", "--until-end"]).ok();
        }
        case.sql("DROP TABLE t SYNC");
        kafka::produce(&topic, [named(2, "b")]);
        assert_mentions(&case.run(&["check"]).with_status(1).out, &["is gone"]);
        let log = case.run(&["run", "--until-end"]).with_status(1).log;
        assert_mentions(&log, &["is gone", "UNDROP TABLE"]);
        assert!(!case.has_table("t"));

        if is_read_again {
            kafka::reset_offset(&case.name, &topic, 0, "");
        } else {
            run_printed(&case, &log);
        }
        case.run(&["run", "--until-end"]).ok();
        assert_eq!(names(&case), if is_read_again { "a b" } else { "b" });
    }
}

#[test]
fn a_table_that_vanishes_during_a_run_makes_it_unhealthy_until_it_is_back() {
    for delivery in ["at-least-once", "exactly-once"] {
        let case = Case::default();
        let topic = case.topic("t", 1);
        case.configure_kafka(&format!("delivery = '{delivery}'"));
        kafka::produce(&topic, [named(1, "a")]);
        let running = case.start(&["run", "--http", "127.0.0.1:0"]);
        let page = Page::of(&running);
        running.wait_until("the first row", || {
            case.committed(&topic, 1) == 1 && case.count("t") == 1
        });
        case.sql("RENAME TABLE t TO away");
        kafka::produce(&topic, [named(2, "b")]);
        running.wait_for_log("is paused");
        running.wait_until("a failing probe", || page.get("/healthz").0 == 503);
        assert!(!case.has_table("t"));

        case.sql("RENAME TABLE away TO t");
        running.wait_until("the second row", || names(&case) == "a b");
        running.stop().ok();
    }
}

#[test]
fn a_table_of_a_later_format_is_refused_with_both_versions() {
    let case = Case::default();
    case.load(&[named(1, "a")]).ok();
    case.sql("ALTER TABLE t MODIFY COMMENT 'wasmhouse table, format 10'");
    let log = case.load(&[named(2, "b")]).with_status(1).log;
    assert_mentions(&log, &["has format 10", "up to format 2"]);
    assert_eq!(names(&case), "a");

    case.sql(
        "ALTER TABLE wasmhouse_dead_letters MODIFY COMMENT 'wasmhouse dead letters, format 99'",
    );
    for command in [
        ["run", "--input", "events.jsonl"].as_slice(),
        &["dead-letters", "list"],
    ] {
        let log = case.run(command).with_status(1).log;
        assert_mentions(
            &log,
            &["wasmhouse_dead_letters has format 99", "up to format"],
        );
    }
}

#[test]
fn check_and_run_name_a_route_that_can_never_match() {
    let case = Case::default();
    let topic = case.topic("t", 1);
    case.configure_kafka(&(route(&topic, "a") + &route(&topic, "b")));
    assert_mentions(
        &case.run(&["check"]).ok().out,
        &["route 2", "can never match"],
    );
    let log = case.run(&["run", "--until-end"]).ok().log;
    assert_mentions(&log, &["route 2", "can never match"]);
}

#[test]
fn a_name_that_no_table_or_column_can_have_costs_one_dead_letter() {
    let case = Case::default();
    case.write("probe.wasm", probe("0000"));
    case.configure("[[plugin]]\nuse = 'probe.wasm'");
    let sent_to = |table: &str| {
        event(
            "c",
            json!({"id": 1, "do": "route", "table": table}),
            &["id"],
        )
    };
    let unnamed = event("c", json!({"id": 1, "": "x"}), &["id"]);
    let events = [
        unnamed.clone(),
        named(1, "a"),
        unnamed,
        sent_to(""),
        sent_to("wasmhouse_outbox"),
        sent_to(&"x".repeat(300)),
        named(2, "b"),
    ];
    case.load(&events).ok();
    assert_eq!(names(&case), "a b");
    let letters = case.dead_letters();
    assert_eq!(letters.len(), 5, "{letters:?}");
    let causes = [
        "its name is empty",
        "its name is empty",
        "name is empty",
        "own tables",
        "too long",
    ];
    for (letter, cause) in letters.iter().zip(causes) {
        assert_mentions(letter, &[cause]);
    }
}

#[test]
fn names_with_control_characters_are_stored_as_they_are_and_never_printed_raw() {
    let case = Case::default();
    case.write("probe.wasm", probe("0000"));
    case.configure("[[plugin]]\nuse = 'probe.wasm'");
    let row = json!({"id": 1, "a\u{1b}[2J\u{9b}": "x", "do": "route", "table": "t\u{1b}"});
    let events = case.write_events(&[event("c", row, &["id"])]);
    for command in [
        ["preview", "--ddl", "--input", events].as_slice(),
        &["run", "--input", events],
    ] {
        let ended = case.run(command).ok();
        let printed = ended.out + &ended.log;
        assert_mentions(&printed, &[r"`a\x1B[2J\xC2\x9B`"]);
        assert!(!printed.contains(['\u{1b}', '\u{9b}']), "{printed:?}");
    }
    assert_eq!(case.sql("SELECT `a\u{1b}[2J\u{9b}` FROM `t\u{1b}`"), "x");
}
