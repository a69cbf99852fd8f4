//! Bad rows, large rows and many tables cost a bounded amount of work, and lose nothing.

use serde_json::json;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::proxy::{Fault, Proxy};
use wasmhouse_tests::{assert_mentions, kafka};

const DELIVERIES: [&str; 2] = ["at-least-once", "exactly-once"];
const MERGE_TREE: &str =
    "ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000";
const SHORT_SESSION: &str =
    "kafka.properties = { 'session.timeout.ms' = 2000, 'heartbeat.interval.ms' = 500 }";
/// In the URL of an insert of rows into `t`.
const INSERT: &str = ".t %28id";

/// 2,000 records, of which the table refuses every other one.
fn half_refused() -> Case {
    let case = Case::with_table(&format!(
        "(id Int64, CONSTRAINT even CHECK id % 2 = 0) {MERGE_TREE}"
    ));
    kafka::produce(&case.topic("t", 1), (0..2000).map(Event::numbered));
    case
}

fn assert_even_stored_and_odd_dead(case: &Case) {
    assert_eq!(
        case.sql("SELECT count(), uniqExact(id), max(id % 2) FROM t"),
        "1000\t1000\t0"
    );
    let letters = "SELECT count(), min(offset % 2), any(stage) FROM wasmhouse_dead_letters FINAL";
    assert_eq!(case.sql(letters), "1000\t1\tinsert");
    assert_mentions(
        &case.dead_letters()[0],
        &["Constraint `even`", "is violated"],
    );
}

#[test]
fn a_thousand_rows_that_break_a_constraint_cost_a_few_inserts() {
    for delivery in DELIVERIES {
        let case = half_refused();
        let proxy = Proxy::to(&case.server);
        case.configure_kafka(&format!("delivery = '{delivery}'\nbatch.max_wait = '5s'"));
        let ended = case
            .run(&["run", "--until-end", "--clickhouse", &proxy.url])
            .ok();
        assert_mentions(
            &ended.out,
            &["2,000 records: 1,000 rows stored, 0 dropped, 1,000 dead letters"],
        );
        assert_even_stored_and_odd_dead(&case);
        let inserts = proxy.count(INSERT);
        assert!(
            (2..20).contains(&inserts),
            "{inserts} inserts under {delivery}"
        );
    }
}

#[test]
fn a_sifted_batch_is_finished_after_a_crash_though_the_constraint_has_gone() {
    let case = half_refused();
    let proxy = Proxy::to(&case.server);
    case.configure_kafka(&format!(
        "delivery = 'exactly-once'\nbatch.max_wait = '5s'\n{SHORT_SESSION}"
    ));
    // The letters come between the refusal and the insert of the rest, whose reply is the one to lose.
    proxy.once(
        &format!("INSERT INTO {}.wasmhouse_dead_letters", case.name),
        Fault::Delay,
    );
    let running = case.start(&["run", "--until-end", "--clickhouse", &proxy.url]);
    running.wait_until("the dead letters", || proxy.struck() == 1);
    proxy.once(INSERT, Fault::HoldReply);
    proxy.release();
    running.wait_until("the good rows", || case.count("t") > 0);
    drop(running);
    case.sql("ALTER TABLE t DROP CONSTRAINT even");
    case.run(&["run", "--until-end"]).ok();
    assert_even_stored_and_odd_dead(&case);
}

fn empty_strings(id: usize, count: usize) -> Event {
    Event::of(json!({"id": id, "tags": vec![""; count]}))
}

#[test]
fn a_record_that_would_grow_past_the_limit_is_a_dead_letter() {
    let nulls = Event::of(json!({"id": 2, "maybe": vec![(); 30_000]}));
    let case = Case::with_table(&format!(
        "(id Int64, tags Array(FixedString(200)), maybe Array(Nullable(FixedString(200)))) {MERGE_TREE}"
    ));
    case.configure("limits.in_flight = '64MiB'");
    case.load(&[
        empty_strings(0, 10_000),
        empty_strings(1, 30_000),
        nulls,
        empty_strings(3, 1),
    ])
    .ok();
    assert_eq!(
        case.sql("SELECT id, length(tags) FROM t ORDER BY id"),
        "0\t10000\n3\t1"
    );
    let letters = case.dead_letters();
    assert_eq!(letters.len(), 2, "{letters:?}");
    for letter in letters {
        assert_mentions(
            &letter,
            &["a sixteenth of `in_flight`", "raise `in_flight`"],
        );
    }
}

#[test]
fn small_records_whose_rows_exceed_the_whole_budget_are_all_stored_once() {
    for delivery in DELIVERIES {
        let case = Case::with_table(&format!(
            "(id Int64, tags Array(FixedString(250))) {MERGE_TREE}"
        ));
        let topic = case.topic("t", 3);
        kafka::produce(&topic, (0..200).map(|id| empty_strings(id, 2000).keyed(id)));
        case.configure_kafka(&format!(
            "delivery = '{delivery}'\nlimits.in_flight = '64MiB'"
        ));
        let ended = case.run(&["run", "--until-end"]).ok();
        assert_mentions(
            &ended.out,
            &["200 records: 200 rows stored, 0 dropped, 0 dead letters"],
        );
        assert_eq!(
            case.sql("SELECT count(), uniqExact(id), sum(tags.size0) FROM t"),
            "200\t200\t400000"
        );
        assert_eq!(case.committed(&topic, 3), 200);
    }
}

#[test]
fn a_replay_keeps_to_max_rows() {
    let case = Case::with_table(&format!("(id Int8) {MERGE_TREE}"));
    case.configure("batch.max_rows = 10");
    case.load(&(1000..1025).map(Event::numbered).collect::<Vec<_>>())
        .ok();
    case.sql("DROP TABLE t SYNC");
    case.sql(&format!("CREATE TABLE t (id Int64) {MERGE_TREE}"));
    let proxy = Proxy::to(&case.server);
    case.run(&["dead-letters", "replay", "--clickhouse", &proxy.url])
        .ok();
    assert_eq!(case.sql("SELECT count(), uniqExact(id) FROM t"), "25\t25");
    assert_eq!(proxy.count(INSERT), 3);
}

#[test]
fn the_inserts_into_many_tables_take_turns() {
    let case = Case::default();
    let tables: Vec<_> = (0..40).map(|table| format!("t{table}")).collect();
    let mut events = Vec::new();
    for table in &tables {
        case.sql(&format!(
            "CREATE TABLE {table} (id Int64) ENGINE = MergeTree ORDER BY id"
        ));
        events.push(Event::numbered(1).on(table));
    }
    case.configure("batch.max_wait = '30s'");
    let proxy = Proxy::to(&case.server);
    for _ in &tables {
        proxy.once("INSERT", Fault::Delay);
    }
    let running = case.start(&[
        "run",
        "--input",
        case.write_events(&events),
        "--clickhouse",
        &proxy.url,
    ]);
    running.wait_until("the first inserts", || proxy.struck() >= 32);
    // All 40 batches were cut together, so without turns the others would have come during this query.
    assert_eq!(case.count("merge('^t')"), 0);
    assert_eq!(proxy.struck(), 32);
    running.wait_until("all rows", || {
        proxy.release();
        case.count("merge('^t')") == tables.len()
    });
    running.wait().ok();
}
