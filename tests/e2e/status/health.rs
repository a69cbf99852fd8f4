//! One table or one broker makes its own topics unhealthy, and never makes the run unready.

use super::blocked::{case_with_blocked_table, unblock};
use rdkafka::mocking::{MockCluster, MockCoordinator};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{Event, json_lines};
use wasmhouse_tests::kafka::Producer;
use wasmhouse_tests::process::Running;
use wasmhouse_tests::web::Page;
use wasmhouse_tests::{assert_mentions, kafka};

const HTTP: &str = "http.listen = '127.0.0.1:0'\nhttp.stalled_after = '3s'\n";

/// Blocks until `/healthz` has this text, and returns all of it. The run has to be ready at every look.
#[track_caller]
fn wait_while_ready(running: &Running, page: &Page, text: &str) -> String {
    let mut health = String::new();
    running.wait_until(text, || {
        assert_eq!(page.get("/readyz"), (200, "ok\n".to_owned()));
        health = page.get("/healthz").1;
        health.contains(text)
    });
    health
}

fn assert_too_many_parts_stall_one_topic(delivery: &str) {
    let case = case_with_blocked_table();
    let flowing = case.topic("t", 1);
    let blocked = case.topic("blocked", 1);
    case.configure_kafka(&format!("{HTTP}delivery = '{delivery}'"));
    kafka::produce(&blocked, (0..5).map(Event::numbered));
    let running = case.start(&["run", "--log-format", "json"]);
    let page = Page::of(&running);
    running.wait_for_log("Too many parts");

    wait_while_ready(
        &running,
        &page,
        &format!("the topic {blocked} has been stalled"),
    );
    kafka::produce(&flowing, (0..5).map(Event::numbered));
    running.wait_until("the other topic's rows", || case.count("t") == 5);
    let table = format!("{}.blocked", case.name);
    let health = wait_while_ready(
        &running,
        &page,
        &format!("the table {table} has been stalled"),
    );
    assert!(
        health.lines().all(|line| line.contains("Too many parts")),
        "{health}"
    );
    assert_eq!(page.get("/healthz").0, 503);
    for (series, value) in [
        (
            format!("wasmhouse_topic_stalled{{topic=\"{blocked}\"}}"),
            1.0,
        ),
        (
            format!(
                "wasmhouse_table_failing{{database=\"{}\",table=\"blocked\"}}",
                case.name
            ),
            1.0,
        ),
        (
            format!(
                "wasmhouse_table_failing{{database=\"{}\",table=\"t\"}}",
                case.name
            ),
            0.0,
        ),
        ("wasmhouse_clickhouse_up".to_owned(), 1.0),
    ] {
        assert_eq!(page.metric(&series), Some(value), "{series}");
    }
    running.wait_for_log(&format!(
        "the topic {blocked} is stalled: ClickHouse answered"
    ));

    unblock(&case);
    running.wait_until("health", || page.get("/healthz").0 == 200);
    assert_eq!(case.count("blocked"), 6);
    let lines = json_lines(&running.stop().ok().log);
    let is_the_stall = |line: &serde_json::Value| {
        line["topic"] == blocked && line["table"] == table && line["code"] == "clickhouse:252"
    };
    assert!(lines.iter().any(is_the_stall), "{lines:?}");
}

#[test]
fn too_many_parts_stall_only_their_own_topic() {
    assert_too_many_parts_stall_one_topic("at-least-once");
}

#[test]
fn too_many_parts_stall_a_topic_whose_offsets_are_committed_already() {
    assert_too_many_parts_stall_one_topic("exactly-once");
}

#[test]
fn one_broker_of_three_stalls_only_the_topic_that_it_leads() {
    // The real broker is shared and alone, so it cannot be stopped.
    let cluster = MockCluster::new(3).unwrap();
    let brokers = cluster.bootstrap_servers();
    for (topic, leader) in [("t", 1), ("lost", 3)] {
        cluster.create_topic(topic, 1, 1).unwrap();
        cluster.partition_leader(topic, 0, Some(leader)).unwrap();
    }
    cluster
        .coordinator(MockCoordinator::Group("g".into()), 2)
        .unwrap();
    let case = Case::with_table("(id Int64) ENGINE = MergeTree ORDER BY id");
    case.configure(&format!(
        "{HTTP}kafka = {{ brokers = '{brokers}', group = 'g', topics = ['t', 'lost'] }}"
    ));
    let running = case.start(&["run"]);
    let page = Page::of(&running);
    let lag = |topic: &str| {
        page.metric(&format!(
            "wasmhouse_lag_records{{topic=\"{topic}\",partition=\"0\"}}"
        ))
    };
    running.wait_for_log("partitions assigned");
    running.wait_until("the lags", || lag("t").is_some() && lag("lost").is_some());

    // A broker answers this for a topic that is just being created.
    let not_yet = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
    cluster.request_errors(RDKafkaApiKey::ListOffsets, &[not_yet; 4]);
    cluster.broker_down(3).unwrap();
    let health = wait_while_ready(&running, &page, "the topic lost has been stalled");
    assert_mentions(&health, &["Kafka does not say where lost[0] ends"]);

    let producer = Producer::new(&[
        ("bootstrap.servers", &brokers),
        ("enable.idempotence", "false"),
    ]);
    producer.send("t", &Event::numbered(1));
    producer.flush();
    running.wait_until("the other topic's row", || {
        assert_eq!(page.get("/readyz").0, 200);
        case.count("t") == 1 && lag("t") == Some(0.0)
    });
    assert_eq!(lag("lost"), None);
    assert_eq!(page.metric("wasmhouse_kafka_up"), Some(1.0));

    cluster.partition_leader("lost", 0, Some(1)).unwrap();
    wait_while_ready(&running, &page, "ok\n");
}
