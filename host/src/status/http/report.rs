//! `/status.json`, which the page draws. `page/page.js` has its types.

use crate::status::{Board, SAMPLE_EVERY, SAMPLES, Status};
use serde_json::{Value, json};
use wasmhouse_core::problem::Problem;

pub fn json(status: &Status) -> String {
    let report = report(&status.board());
    report.to_string()
}

fn report(board: &Board) -> Value {
    let Board {
        progress, chain, ..
    } = board;
    let hash = |generation: u64| format!("{generation:016x}");
    let problem = |problem: &Problem| json!({"text": problem.text, "help": problem.help});
    let topics = board.topics.iter().map(|(name, topic)| {
        let (rates, lags): (Vec<_>, Vec<_>) = topic
            .history
            .iter()
            .map(|(rate, lag)| (*rate as f32, *lag))
            .unzip();
        json!({
            "name": **name, "records": topic.counts.records, "dropped": topic.counts.dropped,
            "dead_letters": topic.dead_letters.values().sum::<u64>(), "lag": topic.lag(),
            "paused": progress.paused.get(name).map(problem), "rates": rates, "lags": lags,
        })
    });
    let plugins = chain.plugins.iter().map(|plugin| {
        json!({
            "name": *plugin.name, "generation": hash(plugin.generation), "since": plugin.since.to_string(),
            "records": plugin.cost.records, "seconds": plugin.cost.wall_time.as_secs_f64(),
        })
    });
    let swaps = chain.swaps.iter().map(|swap| {
        json!({"time": swap.time.to_string(), "outcome": swap.outcome.name(), "account": problem(&swap.account)})
    });
    let causes = board.causes.0.iter().map(|(kind, letters)| {
        json!({
            "topic": *kind.topic, "stage": kind.stage, "mixed": kind.outline.is_none(), "count": letters.count,
            "time": letters.time.to_string(), "position": letters.position, "problem": problem(&letters.problem),
        })
    });
    let outages = board
        .outages()
        .map(|(server, it)| json!({"server": server, "problem": problem(it)}));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": board.started.to_string(),
        "unhealthy": board.unhealthy(),
        "outages": Value::from_iter(outages),
        "rows": board.rows.values().sum::<u64>(),
        "samples": SAMPLES,
        "sample_seconds": SAMPLE_EVERY.as_secs(),
        "topics": Value::from_iter(topics),
        "generation": hash(chain.generation),
        "plugins": Value::from_iter(plugins),
        "swaps": Value::from_iter(swaps),
        "causes": Value::from_iter(causes),
    })
}
