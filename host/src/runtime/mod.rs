//! Wiring: the threads and channels that take records from a source, through the chain, into ClickHouse.

mod driver;
mod monitor;
mod pool;
mod preview;
mod replay;

pub use preview::{Preview, Previewed};
pub use replay::Replayed;

use crate::catalog::cache::Catalog;
use crate::catalog::changes;
use crate::clickhouse::Client;
use crate::registry::Registry;
use crate::reload::rollout::Live;
use crate::reload::{swap, trial};
use crate::source::{Source, Wake};
use crate::status::Status;
use crate::status::notices::Notices;
use crate::transform::encoded_rows::EncodedRows;
use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use wasmhouse_core::config::{Config, Delivery};
use wasmhouse_core::delivery::{BatchId, ChunkId, Finished, Totals};
use wasmhouse_core::problem::{Problem, Usage};
use wasmhouse_core::record::Partition;
use wasmhouse_wasm::{Engine, Generation};

/// What every thread of a run uses.
pub struct Shared {
    pub config: Config,
    pub engine: Engine,
    pub catalog: Arc<Catalog>,
    pub changes: changes::Changes,
    pub live: Live,
    pub notices: Notices,
    pub registry: Option<Arc<Registry>>,
    pub status: Status,
}

impl Shared {
    fn new(config: Config, client: Option<Client>, runtime: &Handle) -> Result<Arc<Self>> {
        let cache = crate::cache::compiled();
        let engine = Engine::new(cache.as_deref(), config.limits.plugin_output.0)?;
        let live = Live::new(Generation::build(&engine, &config.chain()?, None).map_err(Usage)?);
        let catalog = Arc::new(Catalog::connect(client, runtime.clone(), &config)?);
        let registry = config
            .registry
            .as_ref()
            .map(|it| Registry::new(it).map(Arc::new))
            .transpose()?;
        let status = catalog.status.clone();
        let changes = Default::default();
        Ok(Arc::new(Self {
            config,
            engine,
            catalog,
            changes,
            live,
            notices: Notices::default(),
            registry,
            status,
        }))
    }
}

/// What the other threads tell the one that drives the run.
pub enum Event {
    /// The source has something again.
    Wake,
    Finished(ChunkId, Finished<EncodedRows>),
    Stored {
        batch: BatchId,
        rows: usize,
        refused: usize,
    },
    /// A round is in the outbox.
    Staged(BatchId),
    /// A round's rows from these partitions are in their tables.
    Applied(BatchId, Vec<Partition>),
    /// What became of some of a round's records.
    Counted {
        rows: usize,
        refused: usize,
    },
    Blocked(BatchId, Vec<Partition>, Problem),
    Swapped,
    Stop,
    Crashed,
}

/// Ends the run if it is dropped by a panic, after which the ledger would wait for ever.
pub struct CrashGuard(pub Sender<Event>);

impl Drop for CrashGuard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.0.send(Event::Crashed);
        }
    }
}

/// Steers a run from another thread.
#[derive(Clone)]
pub struct Control {
    events: Sender<Event>,
    swaps: Sender<swap::Signal>,
    shared: Arc<Shared>,
}

impl Control {
    /// Stores and commits what has been read, and ends the run. A second call ends it at once.
    pub fn stop(&self) {
        let _ = self.events.send(Event::Stop);
    }

    /// Stops on SIGINT and SIGTERM. On SIGHUP it takes the config's plugins as they are, even if that removes one.
    pub fn obey_signals(self, runtime: &Handle) -> std::io::Result<()> {
        let _inside = runtime.enter();
        for kind in [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ] {
            let (mut signals, control) = (signal(kind)?, self.clone());
            runtime.spawn(async move {
                while signals.recv().await.is_some() {
                    if kind == SignalKind::hangup() {
                        drop(control.swaps.send(swap::Signal::Reload))
                    } else {
                        control.stop()
                    }
                }
            });
        }
        Ok(())
    }

    pub fn generation(&self) -> u64 {
        self.shared.live.current().id
    }
}

#[derive(Debug)]
pub struct Summary {
    pub totals: Totals,
    pub elapsed: Duration,
    pub fields_without_column: u64,
    pub dates_replaced: u64,
    /// The topics that wait for a person.
    pub paused: BTreeMap<Arc<str>, Problem>,
    /// Why the run did not end as it was meant to.
    pub failure: Option<anyhow::Error>,
}

pub struct Pipeline {
    control: Control,
    events: Receiver<Event>,
    swaps: Receiver<swap::Signal>,
    client: Client,
    runtime: Handle,
}

impl Pipeline {
    /// Loads the plugins and reaches ClickHouse.
    pub fn new(config: Config, runtime: &Handle) -> Result<Self> {
        let client = Client::of(&config)?;
        let shared = Shared::new(config, Some(client.clone()), runtime)?;
        client.server().require_writable(client.account())?;
        let (events, swaps) = (
            crossbeam_channel::unbounded(),
            crossbeam_channel::unbounded(),
        );
        let control = Control {
            events: events.0,
            swaps: swaps.0,
            shared,
        };
        Ok(Self {
            control,
            events: events.1,
            swaps: swaps.1,
            client,
            runtime: runtime.clone(),
        })
    }

    pub fn config(&self) -> &Config {
        &self.control.shared.config
    }

    pub fn control(&self) -> Control {
        self.control.clone()
    }

    pub fn wake(&self) -> Wake {
        let events = self.control.events.clone();
        Arc::new(move || drop(events.send(Event::Wake)))
    }

    /// Runs on this thread until the source ends or the run is stopped. In a run that `has_end`, a topic that pauses
    /// stays paused.
    pub fn run(
        self,
        source: &mut dyn Source,
        has_end: bool,
        progress: &mut dyn FnMut(Totals),
    ) -> Result<Summary> {
        let Control {
            events,
            swaps,
            shared,
        } = self.control;
        shared
            .registry
            .iter()
            .filter(|_| has_end)
            .for_each(|registry| registry.wait_out_outages());
        let recent = Arc::new(trial::Recent::default());
        let _swapper = swap::start(
            shared.clone(),
            recent.clone(),
            (swaps, self.swaps),
            events.clone(),
        )?;
        let pool = pool::Pool::start(&shared, &events)?;
        shared
            .catalog
            .retries_topics
            .store(!has_end, std::sync::atomic::Ordering::Relaxed);
        let exactly_once = shared.config.delivery == Delivery::ExactlyOnce;
        let history = source.history();
        let mut writer = crate::sink::Writer::new(
            shared.clone(),
            self.client,
            events,
            exactly_once && history.is_some(),
        )?;
        match history {
            Some(history) => writer.open_outbox(history),
            None if exactly_once => {
                tracing::warn!("a file has no offsets to commit: run again, it is stored again")
            }
            None => {}
        }
        if shared.has_requirements() {
            for partition in source
                .partitions()
                .iter()
                .filter(|partition| partition.index == 0)
            {
                shared.require_safe(
                    &shared
                        .catalog
                        .route(&shared.config, &partition.topic)?
                        .table,
                )?;
            }
        }
        tracing::info!("running {}", shared.live.current());
        Ok(
            driver::Driver::new(&shared, source, pool, writer, &recent, has_end)
                .run(&self.events, progress),
        )
    }
}
