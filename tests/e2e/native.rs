//! Batches that go in ClickHouse's columnar format, and those that have to go as rows.

use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::proxy::{Fault, Proxy};

/// Runs the records as one batch, through a proxy.
fn load(case: &Case, proxy: &Proxy, values: &[&str]) {
    let events: Vec<_> = values.iter().map(|value| Event::of(*value)).collect();
    case.run(&["run", "--clickhouse", &proxy.url, "--input", case.write_events(&events)]).ok();
}

#[test]
fn a_default_is_filled_whether_all_rows_lack_the_field_or_only_some() {
    let case = Case::with_table("(id Int32, twice Int32 DEFAULT 2 * id) ENGINE = MergeTree ORDER BY id");
    let proxy = Proxy::to(&case.server);
    load(&case, &proxy, &[r#"{"id":1}"#, r#"{"id":2}"#]);
    assert_eq!(proxy.count("FORMAT Native"), 1);
    load(&case, &proxy, &[r#"{"id":3,"twice":0}"#, r#"{"id":4}"#]);
    assert_eq!(proxy.count("FORMAT Native"), 1);
    assert_eq!(case.sql("SELECT groupArray(twice) FROM (SELECT twice FROM t ORDER BY id)"), "[2,4,0,8]");
}

#[test]
fn a_column_that_is_altered_under_an_insert_converts_nothing() {
    for (before, after, misfit) in [
        ("Int32", "UInt8", "300"),
        ("Nullable(Int32)", "Int32 DEFAULT 0", "null"),
        ("Array(Nullable(Int32))", "Array(Int32) DEFAULT []", "[null]"),
        ("LowCardinality(Nullable(String))", "LowCardinality(String) DEFAULT ''", "null"),
        ("Decimal(9, 2)", "Decimal(9, 0)", "1.25"),
    ] {
        let case = Case::with_table(&format!("(id Int32, v {before}) ENGINE = MergeTree ORDER BY id"));
        let proxy = Proxy::to(&case.server);
        proxy.once("FORMAT Native", Fault::Delay);
        let fits = if before.starts_with("Array") { "[7]" } else { "7" };
        let events = [(1, fits), (2, misfit)].map(|(id, value)| Event::of(format!(r#"{{"id":{id},"v":{value}}}"#)));
        let running = case.start(&["run", "--clickhouse", &proxy.url, "--input", case.write_events(&events)]);
        running.wait_until("the insert", || proxy.struck() == 1);
        case.sql(&format!("ALTER TABLE t MODIFY COLUMN v {after}"));
        proxy.release();
        running.wait().ok();
        assert_eq!(case.sql("SELECT id, v FROM t"), format!("1\t{fits}"), "{before}");
        assert_eq!(case.dead_letters().len(), 1, "{before}");
    }
}

/// Runs one batch of 70,000 records exactly once, and gives how many inserts were blocks and how many rows.
fn one_batch_exactly_once(config: &str, faults: &[Fault]) -> [usize; 2] {
    let case = Case::with_table(
        "(id Int32) ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id SETTINGS non_replicated_deduplication_window = 1000",
    );
    let topic = case.topic("t", 1);
    wasmhouse_tests::kafka::produce(&topic, (0..70_000).map(Event::numbered));
    case.configure_kafka(&format!("delivery = 'exactly-once'\nbatch.max_wait = '60s'\n{config}"));
    let proxy = Proxy::to(&case.server);
    faults.iter().for_each(|fault| proxy.once(&format!("INTO {}.t ", case.name), *fault));
    case.run(&["run", "--until-end", "--clickhouse", &proxy.url]).ok();
    assert_eq!(proxy.struck(), faults.len());
    assert_eq!(case.sql("SELECT count(), uniqExact(id) FROM t"), "70000\t70000");
    ["Native", "RowBinary"].map(|format| proxy.count(&format!(".t %28id%29 FORMAT {format}")))
}

#[test]
fn a_stored_block_whose_repeat_is_refused_goes_as_rows_and_is_not_split() {
    const BAD_DATA: u32 = 117;
    assert_eq!(one_batch_exactly_once("", &[Fault::LoseReply, Fault::Refuse(BAD_DATA)]), [2, 1]);
}

#[test]
fn a_user_who_may_not_change_a_setting_of_blocks_gets_rows() {
    const CONSTRAINED: u32 = 452;
    assert_eq!(one_batch_exactly_once("batch.max_rows = 36000", &[Fault::Refuse(CONSTRAINED)]), [1, 2]);
}

#[test]
fn rows_that_the_server_would_cut_into_blocks_go_as_rows() {
    for settings in
        ["max_insert_block_size = 10000", "min_insert_block_size_rows = 10000, min_insert_block_size_bytes = 0"]
    {
        let config = format!("clickhouse.settings = {{ {settings} }}");
        assert_eq!(one_batch_exactly_once(&config, &[Fault::LoseReply]), [0, 2], "{settings}");
    }
}

#[test]
fn rows_that_are_mostly_null_go_as_rows() {
    let case = Case::with_table("(id Int8, a Nullable(UUID), b Nullable(Int256)) ENGINE = MergeTree ORDER BY id");
    let (proxy, row) = (Proxy::to(&case.server), r#"{"id":1,"a":null,"b":null}"#);
    load(&case, &proxy, &[row; 100]);
    assert_eq!((proxy.count("FORMAT Native"), case.count("t WHERE a IS NULL AND b IS NULL")), (0, 100));
}
