//! Serves a run's status over HTTP, and keeps up the figures that only those readers need.

use crate::source::kafka::Lag;
use crate::status::{SAMPLE_EVERY, Status, http};
use anyhow::Result;
use std::net::SocketAddr;
use std::time::Instant;
use tokio::runtime::Handle;
use wasmhouse_core::config::Kafka;

/// Returns the address that it listens at. `kafka` is None for a run from a file, which has no lag.
pub fn start(
    listen: SocketAddr,
    kafka: Option<&Kafka>,
    status: &Status,
    runtime: &Handle,
) -> Result<SocketAddr> {
    let address = http::serve(listen, status.clone(), runtime)?;
    tracing::info!("the status page is at http://{address}/");
    if let Some(kafka) = kafka {
        let lag = Lag::new(kafka)?;
        let status = status.clone();
        std::thread::Builder::new()
            .name("lag".into())
            .spawn(move || measure_lag(lag, &status))?;
    }
    runtime.spawn(sample_rates(status.clone()));
    Ok(address)
}

fn measure_lag(mut lag: Lag, status: &Status) {
    loop {
        let lags = lag.measure();
        status.board().measured(lags);
        std::thread::sleep(SAMPLE_EVERY);
    }
}

async fn sample_rates(status: Status) {
    loop {
        tokio::time::sleep(SAMPLE_EVERY).await;
        let now = Instant::now();
        for topic in status.board().topics.values_mut() {
            topic.sample(now);
        }
    }
}
