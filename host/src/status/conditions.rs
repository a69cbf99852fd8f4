//! Decides how each topic and each table is doing, from whether it makes progress.
//!
//! A stall shows in two ways, and both are needed. The group's commit does not move although there is lag: that also
//! finds partitions that nobody reads. Or this process holds the same records for too long: under exactly-once their
//! offsets are committed before they are stored, so there may be no lag at all.

use super::board::Board;
use super::failing_calls::FailingCall;
use super::topic::{Held, Topic};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::TableName;

/// From the worst to the best.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    /// It waits for an operator.
    Paused(Problem),
    /// It has had records to store, and has stored none for this long.
    Stalled {
        cause: Problem,
        duration: Duration,
    },
    /// An insert fails and is tried again, but not for long yet.
    Retrying(Problem),
    /// A topic stores records, but late.
    Behind,
    Fine,
}

impl Condition {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Paused(_) => "paused",
            Self::Stalled { .. } => "stalled",
            Self::Retrying(_) => "retrying",
            Self::Behind => "behind",
            Self::Fine => "fine",
        }
    }

    pub fn cause(&self) -> Option<&Problem> {
        match self {
            Self::Paused(cause) | Self::Stalled { cause, .. } | Self::Retrying(cause) => {
                Some(cause)
            }
            Self::Behind | Self::Fine => None,
        }
    }

    pub fn is_stalled(&self) -> bool {
        matches!(self, Self::Stalled { .. })
    }
}

/// The board as it is at one moment.
pub struct Conditions<'a> {
    board: &'a Board,
    now: Instant,
    /// Each table's oldest failing insert.
    by_table: BTreeMap<&'a TableName, &'a FailingCall>,
    /// The oldest failing call that no topic's rows wait for directly, such as DDL or an insert into the outbox.
    /// It may hold up any topic.
    shared: Option<&'a FailingCall>,
}

impl<'a> Conditions<'a> {
    pub fn new(board: &'a Board, now: Instant) -> Self {
        let held = board.topics.values().flat_map(|topic| topic.held.values());
        let awaited: BTreeSet<_> = held.flat_map(|held| &held.chunk.tables).collect();
        let mut by_table = BTreeMap::new();
        let mut shared = None;
        for call in board.failing_calls.oldest_first() {
            let table = call.problem.table.as_deref();
            if let Some(table) = table {
                by_table.entry(table).or_insert(call);
            }
            if table.is_none_or(|table| !awaited.contains(table)) {
                shared.get_or_insert(call);
            }
        }
        Self {
            board,
            now,
            by_table,
            shared,
        }
    }

    /// Each topic with its name and its figures.
    pub fn topics(&self) -> impl Iterator<Item = (&'a str, &'a Topic, Condition)> {
        let topics = self.board.topics.iter();
        topics.map(|(name, topic)| (&**name, topic, self.of_topic(name, topic)))
    }

    /// Each table that has taken rows or is in trouble.
    pub fn tables(&self) -> BTreeMap<&'a TableName, Condition> {
        let mut tables = BTreeMap::new();
        for table in self.board.tables.keys() {
            tables.insert(table, Condition::Fine);
        }
        for (table, call) in &self.by_table {
            let cause = call.problem.clone();
            let duration = self.now - call.since;
            if duration >= self.board.stalled_after {
                tables.insert(table, Condition::Stalled { cause, duration });
            } else {
                tables.insert(table, Condition::Retrying(cause));
            }
        }
        for problem in self.board.progress.paused.values() {
            if let Some(table) = problem.table.as_deref() {
                tables.insert(table, Condition::Paused(problem.clone()));
            }
        }
        tables
    }

    /// Whether a call to ClickHouse fails or may be hanging, so that the whole server may be down.
    pub fn doubts_clickhouse(&self) -> bool {
        let mut topics = self.topics();
        !self.board.failing_calls.is_empty()
            || topics.any(|(_, topic, condition)| condition.is_stalled() && !topic.held.is_empty())
    }

    fn of_topic(&self, name: &str, topic: &Topic) -> Condition {
        if let Some(problem) = self.board.progress.paused.get(name) {
            return Condition::Paused(problem.clone());
        }
        let limit = self.board.stalled_after;
        // The topic's other partitions may be flowing, and must not hide one that is not.
        let mut waits = Vec::new();
        for (index, held) in &topic.held {
            waits.push((*index, self.now - held.since));
        }
        if !self.board.has_end {
            waits.extend(
                topic
                    .lags
                    .iter()
                    .map(|(index, lag)| (*index, lag.stuck_for)),
            );
        }
        if let Some((index, duration)) = waits.into_iter().max_by_key(|(_, duration)| *duration)
            && duration >= limit
        {
            let cause = self.cause_of_stall(name, topic, index);
            return Condition::Stalled { cause, duration };
        }
        if let Some(call) = topic
            .held
            .values()
            .find_map(|held| self.failing_insert(held))
        {
            return Condition::Retrying(call.problem.clone());
        }
        if !self.board.has_end && topic.lags.values().any(|lag| lag.delay >= limit) {
            return Condition::Behind;
        }
        Condition::Fine
    }

    fn failing_insert(&self, held: &Held) -> Option<&'a FailingCall> {
        let mut tables = held.chunk.tables.iter();
        tables.find_map(|table| self.by_table.get(table).copied())
    }

    fn cause_of_stall(&self, name: &str, topic: &Topic, index: i32) -> Problem {
        let partition = format!("{name}[{index}]");
        if let Some(held) = topic.held.get(&index) {
            return match self.failing_insert(held).or(self.shared) {
                Some(call) => call.problem.clone(),
                None => unfinished(&partition, held),
            };
        }
        if let Some(Err(problem)) = topic.lags.get(&index).map(|lag| &lag.backlog) {
            return problem.clone();
        }
        if !topic.assigned.contains(&index) {
            return Problem::new(
                format!("{partition} is not assigned to this instance, and no other commits it"),
                "look at the group's other instances; if there are none, look for Kafka's errors in the log",
            )
            .with_code("not-assigned");
        }
        if self.board.is_over_budget {
            return Problem::new(
                format!(
                    "{partition} is not read, since records that wait to be stored fill the memory"
                ),
                "fix what holds up the other topics, or raise `in_flight` under [limits]",
            )
            .with_code("memory-full");
        }
        Problem::new(
            format!("Kafka sends no records of {partition}, or takes no commit for it"),
            "look for Kafka's errors in the log",
        )
        .with_code("not-read")
    }
}

/// For a chunk that takes long although nothing has failed.
fn unfinished(partition: &str, held: &Held) -> Problem {
    if held.chunk.is_with_workers {
        return Problem::new(
            format!("records of {partition} are still being decoded or transformed"),
            "look for a slow plugin, schema registry or ALTER, and for other topics that use up `in_flight`",
        )
        .with_code("slow-transform");
    }
    let problem = Problem::new(
        format!(
            "rows of {partition} wait for ClickHouse to answer, or for Kafka to take their commit"
        ),
        "look for a slow insert in system.processes, and for Kafka's errors in the log",
    )
    .with_code("slow-insert");
    match &held.chunk.tables[..] {
        [table] => problem.in_table(table),
        _ => problem,
    }
}
