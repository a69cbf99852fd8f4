//! Builds a new generation when a plugin's file or settings change, and makes it live if it passes its trial.

use super::trial::Recent;
use super::{Watcher, trial};
use crate::runtime::{CrashGuard, Event, Shared};
use crate::status::SwapOutcome;
use crate::transform::worker::Worker;
use crossbeam_channel::{Receiver, Sender};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::config::{Code, PluginSpec};
use wasmhouse_core::problem::{Problem, Usage};
use wasmhouse_wasm::Generation;

/// Lets a writer finish, so that most half-written files are never looked at.
const SETTLE: Duration = Duration::from_millis(25);
/// For file systems that send no notice.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq)]
pub enum Signal {
    Written,
    Reload,
    End,
}

/// Ends the thread when it is dropped, and says what the plugins have cost.
pub struct Running(Sender<Signal>, Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.send(Signal::End);
        self.1
            .live
            .current()
            .steps
            .iter()
            .for_each(|step| step.report());
    }
}

struct Swapper {
    worker: Worker,
    recent: Arc<Recent>,
    /// The config's text when it was last taken, and last seen.
    taken: String,
    seen: String,
    /// What the config asks for, which after a refusal is not what runs.
    wanted: Vec<PluginSpec>,
}

pub fn start(
    shared: Arc<Shared>,
    recent: Arc<Recent>,
    (signal, signals): (Sender<Signal>, Receiver<Signal>),
    events: Sender<Event>,
) -> anyhow::Result<Running> {
    let (wanted, text) = (shared.config.chain()?, shared.config.text.clone());
    let mut swapper = Swapper {
        worker: Worker::new(shared.clone(), None)?,
        recent,
        taken: text.clone(),
        seen: text,
        wanted,
    };
    let written = signal.clone();
    let mut watcher = Watcher::new(move || drop(written.send(Signal::Written)));
    let events = CrashGuard(events);
    std::thread::Builder::new()
        .name("swaps".into())
        .spawn(move || {
            let (events, mut is_reload) = (events, false);
            loop {
                if watcher.has_changed(&swapper.files()) | is_reload {
                    swapper.read_config(is_reload);
                    // A plugin that the config has just named is watched from before it is read.
                    watcher.has_changed(&swapper.files());
                    if swapper.swap(is_reload) || is_reload {
                        let _ = events.0.send(Event::Swapped);
                    }
                }
                let first = signals
                    .recv_timeout(LOOK_EVERY)
                    .inspect(|_| std::thread::sleep(SETTLE));
                let all: Vec<_> = first.into_iter().chain(signals.try_iter()).collect();
                if all.contains(&Signal::End) {
                    return;
                }
                is_reload = all.contains(&Signal::Reload);
            }
        })?;
    Ok(Running(signal, shared))
}

impl Swapper {
    fn files(&self) -> Vec<PathBuf> {
        let plugins = self.wanted.iter().filter_map(|spec| match &spec.code {
            Code::File(path) => Some(path),
            Code::BuiltIn(_) => None,
        });
        plugins
            .chain(&self.worker.shared.config.path)
            .cloned()
            .collect()
    }

    fn read_config(&mut self, is_reload: bool) {
        let shared = self.worker.shared.clone();
        let Some(path) = &shared.config.path else {
            return;
        };
        let mut take = || {
            let text = crate::config_file::read_text(path)?;
            if std::mem::replace(&mut self.seen, text.clone()) == text && !is_reload {
                return Ok(());
            }
            let config = crate::config_file::parse(&text, path)?;
            let wanted = config.chain()?;
            let running = shared.live.current();
            let removed = running
                .steps
                .iter()
                .find(|step| !wanted.iter().any(|spec| spec.covers(&step.spec)));
            // A file that is cut short may have lost a plugin's options rather than the plugin.
            let is_cut = self.taken.starts_with(&text) && wanted != self.wanted;
            if !is_reload && (removed.is_some() || is_cut) {
                let what = removed.map_or("settings of a plugin".to_owned(), |step| {
                    format!("the plugin {}", step.name)
                });
                return Err(Usage::new(
                    format!("it removes {what}, as a half-saved file would"),
                    format!(
                        "if that is meant, send SIGHUP: kill -HUP {}",
                        std::process::id()
                    ),
                ));
            }
            if config.differs_beyond_plugins(&shared.config) {
                tracing::warn!(
                    "{} has changed beyond its plugins; those settings count from the next start",
                    path.display()
                );
            }
            (self.taken, self.wanted) = (text, wanted);
            Ok(())
        };
        if let Err(Usage(problem)) = take() {
            let text = format!(
                "refused the changed config, and the plugins keep their settings: {}",
                problem.text
            );
            shared.announce(SwapOutcome::Refused, text, &problem.help);
        }
    }

    fn swap(&mut self, is_reload: bool) -> bool {
        let (started, shared) = (Instant::now(), self.worker.shared.clone());
        let old = shared.live.current();
        self.worker.tables.dry_run = Some(Default::default());
        let mut attempt = || {
            let new = Arc::new(Generation::build(&shared.engine, &self.wanted, Some(&old))?);
            if new.is_same_as(&old) {
                return Ok(false);
            }
            if shared.live.is_rejected(&new) && !is_reload {
                return Err(Problem::new(
                    format!("{new} was rolled back before"),
                    "change it, or send SIGHUP to try it again",
                ));
            }
            let tried = trial::run(&mut self.worker, &self.recent, &old, &new)?;
            shared.live.swap(new.clone());
            let text = format!(
                "swapped to {new} in {} ms, after a trial on {tried} records",
                started.elapsed().as_millis()
            );
            shared.announce(SwapOutcome::Swapped, text, "");
            let is_retired = |step: &&Arc<_>| !new.steps.iter().any(|kept| Arc::ptr_eq(kept, step));
            old.steps
                .iter()
                .filter(is_retired)
                .for_each(|step| step.report());
            Ok(true)
        };
        attempt().unwrap_or_else(|problem: Problem| {
            let text = format!(
                "refused the swap, and generation {:016x} keeps running: {}",
                old.id, problem.text
            );
            shared.announce(SwapOutcome::Refused, text, &problem.help);
            false
        })
    }
}

impl Shared {
    /// Tells the log and the status page how a change of the chain ended.
    pub fn announce(&self, outcome: SwapOutcome, text: String, help: &str) {
        let account = Problem::new(text, help);
        match outcome {
            SwapOutcome::Swapped => tracing::info!("{account}"),
            SwapOutcome::Refused => tracing::warn!("{account}"),
            SwapOutcome::RolledBack | SwapOutcome::Halted => tracing::error!("{account}"),
        }
        self.status.board().chain.swap(outcome, account);
    }
}
