//! Exactly-once delivery where replicas lag, and what it leaves in Keeper.

use super::*;
use crate::exactly_once::{ONCE, QUICK_GROUP};
use std::time::Duration;
use wasmhouse_tests::cluster::Lag;

const OUTBOX: &str = "wasmhouse_outbox";

/// Stores the record 0 of the topic `a`, so that the outbox exists on both replicas and can be made to lag.
fn with_outbox() -> (Case, String) {
    let case = on_replicas(Ddl::OnCluster);
    case.sql(&format!("CREATE TABLE a {IDS}"));
    let topic = numbered_topic(&case, "a", 1);
    case.configure_kafka(&format!("{ONCE}{QUICK_GROUP}batch.max_wait = '1h'"));
    run_to_end(&case);
    case.database().sync();
    (case, topic)
}

/// Stages one batch on this node and commits it, and crashes before any of these tables has it.
fn crash_after_the_commit(case: &Case, node: usize, tables: &[&str]) {
    let proxy = proxy_to(case, node);
    for table in tables {
        proxy.once(&insert_into(case, table), Fault::HoldRequest);
    }
    let running = case.start(&["run", "--until-end", "--clickhouse", &proxy.url]);
    running.wait_until("the inserts", || proxy.struck() == tables.len());
}

#[test]
fn a_batch_is_not_dropped_because_a_lagging_replica_knows_of_no_commit() {
    let (case, first) = with_outbox();
    case.sql(&format!("CREATE TABLE b {IDS}"));
    numbered_topic(&case, "b", 100);
    kafka::produce(&first, (1..100).map(Event::numbered));
    case.database().lag(1, Lag::Fetches, OUTBOX);
    crash_after_the_commit(&case, 0, &["a", "b"]);

    // This instance has one of the two topics. It reads the batch on one replica, and all else on the lagging one.
    let brokers = kafka::brokers();
    let source = format!(
        "kafka.brokers = '{brokers}'\nkafka.group = '{}'\nkafka.topics = ['{first}']\n",
        case.name
    );
    case.configure(&format!("{source}{ONCE}{QUICK_GROUP}"));
    let balancer = Proxy::balancing(&case.database().cluster.nodes);
    balancer.pin(0);
    balancer.once(&insert_into(&case, "a"), Fault::Delay);
    let running = case.start(&["run", "--until-end", "--clickhouse", &balancer.url]);
    running.wait_until("the insert", || balancer.struck() == 1);
    balancer.pin(1);
    balancer.release();
    running.wait().ok();

    case.database().end_lag(1, Lag::Fetches, OUTBOX);
    case.database().sync();
    case.configure_kafka(&format!("{ONCE}{QUICK_GROUP}"));
    run_to_end(&case);
    assert_once(&case, "a", 100);
    assert_once(&case, "b", 100);
}

enum Front {
    Urls,
    Balancer,
}

fn recover_past_a_lagging_replica(front: Front) {
    let (case, topic) = with_outbox();
    kafka::produce(&topic, (1..100).map(Event::numbered));
    case.database().lag(0, Lag::Fetches, OUTBOX);
    crash_after_the_commit(&case, 1, &["a"]);
    let balancer = Proxy::balancing(&case.database().cluster.nodes);
    let running = match front {
        Front::Urls => case.start(&["run"]),
        Front::Balancer => case.start(&["run", "--clickhouse", &balancer.url]),
    };
    running.wait_until("the batch's rows", || {
        case.database().at(1, "SELECT count() FROM a") == "100"
    });
    case.database().end_lag(0, Lag::Fetches, OUTBOX);
    running.stop().ok();
    assert_once(&case, "a", 100);
}

#[test]
fn a_replica_that_lacks_the_committed_batch_is_left_for_the_next_url() {
    recover_past_a_lagging_replica(Front::Urls);
}

#[test]
fn a_replica_that_lacks_the_committed_batch_is_left_behind_a_balancer() {
    recover_past_a_lagging_replica(Front::Balancer);
}

