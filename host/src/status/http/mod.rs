//! Serves the status page, the metrics and the probes. No request can change a run.

mod metrics;
mod report;
mod server;

pub use server::serve;
