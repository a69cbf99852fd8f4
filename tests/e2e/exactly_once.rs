//! Exactly-once delivery: what it needs, a crash at each step, and what can go wrong after a commit.

use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::process::{Running, Signal};
use wasmhouse_tests::proxy::{Fault, Proxy};
use wasmhouse_tests::{assert_mentions, kafka, probe};

pub const ONCE: &str = "delivery = 'exactly-once'\n";
pub const QUICK_GROUP: &str =
    "kafka.properties = { 'session.timeout.ms' = 1500, 'heartbeat.interval.ms' = 300 }\n";
pub const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 1000";

/// A run whose one batch, of 100 records from two partitions, is held at some step.
struct Held {
    case: Case,
    topic: String,
    proxy: Proxy,
    running: Option<Running>,
}

impl Held {
    fn at(case: Case, statement: &str, fault: Fault, record: impl Fn(usize) -> String) -> Self {
        let topic = case.topic("a", 2);
        let proxy = Proxy::to(&case.server);
        kafka::produce(
            &topic,
            (0..100).map(|id| Event::of(record(id)).in_partition(id as i32 % 2)),
        );
        case.write("probe.wasm", probe("0001"));
        case.configure_kafka(&format!(
            "{ONCE}{QUICK_GROUP}batch.max_wait = '1h'\n[[plugin]]\nuse = 'probe.wasm'"
        ));
        proxy.once(&statement.replace('@', &format!("{}.", case.name)), fault);
        let running = case.start(&["run", "--until-end", "--clickhouse", &proxy.url]);
        running.wait_until(statement, || proxy.struck() == 1);
        Self {
            case,
            topic,
            proxy,
            running: Some(running),
        }
    }