#[test]
fn a_batch_keeps_a_column_that_the_recovering_replica_has_not_got_yet() {
    let (case, topic) = with_outbox();
    case.database().lag(1, Lag::Queue, "a");
    case.database().at(0, "ALTER TABLE a ADD COLUMN n Int64");
    let behind = case.database().try_at(1, "SELECT n FROM a");
    let error = behind.expect_err("the second replica is not behind");
    wasmhouse_tests::assert_mentions(&error, &["UNKNOWN_IDENTIFIER"]);
    kafka::produce(
        &topic,
        (1..100).map(|id| Event::of(format!(r#"{{"id":{id},"n":{}}}"#, id * 2))),
    );
    crash_after_the_commit(&case, 0, &["a"]);
    run_to_end_at(&case, &[url(&case, 1), url(&case, 0)]);
    case.database().end_lag(1, Lag::Queue, "a");
    case.database().sync();
    assert_eq!(
        case.database()
            .at_each("SELECT count(), countIf(n = id * 2) FROM a"),
        ["100\t100"; 2]
    );
}

#[test]
fn finished_batches_leave_nothing_in_keeper() {
    let on_24_8 = Case::on_cluster(
        &Cluster::shared(Release::V24_8, Shape::REPLICAS),
        Ddl::OnCluster,
    );
    let mut runs = Vec::new();
    for case in [on_24_8, on_replicas(Ddl::ReplicatedDatabase)] {
        case.sql(&format!("CREATE TABLE t {IDS}"));
        let topic = case.topic("t", 1);
        case.configure_kafka(ONCE);
        let running = case.start(&["run"]);
        for batch in 0..12 {
            kafka::produce(&topic, [Event::numbered(batch)]);
            running.wait_until("the batch", || case.count("t") == batch + 1);
        }
        let path = case.sql(&format!(
            "SELECT zookeeper_path FROM system.replicas WHERE database = currentDatabase() AND table = '{OUTBOX}'"
        ));
        let nodes =
            format!("SELECT count() FROM system.zookeeper WHERE path = '{path}/block_numbers'");
        assert_ne!(case.sql(&nodes), "0");
        runs.push((case, running, nodes));
    }
    // A partition can be forgotten only some seconds after it is dropped, so both wait at once.
    for (case, running, nodes) in runs {
        running.wait_until("the nodes to go", || case.database().at(0, &nodes) == "0");
        running.stop().ok();
    }
}

fn offsets_wait_for_the_quorum(delivery: &str, quorum: &str, lagging: &str) {
    let case = on_replicas(Ddl::OnCluster);
    case.sql(&format!("CREATE TABLE t {IDS}"));
    let topic = numbered_topic(&case, "t", 10);
    case.configure_kafka(&format!("{delivery}clickhouse.quorum = {quorum}"));
    let running = case.start(&["run"]);
    running.wait_until("the first commit", || case.committed(&topic, 1) == 10);
    running.wait_until("the first rows", || case.count("t") == 10);
    case.database().sync();

    case.database().lag(1, Lag::Fetches, lagging);
    kafka::produce(&topic, (10..20).map(Event::numbered));
    let awaited = format!(
        "SELECT count() FROM system.replication_queue \
         WHERE database = currentDatabase() AND table = '{lagging}' AND type = 'GET_PART'"
    );
    running.wait_until("a part that only one replica has", || {
        case.database().at(1, &awaited) != "0"
    });
    // Without a quorum the commit follows the insert at once.
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(case.committed(&topic, 1), 10);

    case.database().end_lag(1, Lag::Fetches, lagging);
    running.wait_until("the commit", || case.committed(&topic, 1) == 20);
    running.stop().ok();
    // Nothing waits for replication here, since the quorum has done that.
    assert_eq!(
        case.database()
            .at_each("SELECT count(), uniqExact(id) FROM t"),
        ["20\t20"; 2]
    );
}

#[test]
fn with_a_quorum_offsets_wait_until_both_replicas_have_the_rows() {
    offsets_wait_for_the_quorum("", "2", "t");
}

#[test]
fn with_a_quorum_exactly_once_commits_only_a_batch_that_both_replicas_have() {
    offsets_wait_for_the_quorum(ONCE, "'auto'", OUTBOX);
}
