//! What a run reports about itself: counters, health, the metrics and the status page.
//!
//! Every stage writes to the one board behind [`Status`], and [`http`] only reads it.

mod board;
mod causes;
mod chain;
mod health;
pub mod http;
pub mod notices;
mod topic;

pub use board::{Progress, Status};
pub use chain::SwapOutcome;
pub use topic::SAMPLE_EVERY;
