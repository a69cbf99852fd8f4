//! Serves a run's status over HTTP, and keeps up the figures that only those readers need.

use super::Pipeline;
use crate::source::kafka::Lag;
use crate::status::{SAMPLE_EVERY, http};
use anyhow::Result;
use std::net::SocketAddr;
use wasmhouse_core::config::Listen;

impl Pipeline {
    /// Gives the address that it listens at, if the config has one. It serves until the process ends.
    pub fn monitor(&self, reads_kafka: bool) -> Result<Option<SocketAddr>> {
        let (config, status) = (self.config(), &self.control.shared.status);
        let Some(Listen(listen)) = config.http.listen else {
            return Ok(None);
        };
        let address = http::serve(listen, status.clone(), &self.runtime)?;
        tracing::info!("the status page is at http://{address}/");
        if reads_kafka {
            let (mut lag, status) = (Lag::new(&config.kafka)?, status.clone());
            std::thread::Builder::new()
                .name("lag".into())
                .spawn(move || {
                    loop {
                        let lags = lag.measure();
                        status.board().measured(lags);
                        std::thread::sleep(SAMPLE_EVERY);
                    }
                })?;
        }
        let status = status.clone();
        self.runtime.spawn(async move {
            loop {
                tokio::time::sleep(SAMPLE_EVERY).await;
                let now = std::time::Instant::now();
                status
                    .board()
                    .topics
                    .values_mut()
                    .for_each(|topic| topic.sample(now));
            }
        });
        Ok(Some(address))
    }
}
