//! What inserts in the Native format have to keep: DEFAULTs by row, the order of a key's changes, refusal after an
//! ALTER, and a retry that is the same insert.

use crate::exactly_once::{ONCE, QUICK_GROUP, WINDOW};
use serde_json::json;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::kafka;
use wasmhouse_tests::proxy::{Fault, Proxy};

const ONE_BATCH: &str = "batch.max_wait = '1h'\n";

/// Each record has `id`, and each of the other fields by chance.
fn sparse(seed: u64, count: usize, fields: &[(&str, serde_json::Value)]) -> Vec<serde_json::Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    let record = |id| {
        let mut record = json!({"id": id});
        for (name, value) in fields.iter().filter(|_| random.bool()) {
            record[*name] = value.clone();
        }
        record
    };
    (0..count).map(record).collect()
}

/// Loads the records into `t`, and lets ClickHouse itself read them into `peer`, one insert for each record.
fn load_beside_clickhouse(case: &Case, records: &[serde_json::Value]) {
    case.configure(ONE_BATCH);
    case.load(&records.iter().map(Event::of).collect::<Vec<_>>())
        .ok();
    assert_eq!(case.dead_letters(), [""; 0]);
    for record in records {
        let names: Vec<_> = record
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect();
        case.verbatim(&format!(
            "INSERT INTO peer ({}) SETTINGS async_insert = 0 FORMAT JSONEachRow {record}",
            names.join(", ")
        ));
    }
}

#[test]
fn each_row_gets_the_defaults_that_clickhouse_gives_it_in_one_part() {
    let columns = "(id Int32, twice Int32 DEFAULT 2 * id, next Int32 DEFAULT twice + 1, \
        note Nullable(String) DEFAULT toString(id), tags Array(LowCardinality(String)) DEFAULT [toString(next)], \
        raw String EPHEMERAL concat('r', toString(id)), size UInt64 DEFAULT length(raw), sum Int64 MATERIALIZED twice + next)";
    let case = Case::with_table(&format!("{columns} ENGINE = MergeTree ORDER BY id"));
    case.sql(&format!(
        "CREATE TABLE peer {columns} ENGINE = MergeTree ORDER BY id"
    ));
    case.sql(
        "CREATE TABLE copy (id Int32, twice Int32, next Int32) ENGINE = MergeTree ORDER BY id",
    );
    case.sql("CREATE MATERIALIZED VIEW view TO copy AS SELECT id, twice, next FROM t");
    let fields = [
        ("twice", json!(0)),
        ("next", json!(-1)),
        ("note", json!(null)),
        ("tags", json!([])),
        ("raw", json!("given")),
    ];
    load_beside_clickhouse(&case, &sparse(1, 40, &fields));
    let all = |table: &str| case.sql(&format!("SELECT *, sum FROM {table} ORDER BY id"));
    assert_eq!(all("t"), all("peer"));
    assert_eq!(
        case.sql("SELECT * FROM copy ORDER BY id"),
        case.sql("SELECT id, twice, next FROM peer ORDER BY id")
    );
    assert_eq!(case.sql("SELECT count(), uniqExact(_part) FROM t"), "40\t1");
}

