//! Commits offsets on a thread of its own, since a commit that waits for its answer has no time limit. The same
//! thread watches for topics that are created again, whose offsets no longer mean what they did.

use super::client::Consumer;
use super::topic_ids::TopicIds;
use super::{offsets, topic_ids};
use crate::source::Wake;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Commit, Partition};

const RETRY_AFTER: Duration = Duration::from_millis(250);
const WATCH_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    /// What Kafka has not acknowledged yet.
    pending: BTreeMap<Partition, Commit>,
    is_sending: bool,
    failure: Option<String>,
    /// Of the topics that are read, as they were when reading began.
    ids: TopicIds,
    recreated: BTreeSet<Arc<str>>,
    closed: bool,
}

impl State {
    fn sendable(&self) -> BTreeMap<Partition, Commit> {
        // A batch is committed whole or not at all.
        let is_held = !self.recreated.is_empty()
            && self.pending.values().any(|commit| commit.batch.is_some());
        let sendable = self
            .pending
            .iter()
            .filter(|(partition, _)| !is_held && !self.recreated.contains(&partition.topic));
        sendable
            .map(|(partition, commit)| (partition.clone(), *commit))
            .collect()
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// False if Kafka does not answer.
    fn watch(&self, consumer: &Consumer) -> bool {
        let before = self.state().ids.clone();
        let Some(now) = topic_ids::fetch(consumer, before.keys()) else {
            return false;
        };
        let mut state = self.state();
        for (topic, id) in now {
            if before.get(&topic) != Some(&id) && state.ids.get(&topic) == before.get(&topic) {
                state.recreated.insert(topic);
            }
        }
        true
    }

    fn send(&self, consumer: &Consumer) -> Option<String> {
        let mut state = self.state();
        let (sent, ids) = (state.sendable(), state.ids.clone());
        if sent.is_empty() {
            return None;
        }
        state.is_sending = true;
        drop(state);
        let failure = offsets::commit(consumer, &sent, &ids)
            .err()
            .map(|error| error.to_string());
        let mut state = self.state();
        state.is_sending = false;
        state
            .pending
            .retain(|partition, commit| failure.is_some() || sent.get(partition) != Some(commit));
        failure
    }

    fn run(&self, consumer: &Consumer, wake: &Wake) {
        let mut watched = Instant::now();
        loop {
            let is_idle = |state: &mut State| state.sendable().is_empty() && !state.closed;
            let (state, _) = self
                .changed
                .wait_timeout_while(self.state(), WATCH_EVERY, is_idle)
                .unwrap();
            if state.closed {
                return;
            }
            // Rows read at the old offsets of a new topic would be read again from its start.
            let must_watch = state.pending.values().any(|commit| commit.batch.is_some());
            drop(state);
            let mut is_known = true;
            if must_watch || watched.elapsed() >= WATCH_EVERY {
                (is_known, watched) = (self.watch(consumer), Instant::now());
            }
            let failure = if is_known || !must_watch {
                self.send(consumer)
            } else {
                Some("no broker answers".into())
            };
            if let (Some(failure), None) = (
                &failure,
                std::mem::replace(&mut self.state().failure, failure.clone()),
            ) {
                tracing::warn!("Kafka: {failure}; trying again");
            }
            self.changed.notify_all();
            wake();
            if failure.is_some() {
                std::thread::sleep(RETRY_AFTER);
            }
        }
    }
}

pub struct Commits(Arc<Shared>);

impl Commits {
    pub fn start(consumer: Arc<Consumer>, wake: Wake) -> std::io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let own = shared.clone();
        std::thread::Builder::new()
            .name("commits".into())
            .spawn(move || own.run(&consumer, &wake))?;
        Ok(Self(shared))
    }

    pub fn add(&self, commits: Vec<(Partition, Commit)>) {
        self.0.state().pending.extend(commits);
        self.0.changed.notify_all();
    }

    pub fn is_committed(&self, partitions: &[Partition]) -> bool {
        let state = self.0.state();
        !partitions
            .iter()
            .any(|partition| state.pending.contains_key(partition))
    }

    /// Kafka would take a commit from a member that has joined again, even for a partition that another now owns.
    /// So none is sent again after this, and it is false while one is on its way.
    pub fn forget(&self, partitions: &[Partition]) -> bool {
        let mut state = self.0.state();
        if !state.is_sending {
            state
                .pending
                .retain(|partition, _| !partitions.contains(partition));
        }
        !state.is_sending
    }

    /// Watches these topics from now on, and no longer any for which `is_read` is false.
    pub fn watch(&self, ids: TopicIds, is_read: impl Fn(&str) -> bool) {
        let mut state = self.0.state();
        state.ids.retain(|topic, _| is_read(topic));
        state.recreated.retain(|topic| is_read(topic));
        ids.into_iter()
            .for_each(|(topic, id)| _ = state.ids.entry(topic).or_insert(id));
        self.0.changed.notify_all();
    }

    pub fn recreated(&self) -> BTreeSet<Arc<str>> {
        self.0.state().recreated.clone()
    }

    pub fn wait(&self, deadline: Instant) -> Result<(), Problem> {
        let time = deadline.saturating_duration_since(Instant::now());
        let (state, _) = self
            .0
            .changed
            .wait_timeout_while(self.0.state(), time, |it| !it.sendable().is_empty())
            .unwrap();
        if state.pending.is_empty() {
            return Ok(());
        }
        let otherwise = if state.recreated.is_empty() {
            "Kafka did not answer"
        } else {
            "their topic was created again"
        };
        Err(Problem::new(
            format!(
                "the last offsets were not committed: {}",
                state.failure.as_deref().unwrap_or(otherwise)
            ),
            "nothing is lost: their records will be read again",
        ))
    }
}

impl Drop for Commits {
    fn drop(&mut self) {
        self.0.state().closed = true;
        self.0.changed.notify_all();
    }
}
