//! `dead-letters list` and `dead-letters replay`.

use serde_json::json;
use wasmhouse_tests::assert_mentions;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{Event, change};
use wasmhouse_tests::proxy::{Fault, Proxy};

const VERSIONED: &str = "(id Int64, n Int8, __version UInt128, __deleted UInt8) ENGINE = ReplacingMergeTree(__version, __deleted) ORDER BY id";

fn row(id: i32, n: i32) -> Event {
    Event::of(json!({"id": id, "n": n})).keyed(json!({"id": id}))
}

#[test]
fn letters_are_grouped_by_their_code_whatever_their_messages_quote() {
    let case = Case::with_table(VERSIONED);
    let arrays = (1..=300).map(|number| Event::of(json!([number, format!("v{number}")])));
    let mut events: Vec<_> = arrays.collect();
    events.extend([row(1, 1000), Event::of(json!({"id": "x"}))]);
    case.load(&events).ok();

    let listed = case.run(&["dead-letters", "list"]).ok().out;
    let mut groups = Vec::new();
    for line in listed.lines() {
        if let Some((letters, rest)) = line.split_once(", the latest at ") {
            groups.push((letters, rest.split_once(" UTC, ").unwrap().1));
        }
    }
    assert_eq!(
        groups,
        [
            ("300 dead letters in t (encode)", "code not-an-object"),
            ("1 dead letter in t (encode)", "code bad-value:id"),
            ("1 dead letter in t (encode)", "code bad-value:n"),
        ]
    );
}

#[test]
fn letters_are_listed_by_cause_and_replayed_with_their_own_versions() {
    let case = Case::with_table(VERSIONED);
    assert_mentions(
        &case.run(&["dead-letters", "list"]).ok().out,
        &["0 dead letters"],
    );
    case.load(&[
        row(1, 1000),
        row(2, 2000),
        row(3, 70_000),
        Event::of("{oops"),
        row(2, 5),
    ])
    .ok();
    let listed = case.run(&["dead-letters", "list"]).ok().out;
    assert_mentions(
        &listed,
        &[
            "3 dead letters in t (encode)",
            "t[0]@2: \"n\" is 70000",
            "1 dead letter in t (decode)",
            "4 dead letters of",
        ],
    );

    case.sql("ALTER TABLE t MODIFY COLUMN n Int16");
    for summary in [
        "4 dead letters replayed: 2 rows stored, 0 dropped, 2 failed again",
        "2 dead letters replayed: 0 rows",
    ] {
        assert_mentions(&case.run(&["dead-letters", "replay"]).ok().out, &[summary]);
        assert_eq!(
            case.sql("SELECT id, n FROM t FINAL ORDER BY id"),
            "1\t1000\n2\t5"
        );
    }
    assert_eq!(case.dead_letters().len(), 2);
    assert_mentions(
        &case.dead_letters()[0],
        &["2: \"n\" is 70000, which does not fit Int16"],
    );
}

#[test]
fn an_interrupted_replay_loses_and_repeats_nothing() {
    let case = Case::with_table(
        "(id Int64, n Int8) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100",
    );
    case.load(
        &(0..1500)
            .map(|id| row(id, id % 2 * 1000))
            .collect::<Vec<_>>(),
    )
    .ok();
    case.sql("ALTER TABLE t MODIFY COLUMN n Int16");
    let proxy = Proxy::to(&case.server);
    for (step, (text, fault)) in [
        ("INSERT INTO", Fault::HoldRequest),
        ("INSERT INTO", Fault::HoldReply),
        ("DELETE", Fault::HoldRequest),
    ]
    .iter()
    .enumerate()
    {
        proxy.once(text, *fault);
        case.start(&["dead-letters", "replay", "--clickhouse", &proxy.url])
            .wait_until("the step", || proxy.struck() > step);
    }
    case.run(&["dead-letters", "replay"]).ok();
    assert_eq!(
        (
            case.sql("SELECT count(), uniqExact(id) FROM t").as_str(),
            case.dead_letters().len()
        ),
        ("1500\t1500", 0)
    );
}

#[test]
fn a_replay_does_not_overwrite_rows_that_have_no_version_unless_told_to() {
    let case = Case::with_table("(id Int64, n Int8) ENGINE = ReplacingMergeTree ORDER BY id");
    case.load(&[row(1, 1000), row(1, 5)]).ok();
    case.sql("ALTER TABLE t MODIFY COLUMN n Int16");
    assert_mentions(
        &case.run(&["dead-letters", "replay"]).with_status(1).log,
        &["could replace a newer one", "--overwrite"],
    );
    assert_eq!(
        (
            case.sql("SELECT n FROM t FINAL").as_str(),
            case.dead_letters().len()
        ),
        ("5", 1)
    );
    case.run(&["dead-letters", "replay", "--overwrite"]).ok();
    assert_eq!(case.sql("SELECT n FROM t FINAL"), "1000");
}

#[test]
fn a_replay_does_not_undo_a_truncate() {
    let case = Case::with_table(VERSIONED);
    case.configure("tables.truncates = 'apply'");
    case.load(&[
        row(1, 1000),
        change("t", "null", "null").without_key(),
        row(2, 2000),
    ])
    .ok();
    case.sql("ALTER TABLE t MODIFY COLUMN n Int16");
    case.run(&["dead-letters", "replay"]).ok();
    assert_eq!(
        (
            case.sql("SELECT id FROM t FINAL").as_str(),
            case.dead_letters().len()
        ),
        ("2", 0)
    );
}