    /// With one table `a`, of these columns beside `mark`.
    fn in_table(columns: &str, statement: &str, fault: Fault) -> Self {
        let case = Case::default();
        case.sql(&format!(
            "CREATE TABLE a (mark String, {columns}) ENGINE = MergeTree ORDER BY id {WINDOW}"
        ));
        Self::at(case, statement, fault, |id| {
            format!(r#"{{"id":{id},"n":{}}}"#, id * 2)
        })
    }

    fn crash(&mut self) {
        self.running = None;
        self.proxy.release();
    }

    fn finish(&self) -> String {
        let log = self.case.run(&["run", "--until-end"]).ok().log;
        for commit in kafka::committed(&self.case.name, &self.topic, 2) {
            assert_eq!(commit.offset, 50, "{commit:?}");
            assert!(!commit.metadata.contains("batch"), "{commit:?}");
        }
        log
    }

    fn ids(&self, from: &str) -> String {
        self.case
            .sql(&format!("SELECT count(), uniqExact(id) FROM {from}"))
    }
}

/// Crashes at a step, and swaps the plugin before the next run. Gives the mark of the plugin whose rows count.
fn crash_at(statement: &str, fault: Fault, then: &str) -> String {
    let case = Case::default();
    for table in ["a", "b", "c"] {
        case.sql(&format!(
            "CREATE TABLE {table} (id Int64, mark String) ENGINE = MergeTree ORDER BY id {WINDOW}"
        ));
    }
    let record = |id| {
        if id == 7 {
            "{broken".into()
        } else {
            format!(r#"{{"id":{id},"do":"scatter"}}"#)
        }
    };
    let mut held = Held::at(case, statement, fault, record);
    held.crash();
    held.case.write("probe.wasm", probe("0002"));
    held.case.configure_kafka(&format!(
        "{then}{QUICK_GROUP}[[plugin]]\nuse = 'probe.wasm'"
    ));
    held.finish();
    assert_eq!(
        (
            held.ids("merge('^[abc]$')").as_str(),
            held.case.count("wasmhouse_dead_letters FINAL")
        ),
        ("99\t99", 1)
    );
    held.case.sql("SELECT DISTINCT mark FROM merge('^[abc]$')")
}

#[test]
fn a_crash_before_staging_leaves_the_records_to_the_next_plugin() {
    assert_eq!(
        crash_at("INTO @wasmhouse_outbox", Fault::HoldRequest, ONCE),
        "0002"
    );
}

#[test]
fn a_crash_between_staging_and_the_commit_does_too() {
    assert_eq!(
        crash_at("INTO @wasmhouse_outbox", Fault::HoldReply, ONCE),
        "0002"
    );
}

#[test]
fn a_crash_after_the_commit_stores_the_staged_rows() {
    assert_eq!(crash_at("INTO @b", Fault::HoldRequest, ONCE), "0001");
}

#[test]
fn a_crash_after_an_insert_does_not_repeat_it() {
    assert_eq!(crash_at("INTO @b", Fault::HoldReply, ONCE), "0001");
}

#[test]
fn a_crash_before_the_dead_letters_keeps_them() {
    assert_eq!(
        crash_at("INTO @wasmhouse_dead_letters", Fault::HoldRequest, ONCE),
        "0001"
    );
}

#[test]
fn a_crash_before_cleaning_up_repeats_nothing() {
    assert_eq!(crash_at("DROP PARTITION", Fault::HoldRequest, ONCE), "0001");
}

#[test]
fn at_least_once_finishes_what_exactly_once_committed() {
    assert_eq!(crash_at("INTO @b", Fault::HoldRequest, ""), "0001");
}

#[test]
fn a_staged_insert_with_a_changed_byte_pauses_its_topic() {
    let mut held = Held::in_table("id Int64", "INTO @a", Fault::HoldRequest);
    held.crash();
    let entry = "entry = 'parcel 000000 lz4'";
    let mut hex = held.case.sql(&format!(
        "SELECT hex(body) FROM wasmhouse_outbox WHERE {entry}"
    ));
    let middle = hex.len() / 2;
    let other_digit = if hex[middle..].starts_with('0') {
        "1"
    } else {
        "0"
    };
    hex.replace_range(middle..=middle, other_digit);
    held.case.sql(&format!(
        "ALTER TABLE wasmhouse_outbox UPDATE body = unhex('{hex}') WHERE {entry} SETTINGS mutations_sync = 1"
    ));
    held.case.start(&["run"]).wait_for_log("which is damaged");
    assert_eq!(held.case.count("a"), 0);
}

#[test]
fn a_crash_while_recovering_repeats_nothing() {
    let mut held = Held::in_table("id Int64", "INTO @a", Fault::HoldRequest);
    held.crash();
    held.proxy
        .once(&format!("INTO {}.a", held.case.name), Fault::HoldReply);
    held.case
        .start(&["run", "--clickhouse", &held.proxy.url])
        .wait_until("the insert", || held.proxy.struck() == 2);
    assert_mentions(&held.finish(), &["finishing the batch"]);
    assert_eq!(
        (held.ids("a").as_str(), held.case.count("wasmhouse_outbox")),
        ("100\t100", 0)
    );
}

#[test]
fn exactly_once_goes_on_where_at_least_once_stopped() {
    let case = Case::with_table(&format!(
        "(id Int64) ENGINE = MergeTree ORDER BY id {WINDOW}"
    ));
    let topic = case.topic("t", 3);
    for (round, delivery) in ["", ONCE, "", ONCE].iter().enumerate() {
        kafka::produce(&topic, (round * 50..round * 50 + 50).map(Event::numbered));
        case.configure_kafka(delivery);
        assert_mentions(
            &case.run(&["run", "--until-end"]).ok().out,
            &["50 records: 50 rows stored"],
        );
    }
    assert_eq!(
        (
            case.sql("SELECT count(), uniqExact(id) FROM t").as_str(),
            case.count("wasmhouse_outbox")
        ),
        ("200\t200", 0)
    );
}

#[test]
fn an_insert_that_arrives_after_its_owner_was_replaced_is_not_stored_again() {
    let mut held = Held::in_table("id Int64", "INTO @a", Fault::Delay);
    let frozen = held.running.take().unwrap();
    frozen.signal(Signal::STOP);
    held.finish();
    held.proxy.release();
    frozen.signal(Signal::CONT);
    frozen.wait_until("the late insert", || held.proxy.struck() == 2);
    frozen.wait();
    assert_eq!(held.ids("a"), "100\t100");
}

#[test]
fn an_orphan_is_swept_once_it_is_old_and_a_named_batch_never() {
    for (statement, fault, left) in [
        ("INTO @wasmhouse_outbox", Fault::HoldReply, 0),
        ("INTO @a", Fault::HoldRequest, 1),
    ] {
        let mut held = Held::in_table("id Int64", statement, fault);
        held.crash();
        let case = &held.case;
        let batches = || {
            held.case
                .count("(SELECT DISTINCT batch FROM wasmhouse_outbox WHERE staged < now() - 3000)")
        };
        case.sql("ALTER TABLE wasmhouse_outbox UPDATE staged = staged - 3600 WHERE 1 SETTINGS mutations_sync = 1");
        // One whose sweep comes later, and shows that the first has had its turn.
        case.sql(&format!(
            "INSERT INTO wasmhouse_outbox SELECT any(owner), '{}', 'done', '', now() - 3600 FROM wasmhouse_outbox",
            "f".repeat(32)
        ));
        case.sql("RENAME TABLE a TO away");
        let running = case.start(&["run"]);
        running.wait_until("the sweep", || {
            case.count("wasmhouse_outbox WHERE entry = 'done'") == 0
        });
        assert_eq!(batches(), left);
        case.sql("RENAME TABLE away TO a");
        running.stop();
        held.finish();
        assert_eq!(held.ids("a"), "100\t100");
    }
}

#[test]
fn a_committed_batch_that_is_not_in_the_outbox_pauses_its_topic() {
    let mut held = Held::in_table("id Int64", "INTO @a", Fault::HoldRequest);
    held.crash();
    held.case.sql("TRUNCATE wasmhouse_outbox");
    assert_mentions(
        &held.case.run(&["run", "--until-end"]).with_status(1).log,
        &["which is not there", "reset its offsets"],
    );
}

#[test]
fn rows_are_converted_for_a_table_that_is_altered_after_their_commit() {
    let mut held = Held::in_table(
        "id Int64, n Int64, old String, d Int32 DEFAULT id + 1",
        "INTO @a",
        Fault::HoldRequest,
    );
    held.crash();
    held.case
        .sql("ALTER TABLE a MODIFY COLUMN n Int8, DROP COLUMN old, ADD COLUMN z Int8 FIRST");
    held.finish();
    assert_eq!(held.ids("a WHERE n = id * 2 AND d = id + 1"), "64\t64");
    assert_eq!(
        held.case.sql(
            "SELECT count(), min(JSONExtractInt(value, 'n')) FROM wasmhouse_dead_letters FINAL"
        ),
        "36\t128"
    );
}

#[test]
fn a_column_that_the_recovering_instance_has_not_seen_yet_keeps_its_values() {
    let mut held = Held::in_table("id Int64, n Int64", "INTO @a", Fault::HoldRequest);
    held.crash();
    held.case.sql("ALTER TABLE a DROP COLUMN n");
    held.proxy.once("SELECT entry", Fault::Delay);
    let running = held
        .case
        .start(&["run", "--until-end", "--clickhouse", &held.proxy.url]);
    running.wait_until("the batch to be fetched", || held.proxy.struck() == 2);
    held.case.sql("ALTER TABLE a ADD COLUMN n Int64");
    held.proxy.release();
    running.wait().ok();
    assert_eq!(held.ids("a WHERE n = id * 2"), "100\t100");
}

#[test]
fn converted_rows_keep_their_token() {
    let mut held = Held::in_table("id Int64, n Int32", "INTO @a", Fault::HoldReply);
    held.crash();
    held.case.sql("ALTER TABLE a MODIFY COLUMN n Int64");
    held.finish();
    assert_eq!(held.ids("a"), "100\t100");
}

#[test]
fn a_split_is_continued_after_a_crash_though_the_table_would_now_take_it_whole() {
    let mut held = Held::in_table(
        "id Int64, CONSTRAINT odd CHECK id != 77",
        "INTO @wasmhouse_dead_letters",
        Fault::HoldReply,
    );
    held.crash();
    assert!(held.case.count("a") > 0);
    assert_eq!(
        held.case
            .sql("SELECT value FROM wasmhouse_dead_letters FORMAT TSVRaw"),
        r#"{"id":77,"n":154}"#
    );
    held.case.sql("ALTER TABLE a DROP CONSTRAINT odd");
    held.finish();
    assert_eq!(held.ids("a"), "100\t100");
}

/// Kills ClickHouse with an insert's token recorded, and takes its part away if `is_lost`.
fn die_during_an_insert(server: &mut ClickHouse, case: &Case, table: &str, is_lost: bool) {
    let part = case.sql(&format!(
        "SELECT path FROM system.parts WHERE database = currentDatabase() AND table = '{table}' AND active AND rows > 0 LIMIT 1"
    ));
    server.kill();
    if is_lost {
        std::fs::remove_dir_all(part).unwrap();
    }
    server.restart();
}

#[test]
fn a_token_that_outlives_its_part_loses_no_rows() {
    let mut server = ClickHouse::start("");
    let columns = "id Int64, mark String, n Nullable(Float64), at DateTime64(6) DEFAULT now64(6)";
    for (engine, is_lost, crashes) in [
        ("MergeTree PARTITION BY id % 3", true, false),
        ("MergeTree", true, true),
        ("MergeTree", false, true),
        ("ReplacingMergeTree", true, false),
    ] {
        let case = Case::on(server.http.clone());
        case.sql(&format!(
            "CREATE TABLE a ({columns}) ENGINE = {engine} ORDER BY id {WINDOW}"
        ));
        let mut held = Held::at(case, "INTO @a", Fault::HoldReply, |id| {
            format!(r#"{{"id":{id}}}"#)
        });
        die_during_an_insert(&mut server, &held.case, "a", is_lost);
        assert_eq!(held.case.count("a") < 100, is_lost);
        if crashes {
            held.crash();
        }
        held.proxy.release();
        if let Some(running) = held.running.take() {
            running.wait().ok();
        }
        held.finish();
        assert_eq!(held.ids("a"), "100\t100", "{engine}");
    }

    let case = Case::on(server.http.clone());
    case.sql(&format!(
        "CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id {WINDOW}"
    ));
    let proxy = Proxy::to(&case.server);
    proxy.once("INSERT INTO", Fault::HoldReply);
    let running = case.start(&[
        "run",
        "--clickhouse",
        &proxy.url,
        "--input",
        case.write_events(&[Event::numbered(1)]),
    ]);
    running.wait_until("the insert", || proxy.struck() == 1);
    die_during_an_insert(&mut server, &case, "t", true);
    proxy.release();
    running.wait().ok();
    assert_eq!(case.count("t"), 1, "at least once");

    case.load(&[Event::of(r#"{"n":2}"#)]).ok();
    case.sql("TRUNCATE t");
    case.sql("ALTER TABLE t ADD COLUMN n Int8");
    proxy.once("INSERT INTO", Fault::HoldReply);
    case.start(&["dead-letters", "replay", "--clickhouse", &proxy.url])
        .wait_until("the insert", || proxy.struck() == 2);
    die_during_an_insert(&mut server, &case, "t", true);
    case.run(&["dead-letters", "replay"]).ok();
    assert_eq!(case.sql("SELECT n FROM t"), "2", "a replay");
}

#[test]
fn it_refuses_to_start_with_the_statements_that_it_needs() {
    // Only a replicated table has a window by default.
    let order = "ORDER BY id SETTINGS replicated_deduplication_window = 0";
    let case = Case::with_table(&format!("(id Int64) ENGINE = MergeTree {order}"));
    case.sql(&format!(
        "CREATE TABLE copy (id Int64) ENGINE = SummingMergeTree {order}"
    ));
    case.sql("CREATE MATERIALIZED VIEW first TO copy AS SELECT id FROM t");
    case.sql(&format!(
        "CREATE MATERIALIZED VIEW second ENGINE = MergeTree {order} AS SELECT id FROM copy"
    ));
    let topic = case.topic("t", 1);
    kafka::produce(&topic, (0..10).map(Event::numbered));
    case.configure_kafka(ONCE);
    assert_mentions(
        &case.run(&["check"]).with_status(1).out,
        &["MODIFY SETTING"],
    );
    let log = case.run(&["run"]).with_status(1).log;
    let statements = log
        .lines()
        .filter_map(|line| Some(&line[line.find("ALTER TABLE")?..]));
    assert_eq!(
        statements
            .map(|statement| case.verbatim(statement))
            .collect::<Vec<_>>(),
        [""; 3],
        "{log}"
    );
    let proxy = Proxy::to(&case.server);
    proxy.once(&format!("INTO {}.t", case.name), Fault::LoseReply);
    case.run(&["run", "--until-end", "--clickhouse", &proxy.url])
        .ok();
    assert_eq!(
        (
            proxy.struck(),
            ["t", "copy", "second"].map(|table| case.count(table))
        ),
        (1, [10; 3])
    );

    for (definition, reason) in [
        ("ENGINE = Log", "cannot deduplicate"),
        (
            &format!("ENGINE = MergeTree PARTITION BY day ORDER BY id {WINDOW}"),
            "is partitioned by day",
        ),
    ] {
        case.sql(&format!(
            "CREATE OR REPLACE TABLE t (id Int64, at DateTime DEFAULT now(), day Date MATERIALIZED at) {definition}"
        ));
        assert_mentions(
            &case
                .run(&["run", "--clickhouse", &case.server.url])
                .with_status(1)
                .log,
            &[reason],
        );
    }
}

#[test]
fn a_table_that_breaks_after_the_commit_holds_back_only_its_own_topic() {
    let case = Case::with_table(&format!(
        "(id Int64) ENGINE = MergeTree ORDER BY id {WINDOW}"
    ));
    case.sql("CREATE TABLE broken AS t");
    case.sql(&format!("CREATE MATERIALIZED VIEW view ENGINE = MergeTree ORDER BY id {WINDOW} AS SELECT throwIf(id = 5) AS id FROM broken"));
    let [good, bad] = ["t", "broken"].map(|table| case.topic(table, 2));
    for topic in [&good, &bad] {
        kafka::produce(topic, (0..10).map(Event::numbered));
    }
    case.configure_kafka(&format!("{ONCE}{QUICK_GROUP}batch.max_wait = '500ms'"));
    let mut running = case.start(&["run"]);
    for round in 1..3 {
        running.wait_for_log(&format!("the topic {bad} is paused"));
        for topic in [&good, &bad] {
            kafka::produce(topic, (round * 10..round * 10 + 10).map(Event::numbered));
        }
        running.wait_until("the other topic", || case.count("t") == round * 10 + 10);
        assert!(
            !running
                .log()
                .contains(&format!("the topic {good} is paused"))
        );
        running = case.start(&["run"]);
    }
    case.sql("DROP VIEW view");
    running.wait_until("the paused topic", || case.count("broken") >= 30);
    running.stop().ok();
    assert_eq!(
        case.sql("SELECT count(), uniqExact(id) FROM merge('^(t|broken)$')"),
        "60\t30"
    );
}
