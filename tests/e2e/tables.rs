//! Tables are created from schemas, and follow them.

use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{Event, change};
use wasmhouse_tests::release::Release;
use wasmhouse_tests::{assert_mentions, printed};

fn row(id: usize, fields: &str, schema: &[(&str, &str)]) -> Event {
    change("c", "null", &format!(r#"{{"id":{id}{fields}}}"#))
        .keyed(format!(r#"{{"id":{id}}}"#))
        .with_schema(schema)
}

fn types(case: &Case) -> String {
    case.sql("SELECT arrayStringConcat(groupArray(concat(name, ' ', type)), ', ') FROM system.columns WHERE database = currentDatabase() AND table = 't' AND name NOT LIKE '\\_\\_%' FORMAT TSVRaw")
}

#[test]
fn preview_shows_the_statements_that_a_run_would_make() {
    let case = Case::default();
    let events = case.write_events(&[
        row(1, r#","a":1"#, &[("a", "!int16")]),
        row(2, r#","a":2,"b":"x""#, &[("a", "!int32"), ("b", "!string")]),
    ]);
    let statements = case.run(&["preview", "--ddl", "--input", events]).ok().out;
    assert_eq!(case.sql("SHOW TABLES"), "");
    for statement in statements
        .split(";\n")
        .filter(|text| !text.trim().is_empty())
    {
        case.verbatim(statement);
    }
    assert_eq!(types(&case), "id Int64, a Int32, b Nullable(String)");
    assert!(
        !case
            .run(&["run", "--input", events])
            .ok()
            .log
            .contains("ALTER")
    );

    case.sql("DROP TABLE t");
    case.configure("tables.cluster = 'main'");
    let clustered = case.run(&["preview", "--ddl", "--input", events]).ok().out;
    assert_mentions(
        &clustered,
        &["ENGINE = ReplicatedReplacingMergeTree(__version, __deleted)"],
    );
    if Release::under_test() == Release::V25_8 {
        // The database has the Replicated engine, which refuses the clause.
        assert!(!clustered.contains("ON CLUSTER"), "{clustered}");
    } else {
        assert_mentions(
            &clustered,
            &["`t` ON CLUSTER 'main' (", "ON CLUSTER 'main'\n"],
        );
    }
    case.verbatim(&format!(
        "EXPLAIN AST {}",
        clustered.split(";\n").next().unwrap()
    ));
}

#[test]
fn columns_are_added_and_widened_and_never_dropped() {
    let case = Case::default();
    let narrow = [
        ("n", "!int16"),
        ("d", "!bytes Decimal scale=2 connect.decimal.precision=5"),
        ("at", "!int64 time.Timestamp"),
        ("old", "!string"),
    ];
    let wide = [
        ("n", "int64"),
        ("d", "!bytes Decimal scale=4 connect.decimal.precision=6"),
        ("at", "!int64 time.MicroTimestamp"),
        ("new", "!boolean"),
    ];
    case.load(&[
        row(
            1,
            r#","n":1,"d":"BNI=","at":1710504000123,"old":"x""#,
            &narrow,
        ),
        row(
            2,
            r#","n":null,"d":"BNI=","at":1710504000123456,"new":true"#,
            &wide,
        ),
    ])
    .ok();
    assert_eq!(
        types(&case),
        "id Int64, n Nullable(Int64), d Decimal(7, 4), at DateTime64(6, 'UTC'), old String, new Nullable(Bool)"
    );
    assert_eq!(
        case.sql("SELECT id, n, d, at, old, new FROM t ORDER BY id"),
        "1\t1\t12.34\t2024-03-15 12:00:00.123000\tx\t\\N\n2\t\\N\t0.1234\t2024-03-15 12:00:00.123456\t\ttrue"
    );
}

#[test]
fn a_change_that_clickhouse_cannot_make_pauses_with_the_statements_to_rebuild() {
    let case = Case::default();
    case.load(&[row(1, "", &[])]).ok();
    let lettered = change("c", "null", r#"{"id":"a"}"#)
        .keyed(r#"{"id":"a"}"#)
        .with_schema(&[("id", "!string")]);
    let log = case
        .load(std::slice::from_ref(&lettered))
        .with_status(1)
        .log;
    let statements = printed::rebuild(&log);
    let steps = statements
        .iter()
        .filter(|statement| !statement.starts_with("SYSTEM"));
    assert_eq!(steps.count(), 3, "{log}");
    for statement in statements {
        assert_eq!(case.verbatim(statement), "");
    }
    case.load(&[lettered]).ok();
    assert_eq!(case.sql("SELECT id FROM t FINAL ORDER BY id"), "1\na");
}

#[test]
fn a_users_table_gains_columns_only_on_request() {
    let case = Case::with_table("(id Int64) ENGINE = MergeTree ORDER BY id");
    let events = [1, 2].map(|id| row(id, r#","extra":"x""#, &[("extra", "string")]));
    let ended = case.load(&events).ok();
    assert_eq!(
        ended.log.matches("\"extra\" has no column").count(),
        1,
        "{}",
        ended.log
    );
    assert_mentions(&ended.out, &["2 values left out"]);
    case.configure("tables.evolve = 'all'");
    case.load(&events[..1]).ok();
    assert_eq!(case.sql("SELECT id FROM t WHERE extra = 'x'"), "1");
}

#[test]
fn topics_that_a_route_merges_keep_their_keys_apart() {
    let case = Case::default();
    case.configure("[[route]]\ntopic = '^shop\\d+\\.(\\w+)$'\ntable = '$1'");
    case.load(&["shop1.t", "shop2.t"].map(|topic| row(1, "", &[]).on(topic)))
        .ok();
    assert_eq!(
        case.sql("SELECT __topic FROM t FINAL ORDER BY 1"),
        "shop1.t\nshop2.t"
    );
}