#[test]
fn a_literal_default_is_the_value_that_clickhouse_makes_of_it() {
    let defaults = [
        "Int8 DEFAULT -5",
        "UInt8 DEFAULT 300",
        "UInt64 DEFAULT 18446744073709551615",
        "Float32 DEFAULT 0.1",
        "Float32 DEFAULT 16777217",
        "Float64 DEFAULT 1.",
        "Float64 DEFAULT -1e-300",
        "Float64 DEFAULT nan",
        "Decimal(9, 2) DEFAULT 7",
        "Decimal(9, 2) DEFAULT 0.29",
        "Bool DEFAULT true",
        "String DEFAULT 'é \"x\"'",
        "String DEFAULT 'it\\'s\\n\\xff'",
        "String DEFAULT 'a' || 'b'",
        "String DEFAULT 5",
        "LowCardinality(Nullable(String)) DEFAULT NULL",
        "Nullable(Int32) DEFAULT 1",
        "Enum8('a' = 1, 'b' = 2) DEFAULT 'b'",
        "Array(Int8) DEFAULT []",
        "DateTime('Asia/Seoul') DEFAULT '2024-03-15 12:00:00'",
    ];
    let columns: Vec<_> = defaults
        .iter()
        .enumerate()
        .map(|(at, default)| format!("c{at} {default}"))
        .collect();
    let definition = format!(
        "(id Int32, {}) ENGINE = MergeTree ORDER BY id",
        columns.join(", ")
    );
    let case = Case::with_table(&definition);
    case.sql(&format!("CREATE TABLE peer {definition}"));
    load_beside_clickhouse(
        &case,
        &sparse(
            2,
            10,
            &[("c0", json!(1)), ("c11", json!("x")), ("c16", json!(null))],
        ),
    );
    assert_eq!(
        case.sql("SELECT * FROM t ORDER BY id"),
        case.sql("SELECT * FROM peer ORDER BY id")
    );
}

#[test]
fn the_last_change_of_a_key_wins_whichever_fields_it_leaves_out() {
    let columns = "(id Int32, key Int32, a Int32 DEFAULT id + 1, b Int32 DEFAULT id + 2)";
    let mut records = sparse(3, 600, &[("a", json!(0)), ("b", json!(0))]);
    for (id, record) in records.iter_mut().enumerate() {
        record["key"] = json!(id % 50);
    }
    for (engine, has_view) in [
        ("ReplacingMergeTree ORDER BY key", false),
        ("MergeTree ORDER BY id", true),
    ] {
        let case = Case::with_table(&format!("{columns} ENGINE = {engine}"));
        if has_view {
            case.sql("CREATE TABLE latest (id Int32, key Int32) ENGINE = ReplacingMergeTree ORDER BY key");
            case.sql("CREATE MATERIALIZED VIEW view TO latest AS SELECT id, key FROM t");
        }
        case.configure(ONE_BATCH);
        case.load(&records.iter().map(Event::of).collect::<Vec<_>>())
            .ok();
        let table = if has_view { "latest" } else { "t" };
        assert_eq!(
            case.sql(&format!("SELECT count(), min(id) FROM {table} FINAL")),
            "50\t550",
            "{engine}"
        );
    }
}

