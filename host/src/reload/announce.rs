//! Tells the log and the status page how a change of the chain ended.

use crate::status::{Status, SwapOutcome};
use wasmhouse_core::problem::Problem;

pub fn announce(status: &Status, outcome: SwapOutcome, text: String, help: &str) {
    let account = Problem::new(text, help);
    match outcome {
        SwapOutcome::Swapped => tracing::info!("{account}"),
        SwapOutcome::Refused => tracing::warn!("{account}"),
        SwapOutcome::RolledBack | SwapOutcome::Halted => tracing::error!("{account}"),
    }
    status.board().chain.swap(outcome, account);
}
