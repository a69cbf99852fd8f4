//! Starts the demo's servers and its pipeline, gives the tour, and stops them.

use super::download;
use super::feed::Feed;
use super::server::Server;
use super::tour::{self, Tour};
use crate::config_file;
use crate::runtime::Pipeline;
use crate::source::kafka::{Kafka, Reading};
use anyhow::{Result, anyhow};
use tokio::runtime::Handle;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the result and exit
    #[arg(long)]
    once: bool,
    /// Only fetch ClickHouse's library
    #[arg(long, conflicts_with = "once")]
    fetch: bool,
}

pub fn main(arguments: &Arguments, runtime: &Handle) -> Result<()> {
    if arguments.fetch {
        download::library()?;
        return Ok(());
    }
    let folder = tempfile::Builder::new()
        .prefix("wasmhouse-demo-")
        .tempdir()?;
    let server = Server::start(folder.path(), runtime)?;
    let mut feed = Feed::start()?;
    let version = &server.client.server().version;
    println!(
        "ClickHouse {version} is at {}, and Kafka (librdkafka's mock) at {}.",
        server.client.url,
        feed.brokers()
    );
    let config_path = tour::prepare(folder.path(), &server, &feed, runtime)?;
    let pipeline = Pipeline::new(config_file::load(&config_path)?, runtime)?;
    let control = pipeline.control();
    let status_page = pipeline.monitor(true)?;
    control.clone().obey_signals(runtime)?;
    let running = std::thread::spawn(move || {
        let mut kafka =
            Kafka::connect(&pipeline.config().kafka, Reading::Forever, pipeline.wake())?;
        pipeline.run(&mut kafka, false, &mut |_| {})
    });

    let mut tour = Tour {
        folder: folder.path(),
        server: &server,
        feed: &mut feed,
        control: &control,
        running: &running,
        runtime,
    };
    let mut outcome = tour.show();
    if outcome.is_ok() && !arguments.once {
        outcome = tour.stay_up(status_page);
    }

    let ended_early = running.is_finished();
    control.stop();
    let summary = running
        .join()
        .map_err(|_| anyhow!("the pipeline panicked"))??;
    if let Some(failure) = summary.failure {
        return Err(failure);
    }
    // Ctrl-C ends the pipeline in the middle of the tour. That the tour then fails is no error.
    if ended_early { Ok(()) } else { outcome }
}
