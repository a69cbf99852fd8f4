//! Captured Debezium events go through Kafka into users' own tables, which then equal the source.

use crate::truth::assert_equals_source;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{self, BASE64_ROUTE, ORDERS};
use wasmhouse_tests::{assert_mentions, kafka};

fn mirror(table: &str, create: &str, file: &str, partitions: i32, config: &str) -> Case {
    let case = Case::default();
    case.sql(create);
    let topic = case.topic(table, partitions);
    let events = cdc::events(&format!("{table}/events.{file}.jsonl"));
    kafka::produce(&topic, events.clone());
    case.configure_kafka(config);
    let ended = case.run(&["run", "--until-end"]).ok();
    assert_mentions(
        &ended.out,
        &[&format!("{} records", events.len()), "0 dead letters"],
    );
    assert_eq!(case.committed(&topic, partitions), events.len() as i64);
    case
}

#[test]
fn person_arrives_right_in_all_four_forms() {
    let create = "CREATE TABLE person (created_at DateTime64, id Int64, name Nullable(String), __deleted UInt8) \
        ENGINE = ReplacingMergeTree(created_at, __deleted) ORDER BY id \
        SETTINGS allow_experimental_replacing_merge_with_cleanup = 1";
    // A delete has its row's version here, so with one row an insert only the order of inserts decides.
    for (form, config) in [
        ("plain", ""),
        ("schema", "batch.max_rows = 1"),
        ("unwrapped.plain", "batch.max_rows = 1"),
        ("unwrapped.schema", ""),
    ] {
        let case = mirror("person", create, form, 1, config);
        case.sql("OPTIMIZE TABLE person FINAL CLEANUP");
        assert_eq!(case.count("person"), 2, "{form}");
        assert_equals_source(&case, "person");
    }
}

#[test]
fn a_delete_that_is_the_payload_null_removes_its_row() {
    let create = "CREATE TABLE person (created_at DateTime64, id Int64, name Nullable(String), __version UInt128, \
        __deleted UInt8) ENGINE = ReplacingMergeTree(__version, __deleted) ORDER BY id";
    for form in ["unwrapped.default.plain", "unwrapped.default.schema"] {
        assert_equals_source(&mirror("person", create, form, 2, ""), "person");
    }
}

#[test]
fn orders_with_schemas_equal_the_source() {
    assert_equals_source(&mirror("orders", ORDERS, "schema", 4, ""), "orders");
}

#[test]
fn orders_without_schemas_equal_the_source() {
    assert_equals_source(
        &mirror("orders", ORDERS, "plain", 4, BASE64_ROUTE),
        "orders",
    );
}

#[test]
fn base64_decimals_are_not_guessed_at() {
    let case = Case::default();
    case.sql(ORDERS);
    case.load(&cdc::events("orders/events.plain.jsonl")).ok();
    assert_eq!(case.count("orders WHERE NOT __deleted"), 0);
    assert_mentions(
        &case.dead_letters()[0],
        &["\"total\" is \"AP3r\"", "decimals = \"base64\""],
    );
}
