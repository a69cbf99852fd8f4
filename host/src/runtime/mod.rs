//! Puts the stages together for a run, a preview or a replay, and owns their threads.

mod control;
mod driver;
mod event;
mod job;
mod monitor;
mod pipeline;
mod pool;
mod preview;
mod replay;
mod report;
mod stages;
mod writer;

pub use control::Control;
pub use pipeline::Pipeline;
pub use preview::{Preview, Previewed};
pub use replay::Replayed;
pub use report::Summary;
