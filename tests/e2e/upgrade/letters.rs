//! A table of dead letters that stays in format 1 is still written, listed and replayed.

use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::release::Release;
use wasmhouse_tests::stored::Stored;
use wasmhouse_tests::{assert_mentions, kafka, printed};

const TABLE: &str = "(id Int64) ENGINE = MergeTree ORDER BY id";

#[test]
fn a_user_who_may_not_alter_the_table_stores_letters_without_codes_and_is_told_the_fix() {
    let stored = Stored::open("tables-1");
    // This release runs as a whole server, which has users and checks their grants.
    let server = ClickHouse::of_release(Release::V25_8);
    let case = Case::named_on(&stored.name, server.http.clone());
    stored.create(&case, "wasmhouse_dead_letters");
    stored.restore_rows(&case, "wasmhouse_dead_letters");
    case.sql(&format!("CREATE TABLE t {TABLE}"));
    case.sql("CREATE USER loader");
    case.sql(&format!(
        "GRANT SELECT, INSERT ON {}.* TO loader",
        case.name
    ));
    case.configure(&format!(
        "clickhouse.user = 'loader'\nkafka.group = '{}'",
        case.name
    ));

    let log = case
        .load(&[Event::of("[1]"), Event::of("[2]"), Event::numbered(1)])
        .ok()
        .log;
    assert_mentions(&log, &["stored without their codes"]);
    assert_eq!(case.count("t"), 1);
    let listed = case.run(&["dead-letters", "list"]).ok().out;
    assert_mentions(
        &listed,
        &[
            "2 dead letters in t (encode)",
            "no code",
            "5 dead letters of",
        ],
    );

    for statement in printed::fixes(&log) {
        case.verbatim(statement);
    }
    let log = case.load(&[Event::of("[3]")]).ok().log;
    assert!(!log.contains("without their codes"), "{log}");
    let listed = case.run(&["dead-letters", "list"]).ok().out;
    assert_mentions(&listed, &["code not-an-object", "6 dead letters of"]);
}

#[test]
fn letters_reach_a_table_that_has_gone_back_to_format_1_during_the_run() {
    let case = Case::with_table(TABLE);
    let topic = case.topic("t", 1);
    case.configure_kafka("");
    let running = case.start(&["run"]);
    running.wait_for_log("partitions assigned");
    case.sql("ALTER TABLE wasmhouse_dead_letters DROP COLUMN code");

    kafka::produce(&topic, [Event::of("[1]")]);
    running.wait_until("the commit", || case.committed(&topic, 1) == 1);
    assert_eq!(case.sql("SELECT value FROM wasmhouse_dead_letters"), "[1]");
}
