//! `/status.json`, which the status page draws. `page/page.js` declares the same types.

use crate::status::board::{Board, Status};
use crate::status::causes::{Group, GroupKey};
use crate::status::chain::{Plugin, Swap};
use crate::status::health::{self, Outage};
use crate::status::topic::{SAMPLE_EVERY, SAMPLES, Topic};
use serde_json::{Value, json};
use wasmhouse_core::problem::Problem;

pub fn json(status: &Status) -> String {
    // A statement of its own, so that the board is unlocked before the text is written.
    let report = report(&status.board());
    report.to_string()
}

fn report(board: &Board) -> Value {
    let topics = board
        .topics
        .iter()
        .map(|(name, figures)| topic(name, figures, board.progress.paused.get(name)));
    let causes = board
        .causes
        .groups
        .iter()
        .map(|(key, group)| cause(key, group));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": board.started.to_string(),
        "unhealthy": health::unhealthy(board),
        "outages": Value::from_iter(health::outages(board).iter().map(outage)),
        "rows": board.rows.values().sum::<u64>(),
        "samples": SAMPLES,
        "sample_seconds": SAMPLE_EVERY.as_secs(),
        "topics": Value::from_iter(topics),
        "generation": generation(board.chain.generation),
        "plugins": Value::from_iter(board.chain.plugins.iter().map(plugin)),
        "swaps": Value::from_iter(board.chain.swaps.iter().map(swap)),
        "causes": Value::from_iter(causes),
    })
}

fn topic(name: &str, topic: &Topic, paused: Option<&Problem>) -> Value {
    let rates = topic
        .history
        .iter()
        .map(|sample| sample.records_per_second as f32);
    let lags = topic.history.iter().map(|sample| sample.lag);
    json!({
        "name": name,
        "records": topic.counts.records,
        "dropped": topic.counts.dropped,
        "dead_letters": topic.dead_letters.values().sum::<u64>(),
        "lag": topic.lag(),
        "paused": paused.map(problem),
        "rates": rates.collect::<Vec<_>>(),
        "lags": lags.collect::<Vec<_>>(),
    })
}

fn plugin(plugin: &Plugin) -> Value {
    json!({
        "name": *plugin.name,
        "generation": generation(plugin.generation),
        "since": plugin.since.to_string(),
        "records": plugin.cost.records,
        "seconds": plugin.cost.wall_time.as_secs_f64(),
    })
}

fn swap(swap: &Swap) -> Value {
    json!({
        "time": swap.time.to_string(),
        "outcome": swap.outcome.name(),
        "account": problem(&swap.details),
    })
}

fn cause(key: &GroupKey, group: &Group) -> Value {
    json!({
        "topic": *key.topic,
        "stage": key.stage,
        "mixed": key.template.is_none(),
        "count": group.count,
        "time": group.time.to_string(),
        "position": group.position,
        "problem": problem(&group.problem),
    })
}

fn outage(outage: &Outage<'_>) -> Value {
    json!({"server": outage.server, "problem": problem(outage.problem)})
}

fn problem(problem: &Problem) -> Value {
    json!({"text": problem.text, "help": problem.help})
}

fn generation(id: u64) -> String {
    format!("{id:016x}")
}
