//! A commit says which cluster, topic and format it belongs to, and is trusted only as far as that goes.

use crate::exactly_once::{ONCE, WINDOW};
use serde_json::{Value, json};
use wasmhouse_tests::broker::Broker;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::proxy::{Fault, Proxy};
use wasmhouse_tests::{assert_mentions, kafka};

/// With the records 0 to 9 in its topic.
fn case(config: &str) -> (Case, String) {
    let case = Case::with_table(&format!(
        "(id Int64) ENGINE = MergeTree ORDER BY id {WINDOW}"
    ));
    let topic = case.topic("t", 1);
    kafka::produce(&topic, (0..10).map(Event::numbered));
    case.configure_kafka(config);
    (case, topic)
}

fn ids(case: &Case) -> String {
    case.sql("SELECT arraySort(groupArray(id)) FROM t")
}

fn metadata(case: &Case, topic: &str) -> Value {
    let commit = kafka::committed(&case.name, topic, 1).remove(0);
    serde_json::from_str(&commit.metadata).unwrap()
}

#[test]
fn after_a_failover_reading_goes_on_from_the_translated_offset() {
    let (case, topic) = case(ONCE);
    case.run(&["run", "--until-end"]).ok();
    let mut copied = metadata(&case, &topic);
    copied["cluster_id"] = json!("primary");
    copied["topic_id"] = json!("0a");
    let mut with_finished_batch = copied.clone();
    with_finished_batch["batch"] = json!("bbf38d0fbe000fdaf020d5cbb577af0b");

    for copied in [copied, with_finished_batch] {
        case.sql("TRUNCATE t");
        kafka::reset_offset(&case.name, &topic, 7, &copied.to_string());
        let log = case.run(&["run", "--until-end"]).ok().log;
        assert_eq!(ids(&case), "[7,8,9]", "{log}");
        assert_mentions(
            &log,
            &[&format!("{topic} were copied from another cluster")],
        );
        assert_eq!(metadata(&case, &topic)["topic_id"], kafka::topic_id(&topic));
    }
}

#[test]
fn a_topic_that_was_created_again_while_nothing_ran_is_named_in_the_log() {
    let (case, topic) = case("");
    case.run(&["run", "--until-end"]).ok();
    let mut earlier = metadata(&case, &topic);
    earlier["topic_id"] = json!("0a");
    kafka::reset_offset(&case.name, &topic, 10, &earlier.to_string());
    let log = case.run(&["run", "--until-end"]).ok().log;
    assert_mentions(&log, &[&format!("the topic {topic} was created again")]);
    assert_eq!(case.count("t"), 20);
}

#[test]
fn the_first_release_s_commit_gets_the_cluster_s_id_even_if_no_record_comes() {
    let (case, topic) = case("");
    let released = json!({"wasmhouse": 1, "high_mark_ms": 5, "topic_id": kafka::topic_id(&topic)});
    kafka::reset_offset(&case.name, &topic, 10, &released.to_string());
    let running = case.start(&["run"]);
    running.wait_until("the cluster's id", || {
        metadata(&case, &topic)["cluster_id"].is_string()
    });
    running.stop().ok();
    assert_eq!(metadata(&case, &topic)["high_mark_ms"], 5);
    assert_eq!((case.committed(&topic, 1), case.count("t")), (10, 0));
}

#[test]
fn a_commit_of_a_later_format_is_refused_and_left_as_it_is() {
    let (case, topic) = case("");
    let later = json!({"wasmhouse": 2, "batches": ["0a"]});
    kafka::reset_offset(&case.name, &topic, 5, &later.to_string());
    for command in [&["run"][..], &["run", "--until-end"], &["check"]] {
        let ended = case.run(command).with_status(1);
        assert_mentions(
            &(ended.log + &ended.out),
            &[&format!("{topic}[0] is of format 2"), "only format 1"],
        );
    }
    assert_eq!((metadata(&case, &topic), case.count("t")), (later, 0));
}

#[test]
fn group_id_among_the_properties_is_the_group_s_one_name() {
    let (case, topic) = case("");
    kafka::produce(&topic, [Event::of("{broken")]);
    case.run(&["run", "--until-end"]).ok();

    let group = format!("{}-other", case.name);
    case.configure_kafka(&format!(
        "{ONCE}kafka.properties = {{ 'group.id' = '{group}' }}"
    ));
    let proxy = Proxy::to(&case.server);
    proxy.once(&format!("INTO {}.t", case.name), Fault::HoldRequest);
    let running = case.start(&["run", "--until-end", "--clickhouse", &proxy.url]);
    running.wait_until("the insert", || proxy.struck() == 1);
    let owner = case.sql("SELECT DISTINCT splitByChar('/', owner)[-1] FROM wasmhouse_outbox");
    assert_eq!(owner, group);
    proxy.release();
    running.wait().ok();
    let groups = case.sql("SELECT DISTINCT `group` FROM wasmhouse_dead_letters ORDER BY 1");
    assert_eq!(groups, format!("{}\n{group}", case.name));

    // The first release filed them under `group`, whatever the property said.
    case.configure_kafka("kafka.properties = { 'group.id' = 'unused' }");
    let listed = case.run(&["dead-letters", "list"]).ok().out;
    assert_mentions(&listed, &["1 dead letter of the group unused"]);
}

#[test]
fn a_log_that_was_cut_and_has_grown_again_is_read_from_the_cut() {
    let mut broker = Broker::start(&[], "");
    kafka::use_brokers(Some(broker.address.clone()));
    let (case, topic) = case("");
    let segment = std::fs::File::options()
        .write(true)
        .open(broker.segment(&topic))
        .unwrap();
    let kept_bytes = segment.metadata().unwrap().len();
    kafka::produce(&topic, (10..15).map(Event::numbered));
    case.run(&["run", "--until-end"]).ok();

    // As when a broker loses power, or a replica that lags becomes the leader.
    segment.set_len(kept_bytes).unwrap();
    broker.restart();
    kafka::produce(&topic, (15..25).map(Event::numbered));
    let log = case.run(&["run", "--until-end"]).ok().log;
    let stored = case.sql("SELECT count(), uniqExact(id) FROM t");
    assert_eq!(stored, "25\t25", "{log}");
    assert_mentions(&log, &["went back from offset 15 to 10"]);
}
