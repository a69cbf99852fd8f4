//! Topics and groups that change under a run never cause a silent gap or a silent drop.

use crate::exactly_once::{ONCE, WINDOW};
use rdkafka::producer::Producer as _;
use std::time::Duration;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::kafka::Producer;
use wasmhouse_tests::process::Signal;
use wasmhouse_tests::{assert_mentions, kafka};

fn case(config: &str) -> (Case, String) {
    let case = Case::with_table(&format!(
        "(id Int64) ENGINE = MergeTree ORDER BY id {WINDOW}"
    ));
    let topic = case.topic("t", 1);
    case.configure_kafka(config);
    (case, topic)
}

fn ids(case: &Case) -> String {
    case.sql("SELECT count(), uniqExact(id) FROM t")
}

#[test]
fn a_topic_that_is_created_again_is_read_from_its_start() {
    for delivery in ["", ONCE] {
        let (case, topic) = case(delivery);
        let recreate = |ids: std::ops::Range<usize>| {
            kafka::delete_topic(&topic);
            kafka::create_topic(&topic, 1);
            kafka::produce(&topic, ids.map(Event::numbered));
        };
        kafka::produce(&topic, (0..10).map(Event::numbered));
        case.run(&["run", "--until-end"]).ok();
        recreate(10..20);
        let running = case.start(&["run"]);
        running.wait_until("the second topic", || {
            case.committed(&topic, 1) == 10 && case.count("t") == 20
        });
        // Frozen, it never sees the topic gone or short: its old offset is a valid one in the new topic.
        running.signal(Signal::STOP);
        recreate(20..50);
        running.signal(Signal::CONT);
        running.wait_until("the third topic", || {
            case.count("(SELECT DISTINCT id FROM t)") == 50
        });
        running.stop().ok();
        if delivery == ONCE {
            assert_eq!(ids(&case), "50\t50");
        }
    }
}

#[test]
fn offsets_that_were_committed_for_an_earlier_topic_are_not_trusted() {
    let (case, topic) = case(ONCE);
    kafka::produce(&topic, (0..10).map(Event::numbered));
    kafka::reset_offset(
        &case.name,
        &topic,
        10,
        r#"{"wasmhouse":1,"high_mark_ms":5,"topic_id":"another"}"#,
    );
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(ids(&case), "10\t10");
}

#[test]
fn a_group_that_is_rewound_gets_its_records_again() {
    let (case, topic) = case(ONCE);
    kafka::produce(&topic, (0..10).map(Event::numbered));
    for (offset, expected) in [(0, "10\t10"), (0, "20\t10"), (7, "23\t10"), (99, "33\t10")] {
        kafka::reset_offset(&case.name, &topic, offset, "");
        let log = case.run(&["run", "--until-end"]).ok().log;
        assert_eq!(
            (
                ids(&case).as_str(),
                log.contains("went back from offset 99")
            ),
            (expected, offset == 99),
            "{log}"
        );
    }
}

#[test]
fn offsets_that_have_aged_out_are_reported_and_the_rest_is_read() {
    for (config, start) in [
        (ONCE, 50),
        ("kafka.properties = { 'auto.offset.reset' = 'LATEST' }", 50),
        ("", 60),
    ] {
        let (case, topic) = case(config);
        kafka::produce(&topic, (0..60).map(Event::numbered));
        kafka::reset_offset(&case.name, &topic, 5, "");
        kafka::delete_records(&topic, start);
        let log = case.run(&["run", "--until-end"]).ok().log;
        assert_mentions(
            &log,
            &[&format!(
                "gap in {topic}[0]: Kafka deleted the offsets 5 to {}",
                start - 1
            )],
        );
        assert_eq!(
            (case.count("t") as i64, case.committed(&topic, 1)),
            (60 - start, 60)
        );
    }
}

#[test]
fn a_group_starts_at_the_latest_offset_only_once() {
    let (case, topic) = case("kafka.properties = { 'auto.offset.reset' = 'latest' }");
    case.sql("RENAME TABLE t TO away");
    let running = case.start(&["run"]);
    running.wait_for_log("partitions assigned");
    kafka::produce(&topic, (0..10).map(Event::numbered));
    running.wait_for_log("is paused");
    running.stop();
    case.sql("RENAME TABLE away TO t");
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(ids(&case), "10\t10");
}

#[test]
fn aborted_transactions_are_neither_stored_nor_reported_as_gaps() {
    let (case, topic) = case(ONCE);
    let producer = Producer::new(&[("transactional.id", &case.name)]);
    let time = Duration::from_secs(60);
    producer.client.init_transactions(time).unwrap();
    let running = case.start(&["run"]);
    for round in 0..6 {
        producer.client.begin_transaction().unwrap();
        for id in round * 5..round * 5 + 5 {
            producer.send(&topic, &Event::numbered(id));
        }
        producer.flush();
        if round % 2 == 0 {
            producer.client.commit_transaction(time)
        } else {
            producer.client.abort_transaction(time)
        }
        .unwrap();
    }
    running.wait_until("the last marker", || case.committed(&topic, 1) == 36);
    assert!(!running.stop().ok().log.contains("gap"));
    assert_eq!(
        case.sql("SELECT count(), groupUniqArray(intDiv(id, 5) % 2) FROM t"),
        "15\t[0]"
    );
}
