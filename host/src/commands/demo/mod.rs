//! `wasmhouse demo`: the real pipeline, between a Kafka and a ClickHouse of its own.

mod feed;
pub mod library;
mod server;

use crate::runtime::{Control, Pipeline, Summary};
use crate::source::kafka::{Kafka, Reading};
use anyhow::{Result, bail, ensure};
use feed::Feed;
use server::Server;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tokio::runtime::Handle;

const MASK: &[u8] = include_bytes!("../../../../plugins/examples/mask/mask.wasm");
const SHOUT: &[u8] = include_bytes!("../../../../plugins/examples/shout/shout.wasm");
const TABLE: &str = "CREATE TABLE person (created_at DateTime64(3, 'UTC'), id Int64, name Nullable(String), __deleted UInt8, \
    __version UInt128, __generation LowCardinality(String)) ENGINE = ReplacingMergeTree(__version, __deleted) ORDER BY id";
const PACE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the result and exit
    #[arg(long)]
    once: bool,
    /// Only fetch ClickHouse's library
    #[arg(long, conflicts_with = "once")]
    fetch: bool,
}

struct Demo<'a> {
    folder: &'a Path,
    server: &'a Server,
    feed: &'a mut Feed,
    control: Control,
    running: &'a JoinHandle<Result<Summary>>,
    runtime: &'a Handle,
}

pub fn main(arguments: &Arguments, runtime: &Handle) -> Result<()> {
    if arguments.fetch {
        return library::fetch().map(drop);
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
    runtime.block_on(server.client.execute(TABLE))?;
    std::fs::write(folder.path().join("mask.wasm"), MASK)?;
    std::fs::write(folder.path().join("shout.wasm"), SHOUT)?;
    let pipeline = Pipeline::new(
        crate::config_file::load(&write_config(folder.path(), &server, &feed, false)?)?,
        runtime,
    )?;
    let (control, page) = (pipeline.control(), pipeline.monitor(true)?);
    control.clone().obey_signals(runtime)?;
    let running = std::thread::spawn(move || {
        let mut kafka =
            Kafka::connect(&pipeline.config().kafka, Reading::Forever, pipeline.wake())?;
        pipeline.run(&mut kafka, false, &mut |_| {})
    });
    let mut demo = Demo {
        folder: folder.path(),
        server: &server,
        feed: &mut feed,
        control,
        running: &running,
        runtime,
    };
    let shown = demo.show().and_then(|()| {
        if arguments.once {
            Ok(())
        } else {
            demo.stay(page)
        }
    });
    let was_stopped = running.is_finished();
    demo.control.stop();
    let summary = running
        .join()
        .map_err(|_| anyhow::anyhow!("the pipeline panicked"))??;
    summary
        .failure
        .map_or(if was_stopped { Ok(()) } else { shown }, Err)
}

fn write_config(folder: &Path, server: &Server, feed: &Feed, with_plugin: bool) -> Result<PathBuf> {
    let (brokers, topic, url) = (feed.brokers(), feed::TOPIC, &server.client.url);
    let plugin = if with_plugin {
        "\n[[plugin]]\nuse = \"plugin.wasm\"\n"
    } else {
        ""
    };
    let text = format!(
        "[kafka]\nbrokers = \"{brokers}\"\ntopics = [\"{topic}\"]\n\n[clickhouse]\nurl = \"{url}\"\n\n[batch]\nmax_wait = \"100ms\"\n\n\
         [http]\nlisten = \"127.0.0.1:0\"\n{plugin}"
    );
    let path = folder.join("wasmhouse.toml");
    std::fs::write(&path, text)?;
    Ok(path)
}

impl Demo<'_> {
    fn show(&mut self) -> Result<()> {
        println!(
            "\nMySQL inserted ids 1, 3 and 6, deleted 1 and renamed 6. Debezium's six records of that go through"
        );
        println!("the default plugins: unwrap, flatten and datetime.");
        self.feed.send_captured()?;
        self.until("the captured changes", |demo| {
            demo.has("id = 6 AND name = 'mary1'")
        })?;
        self.print("SELECT created_at, id, name FROM person FINAL ORDER BY id")?;

        println!(
            "\nNow more people keep coming. A plugin that shouts names is added to the config…"
        );
        let plugin = self.folder.join("plugin.wasm");
        std::fs::write(&plugin, SHOUT)?;
        self.swap(|demo| write_config(demo.folder, demo.server, demo.feed, true).map(drop))?;
        println!("…and then its file is replaced by one that masks them.");
        self.swap(|_| Ok(std::fs::write(&plugin, MASK)?))?;
        self.until("the last row", |demo| {
            demo.has(&format!("id = {}", demo.feed.last_id))
        })?;
        self.print("SELECT id, name, __generation FROM person FINAL WHERE id > 100 ORDER BY id")?;
        let whole = format!(
            "(SELECT count() FROM person WHERE id > 100) = {}",
            self.feed.last_id - 100
        );
        ensure!(
            self.has(&whole)?,
            "the table does not hold each record once"
        );
        println!(
            "\nAll {} records are there once, with no restart.",
            self.feed.last_id - 100
        );
        Ok(())
    }

    /// Makes a change while records flow, and lets them flow on until the new generation has made some rows.
    fn swap(&mut self, change: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let old = self.control.generation();
        self.flow(2)?;
        change(self)?;
        self.until("the swap", |demo| {
            demo.flow(1).map(|()| demo.control.generation() != old)
        })?;
        self.flow(2)
    }

    fn flow(&mut self, records: usize) -> Result<()> {
        (0..records).try_for_each(|_| self.feed.send_next().map(|()| std::thread::sleep(PACE)))
    }

    fn stay(&mut self, page: Option<SocketAddr>) -> Result<()> {
        let (url, folder) = (&self.server.client.url, self.folder.display());
        page.inspect(|page| println!("\nThe status page is at http://{page}/"));
        println!(
            "\nThe demo stays up, with a new record each second, until Ctrl-C. In another terminal:"
        );
        println!(
            "\n  curl {url} -d 'SELECT * FROM person FINAL ORDER BY id DESC LIMIT 5 FORMAT PrettyCompact'"
        );
        println!("  cp {folder}/shout.wasm {folder}/plugin.wasm\n");
        println!("Any plugin can replace that file; docs/plugins.md shows how to write one.");
        let mut generation = self.control.generation();
        for beat in (0..5).cycle().take_while(|_| !self.running.is_finished()) {
            if beat == 0 {
                self.feed.send_next()?;
            }
            std::thread::sleep(PACE);
            if std::mem::replace(&mut generation, self.control.generation()) != generation {
                println!("Swapped to generation {generation:016x}.");
            }
        }
        Ok(())
    }

    fn until(
        &mut self,
        what: &str,
        mut is_done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_done(self)? {
            if self.running.is_finished() || Instant::now() > deadline {
                bail!("the demo waited in vain for {what}");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn has(&self, condition: &str) -> Result<bool> {
        let query = format!("SELECT 1 FROM person FINAL WHERE {condition} LIMIT 1");
        Ok(!self
            .runtime
            .block_on(self.server.client.fetch(&query, "TabSeparated"))?
            .is_empty())
    }

    fn print(&self, query: &str) -> Result<()> {
        let plain = format!("{query} SETTINGS output_format_pretty_row_numbers = 0");
        let table = self.runtime.block_on(
            self.server
                .client
                .fetch(&plain, "PrettyCompactNoEscapesMonoBlock"),
        )?;
        print!("\n{query}\n{}", String::from_utf8_lossy(&table));
        Ok(())
    }
}
