//! One replica is down, frozen or sick, and the work goes on with the other.

use super::*;
use crate::exactly_once::{ONCE, QUICK_GROUP};
use wasmhouse_tests::{assert_mentions, eventually};

const TOO_MANY_PARTS: u32 = 252;
const READ_ONLY: u32 = 242;

/// How many of the statements that were queued for the other nodes have this text.
fn queued(case: &Case, text: &str) -> String {
    let queue = case.database().ddl_queue();
    case.sql(&format!(
        "SELECT countIf(position(value, '{text}') > 0) FROM system.zookeeper WHERE path = '{queue}'"
    ))
}

fn everything_goes_on_while_a_replica_is_down(release: Release, ddl: Ddl) {
    let cluster = Cluster::own(release, Shape::REPLICAS);
    let case = Case::on_cluster(&cluster, ddl);
    case.sql(&format!("CREATE TABLE steady {IDS}"));
    // The letter is in a database of its own, so that the other's first start finds none of our tables.
    let mended = Case::on_cluster(&cluster, ddl);
    mended.sql("CREATE TABLE t (id Int64, n Int8) ENGINE = MergeTree ORDER BY id");
    mended.load(&[Event::of(r#"{"id":1,"n":1000}"#)]).ok();
    mended.sql("ALTER TABLE t MODIFY COLUMN n Int16");
    cluster.kill(1);

    let steady = case.topic("steady", 1);
    let changing = case.topic("changing", 1);
    case.configure_kafka(&format!("{ONCE}{APPLY_TRUNCATES}"));
    let running = case.start(&["run"]);
    let late = [("n", "!int32"), ("late_column", "string")];
    let steps = [
        ("a new table", vec![set_n(1, 1)], "[1]"),
        (
            "a new column",
            vec![upsert(2, r#","n":2,"late_column":"x""#, &late)],
            "[1,2]",
        ),
        (
            "a truncate",
            vec![truncate(), upsert(3, r#","n":3,"late_column":"y""#, &late)],
            "[3]",
        ),
    ];
    for (step, (what, events, ids)) in steps.into_iter().enumerate() {
        kafka::produce(&changing, events);
        kafka::produce(&steady, [Event::numbered(step)]);
        running.wait_until("the other topic", || case.count("steady") == step + 1);
        let stored = || {
            case.database()
                .try_at(0, "SELECT arraySort(groupArray(id)) FROM changing FINAL")
        };
        running.wait_until(what, || stored().is_ok_and(|stored| stored == ids));
    }
    let log = running.stop().ok().log;
    assert!(!log.contains("is paused"), "{log}");
    assert_eq!(queued(&case, "ADD COLUMN"), "1", "{log}");
    assert_mentions(
        &mended.run(&["dead-letters", "replay"]).ok().out,
        &["1 row stored"],
    );

    cluster.restart(1);
    for (case, query, expected) in [
        (
            &case,
            "SELECT id, n, late_column FROM changing FINAL",
            "3\t3\ty",
        ),
        (&case, "SELECT count() FROM steady", "3"),
        (
            &mended,
            "SELECT n, (SELECT count() FROM wasmhouse_dead_letters) FROM t",
            "1000\t0",
        ),
    ] {
        let answer = || case.database().try_at(1, query);
        assert!(
            eventually(|| answer().is_ok_and(|answer| answer == expected)),
            "{query} gives {:?}",
            answer()
        );
    }
}

#[test]
fn ddl_on_cluster_truncates_and_replay_go_on_while_a_replica_is_down() {
    everything_goes_on_while_a_replica_is_down(Release::V24_8, Ddl::OnCluster);
}

#[test]
fn a_replicated_database_goes_on_too_while_a_replica_is_down() {
    everything_goes_on_while_a_replica_is_down(Release::V25_8, Ddl::ReplicatedDatabase);
}

#[test]
fn a_frozen_replica_is_left_with_several_urls_and_behind_a_balancer() {
    let cluster = Cluster::own(Release::V25_8, Shape::REPLICAS);
    let balancer = Proxy::balancing(&cluster.nodes);
    // All of these wait out the same freeze.
    let mut runs = Vec::new();
    for urls in [cluster.urls().join(","), balancer.url.clone()] {
        for delivery in ["", ONCE] {
            let case = Case::on_cluster(&cluster, Ddl::OnCluster);
            case.sql(&format!("CREATE TABLE t {IDS}"));
            let topic = numbered_topic(&case, "t", 100);
            case.configure_kafka(delivery);
            let running = case.start(&["run", "--clickhouse", &urls]);
            running.wait_until("the first rows", || {
                case.database().at_each("SELECT count() FROM t") == ["100"; 2]
            });
            runs.push((case, topic, running));
        }
    }
    cluster.freeze(0);
    for (_, topic, _) in &runs {
        kafka::produce(topic, (100..200).map(Event::numbered));
    }
    for (case, _, running) in &runs {
        running.wait_until("rows on the other replica", || {
            case.database().at(1, "SELECT count() FROM t") == "200"
        });
    }
    cluster.thaw(0);
    for (case, _, running) in runs {
        running.stop().ok();
        case.database().sync();
        assert_once(&case, "t", 200);
    }
}

#[test]
fn a_replica_that_refuses_every_insert_is_left_with_several_urls_and_behind_a_balancer() {
    let case = on_replicas(Ddl::OnCluster);
    case.sql(&format!("CREATE TABLE t {IDS}"));
    let topic = case.topic("t", 1);
    let mut sent = 0;
    for (code, delivery) in [
        (TOO_MANY_PARTS, ""),
        (TOO_MANY_PARTS, ONCE),
        (READ_ONLY, ONCE),
    ] {
        case.configure_kafka(&format!("{delivery}{QUICK_GROUP}"));
        let sick = proxy_to(&case, 0);
        sick.always("INSERT INTO", Fault::Refuse(code));
        let balancer = Proxy::balancing(&[sick.http(), case.database().cluster.nodes[1].clone()]);
        for urls in [
            vec![sick.url.as_str(), url(&case, 1)],
            vec![balancer.url.as_str()],
        ] {
            kafka::produce(&topic, (sent..sent + 10).map(Event::numbered));
            sent += 10;
            run_to_end_at(&case, &urls);
            assert_once(&case, "t", sent);
        }
        assert!(sick.struck() > 0);
    }
}

#[test]
fn too_many_parts_in_the_target_of_a_view_is_waited_out_without_a_pause() {
    for delivery in ["", ONCE] {
        let case = on_replicas(Ddl::OnCluster);
        case.sql(&format!("CREATE TABLE t {IDS}"));
        case.sql(&format!(
            "CREATE TABLE copy {IDS} SETTINGS parts_to_throw_insert = 1"
        ));
        case.sql("CREATE MATERIALIZED VIEW view TO copy AS SELECT id FROM t");
        // One part is all that it takes.
        case.sql("INSERT INTO copy VALUES (-1)");
        case.database().sync();
        numbered_topic(&case, "t", 100);
        case.configure_kafka(delivery);
        let proxy = proxy_to(&case, 0);
        let running = case.start(&["run", "--until-end", "--clickhouse", &proxy.url]);
        running.wait_until("a second try", || {
            proxy.count(&insert_into(&case, "t")) >= 2
        });
        assert_eq!(case.sql("SELECT count() FROM copy"), "1");
        case.sql("ALTER TABLE copy RESET SETTING parts_to_throw_insert");
        let log = running.wait().ok().log;
        assert!(!log.contains("is paused"), "{log}");
        assert_once(&case, "t", 100);
        assert_once(&case, "copy", 101);
    }
}
