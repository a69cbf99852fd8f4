//! The long chaos runs: on one server, and on shards of replicas.

use std::time::Instant;
use wasmhouse_tests::chaos::{self, Kind, Plan, Target};
use wasmhouse_tests::cluster::Shape;
use wasmhouse_tests::database::Ddl;
use wasmhouse_tests::release::Release;

/// Of every twenty faults.
const MIX: [(Kind, usize); 6] = [
    (Kind::Kill, 5),
    (Kind::Freeze, 3),
    (Kind::LostReply, 4),
    (Kind::CutConnection, 4),
    (Kind::BrokerRestart, 1),
    (Kind::ClickHouseKill, 3),
];

/// Of every fifty faults. The slow ones are rare, so that the run takes minutes.
const CLUSTER_MIX: [(Kind, usize); 11] = [
    (Kind::Kill, 7),
    (Kind::Freeze, 2),
    (Kind::LostReply, 9),
    (Kind::CutConnection, 7),
    (Kind::BrokerRestart, 1),
    (Kind::ClickHouseKill, 1),
    (Kind::ReplicaKill, 5),
    (Kind::ReplicaFreeze, 6),
    (Kind::LongReplicaFreeze, 1),
    (Kind::ReplicaLag, 9),
    (Kind::ZooKeeperKill, 2),
];

const HEADER: &str = "\n| Delivery | Faults | Records | Batches recovered | Lost | Duplicated | Seconds |\n|---|---|---|---|---|---|---|";

/// The kinds take turns until each has had its share, so that a short run has them all too.
fn faults(mix: &[(Kind, usize)], count: usize) -> Vec<Kind> {
    let mut round = Vec::new();
    let most = mix.iter().map(|(_, share)| *share).max().unwrap_or(0);
    for turn in 0..most {
        round.extend(
            mix.iter()
                .filter(|(_, share)| turn < *share)
                .map(|(kind, _)| *kind),
        );
    }
    round.into_iter().cycle().take(count).collect()
}

/// Prints the run's row of the table.
fn run(target: Target, delivery: &'static str, faults: Vec<Kind>) {
    let count = faults.len();
    let started = Instant::now();
    let outcome = chaos::run(Plan {
        target,
        delivery,
        seed: 2,
        faults,
        is_guarded: true,
    });
    let chaos::Outcome {
        sent,
        lost,
        duplicated,
        recovered,
        log,
    } = outcome;
    let seconds = started.elapsed().as_secs();
    println!("| {delivery} | {count} | {sent} | {recovered} | {lost} | {duplicated} | {seconds} |");
    assert!(
        lost == 0 && (duplicated == 0 || delivery == "at-least-once"),
        "{log}"
    );
}

pub fn measure(count: usize) {
    println!("{HEADER}");
    std::thread::scope(|scope| {
        for delivery in ["exactly-once", "at-least-once"] {
            scope.spawn(move || run(Target::OneServer, delivery, faults(&MIX, count)));
        }
    });
}

pub fn measure_cluster(count: usize) {
    let faults = faults(&CLUSTER_MIX, count);
    println!(
        "\nClickHouse 25.8, as two shards of two replicas behind a balancer.\n\n| Fault | Times |\n|---|---|"
    );
    for (kind, _) in CLUSTER_MIX {
        println!(
            "| {kind:?} | {} |",
            faults.iter().filter(|fault| **fault == kind).count()
        );
    }
    println!("{HEADER}");
    run(
        Target::Cluster(Release::V25_8, Shape::SHARDS, Ddl::OnCluster),
        "exactly-once",
        faults,
    );
}