#[test]
fn a_column_that_is_altered_under_an_insert_converts_nothing() {
    for (before, after, misfit) in [
        ("Int32", "UInt8", "300"),
        ("Nullable(Int32)", "Int32 DEFAULT 0", "null"),
        (
            "Array(Nullable(Int32))",
            "Array(Int32) DEFAULT []",
            "[null]",
        ),
        (
            "LowCardinality(Nullable(String))",
            "LowCardinality(String) DEFAULT ''",
            "null",
        ),
        ("Decimal(9, 2)", "Decimal(9, 0)", "1.25"),
    ] {
        let case = Case::with_table(&format!(
            "(id Int32, v {before}) ENGINE = MergeTree ORDER BY id"
        ));
        let proxy = Proxy::to(&case.server);
        proxy.once("FORMAT Native", Fault::Delay);
        let fits = if before.starts_with("Array") {
            "[7]"
        } else {
            "7"
        };
        let events = [(1, fits), (2, misfit)]
            .map(|(id, value)| Event::of(format!(r#"{{"id":{id},"v":{value}}}"#)));
        let running = case.start(&[
            "run",
            "--clickhouse",
            &proxy.url,
            "--input",
            case.write_events(&events),
        ]);
        running.wait_until("the insert", || proxy.struck() == 1);
        case.sql(&format!("ALTER TABLE t MODIFY COLUMN v {after}"));
        proxy.release();
        running.wait().ok();
        assert_eq!(
            case.sql("SELECT id, v FROM t"),
            format!("1\t{fits}"),
            "{before}"
        );
        assert_eq!(case.dead_letters().len(), 1, "{before}");
    }
}

/// A topic of records that make several blocks, for a table of several partitions.
fn sparse_topic(constraint: &str, count: usize) -> Case {
    let case = Case::with_table(&format!(
        "(id Int32, a Int32 DEFAULT id + 1, b Int32 DEFAULT id + 2{constraint}) ENGINE = MergeTree \
         PARTITION BY id % 3 ORDER BY id {WINDOW}"
    ));
    kafka::produce(
        &case.topic("t", 1),
        sparse(4, count, &[("a", json!(-1)), ("b", json!(-1))])
            .iter()
            .map(Event::of),
    );
    case
}

const RIGHT_ROWS: &str =
    "SELECT count(), uniqExactIf(id, (a = -1 OR a = id + 1) AND (b = -1 OR b = id + 2)) FROM t";

#[test]
fn an_insert_of_several_blocks_whose_reply_is_lost_is_stored_once() {
    for (delivery, settings) in [
        ("", ""),
        (ONCE, ""),
        (
            ONCE,
            "max_insert_block_size = 1000, min_insert_block_size_rows = 1000",
        ),
    ] {
        let case = sparse_topic("", 7000);
        case.configure_kafka(&format!(
            "{delivery}{ONE_BATCH}clickhouse.settings = {{ {settings} }}"
        ));
        let proxy = Proxy::to(&case.server);
        proxy.once(&format!("INTO {}.t ", case.name), Fault::LoseReply);
        case.run(&["run", "--until-end", "--clickhouse", &proxy.url])
            .ok();
        assert_eq!(
            (proxy.struck(), case.sql(RIGHT_ROWS).as_str()),
            (1, "7000\t7000"),
            "{delivery}{settings}"
        );
    }
}

#[test]
fn a_refused_row_in_a_late_block_costs_no_other_row_and_repeats_none() {
    let case = sparse_topic(", CONSTRAINT c CHECK id != 299", 300);
    case.configure_kafka(&format!(
        "{ONCE}{ONE_BATCH}clickhouse.settings = {{ min_insert_block_size_rows = 10 }}"
    ));
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(
        (case.sql(RIGHT_ROWS).as_str(), case.dead_letters().len()),
        ("299\t299", 1)
    );
}

#[test]
fn stored_blocks_are_not_stored_again_when_their_table_is_altered_before_the_repeat() {
    let case = sparse_topic("", 100);
    case.configure_kafka(&format!("{ONCE}{QUICK_GROUP}{ONE_BATCH}"));
    let proxy = Proxy::to(&case.server);
    proxy.once(&format!("INTO {}.t ", case.name), Fault::HoldReply);
    case.start(&["run", "--until-end", "--clickhouse", &proxy.url])
        .wait_until("the insert", || proxy.struck() == 1);
    case.sql("ALTER TABLE t MODIFY COLUMN a Int64, DROP COLUMN b");
    let log = case.run(&["run", "--until-end"]).ok().log;
    wasmhouse_tests::assert_mentions(&log, &["was altered after a batch was committed"]);
    assert_eq!(case.sql("SELECT count(), uniqExact(id) FROM t"), "100\t100");
}

#[test]
fn a_dictionary_holds_more_values_than_one_or_two_bytes_can_number() {
    for count in [255, 256, 65_535, 65_536] {
        let case = Case::with_table(
            "(id Int32, name LowCardinality(String)) ENGINE = MergeTree ORDER BY id",
        );
        case.configure(ONE_BATCH);
        case.load(
            &(0..count)
                .map(|id| Event::of(json!({"id": id, "name": format!("n{id}")})))
                .collect::<Vec<_>>(),
        )
        .ok();
        assert_eq!(
            case.count("t WHERE name = concat('n', toString(id))"),
            count
        );
    }
}
