//! Stops or reloads a run from another thread, or on a signal.

use super::event::{Event, Events};
use crate::reload::{Live, Signal};
use crossbeam_channel::Sender;
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Clone)]
pub struct Control {
    pub(super) events: Events,
    pub(super) reloads: Sender<Signal>,
    pub(super) live: Arc<Live>,
}

impl Control {
    /// Stores and commits what has been read, and ends the run. A second call ends it at once.
    pub fn stop(&self) {
        self.events.send(Event::Stop);
    }

    /// Takes the config's plugins as they are, even if that removes one, and retries what is paused.
    fn reload(&self) {
        let _ = self.reloads.send(Signal::Sighup);
    }

    /// Stops on SIGINT and SIGTERM, and reloads on SIGHUP.
    pub fn obey_signals(self, runtime: &Handle) -> std::io::Result<()> {
        self.on_signal(SignalKind::interrupt(), Self::stop, runtime)?;
        self.on_signal(SignalKind::terminate(), Self::stop, runtime)?;
        self.on_signal(SignalKind::hangup(), Self::reload, runtime)
    }

    fn on_signal(
        &self,
        kind: SignalKind,
        action: fn(&Self),
        runtime: &Handle,
    ) -> std::io::Result<()> {
        let _inside = runtime.enter();
        let mut signals = signal(kind)?;
        let control = self.clone();
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                action(&control);
            }
        });
        Ok(())
    }

    /// The id of the live generation.
    pub fn generation(&self) -> u64 {
        self.live.current().id
    }
}
