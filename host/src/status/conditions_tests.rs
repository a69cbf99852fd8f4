//! How topics and tables are judged, and what the probes make of that.

use super::board::{Board, Progress};
use super::conditions::Conditions;
use super::health;
use super::partition_lag::{Backlog, Measurement};
use std::time::{Duration, Instant};
use wasmhouse_core::delivery::OldestChunk;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Partition, TableName};

const MINUTE: Duration = Duration::from_secs(60);

fn running() -> Board {
    let mut board = Board::default();
    board.report(Progress::default(), []);
    board
}

fn table(name: &str) -> TableName {
    TableName::new("db", name)
}

/// Each topic has one partition, whose oldest chunk ends at this offset and goes to the table of the topic's name.
fn hold(board: &mut Board, chunks: &[(&str, i64)], now: Instant) {
    let partitions: Vec<_> = chunks
        .iter()
        .map(|(topic, _)| Partition::new(topic, 0))
        .collect();
    let oldest = chunks.iter().map(|(topic, end)| OldestChunk {
        end: *end,
        is_with_workers: false,
        tables: vec![table(topic)],
    });
    board.holding(&partitions, partitions.iter().zip(oldest), now);
}

/// The partitions of the topic `t` have these commits, and all end at 100.
fn measure(board: &mut Board, commits: &[i64], now: Instant) {
    let measurements = (0..).zip(commits).map(|(index, &next)| {
        let measurement = Measurement {
            committed: Some(next),
            backlog: Ok(Backlog { next, end: 100 }),
        };
        (Partition::new("t", index), measurement)
    });
    board.measured(Ok(measurements.collect()), now);
}

/// Each topic's condition, with the code of its cause.
fn topics(board: &Board, now: Instant) -> Vec<String> {
    let conditions = Conditions::new(board, now);
    let lines = conditions.topics().map(|(name, _, condition)| {
        let code = condition.cause().and_then(|cause| cause.code.as_deref());
        format!("{name} {} {}", condition.name(), code.unwrap_or("-"))
    });
    lines.collect()
}

fn too_many_parts(name: &str) -> Problem {
    Problem::new("Too many parts", "")
        .with_code("clickhouse:252")
        .in_table(&table(name))
}

#[test]
fn a_failing_table_stalls_only_its_own_topic_even_with_no_lag_and_the_run_stays_ready() {
    let mut board = running();
    let start = Instant::now();
    hold(&mut board, &[("a", 1), ("b", 2)], start);
    board.failing_calls.add(&too_many_parts("a"), start);
    assert_eq!(
        topics(&board, start),
        ["a retrying clickhouse:252", "b fine -"]
    );
    assert!(health::stalls(&board, start).is_empty());

    let later = start + MINUTE;
    hold(&mut board, &[("a", 1), ("b", 3)], later);
    assert_eq!(
        topics(&board, later),
        ["a stalled clickhouse:252", "b fine -"]
    );
    assert_eq!(
        health::stalls(&board, later),
        [
            "the topic a has been stalled for 60 seconds: Too many parts",
            "the table db.a has been stalled for 60 seconds: Too many parts",
        ]
    );
    assert!(health::unready(&board).is_empty());
}

#[test]
fn a_stall_is_blamed_on_a_shared_call_but_never_on_the_table_of_another_topic() {
    let mut board = running();
    let start = Instant::now();
    hold(&mut board, &[("a", 1), ("b", 2)], start);
    board.failing_calls.add(&too_many_parts("a"), start);
    assert_eq!(topics(&board, start + MINUTE)[1], "b stalled slow-insert");

    let outbox = too_many_parts("wasmhouse_outbox").with_code("outbox");
    board.failing_calls.add(&outbox, start);
    assert_eq!(
        topics(&board, start + MINUTE),
        ["a stalled clickhouse:252", "b stalled outbox"]
    );
}

#[test]
fn one_partition_that_is_not_committed_stalls_its_topic_and_the_cause_says_who_has_it() {
    let mut board = running();
    let start = Instant::now();
    let later = start + MINUTE;
    measure(&mut board, &[10, 10], start);
    measure(&mut board, &[100, 10], later);
    assert_eq!(topics(&board, later), ["t stalled not-assigned"]);

    board.holding([&Partition::new("t", 1)], [], later);
    assert_eq!(topics(&board, later), ["t stalled not-read"]);
    board.is_over_budget = true;
    assert_eq!(topics(&board, later), ["t stalled memory-full"]);

    measure(&mut board, &[100, 11], later);
    assert_eq!(topics(&board, later), ["t behind -"]);
    measure(&mut board, &[100, 100], later);
    assert_eq!(topics(&board, later + MINUTE), ["t fine -"]);
}

#[test]
fn lag_does_not_stall_a_run_that_has_an_end() {
    let mut board = running();
    board.has_end = true;
    let start = Instant::now();
    measure(&mut board, &[10], start);
    measure(&mut board, &[10], start + MINUTE);
    assert_eq!(topics(&board, start + MINUTE), ["t fine -"]);
}

#[test]
fn clickhouse_is_doubted_when_an_insert_hangs_but_not_while_rows_flow() {
    let mut board = running();
    let start = Instant::now();
    hold(&mut board, &[("a", 1)], start);
    assert!(!Conditions::new(&board, start).doubts_clickhouse());
    assert!(Conditions::new(&board, start + MINUTE).doubts_clickhouse());
}
