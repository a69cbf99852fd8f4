//! Commits offsets on a thread of its own, since a commit that waits for its answer has no time limit. The same
//! thread watches for topics that are deleted and created again, for which the old offsets must not be committed.

use super::consumer::Consumer;
use super::topic_ids::TopicIds;
use super::{offsets, topic_ids};
use crate::source::traits::Wake;
use rdkafka::error::KafkaResult;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Commit, Partition};
use wasmhouse_core::schema::identity::filled::FilledTables;

const RETRY_AFTER: Duration = Duration::from_millis(250);
const WATCH_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    /// What Kafka has not acknowledged yet.
    pending: BTreeMap<Partition, Commit>,
    /// Whether a commit is in flight.
    is_sending: bool,
    /// Why the last round failed, if it did.
    failure: Option<String>,
    /// The ids of the topics that are read, as they were when reading began.
    ids: TopicIds,
    /// Those of them that have another id now.
    recreated: BTreeSet<Arc<str>>,
    is_closed: bool,
}

impl State {
    /// Whether a pending commit names a staged batch, as under exactly-once.
    fn has_batch(&self) -> bool {
        self.pending.values().any(|commit| commit.batch.is_some())
    }

    /// The pending commits that may be sent.
    fn sendable(&self) -> BTreeMap<Partition, Commit> {
        // A batch is committed for all its partitions or for none.
        if !self.recreated.is_empty() && self.has_batch() {
            return BTreeMap::new();
        }
        self.pending
            .iter()
            .filter(|(partition, _)| !self.recreated.contains(&partition.topic))
            .map(|(partition, commit)| (partition.clone(), *commit))
            .collect()
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    filled: Arc<FilledTables>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The thread's loop. It returns once [`Commits`] is dropped.
    fn run(&self, consumer: &Consumer, wake: &Wake) {
        let mut watched_at = Instant::now();
        loop {
            let is_idle = |state: &mut State| state.sendable().is_empty() && !state.is_closed;
            let (state, _) = self
                .changed
                .wait_timeout_while(self.state(), WATCH_EVERY, is_idle)
                .unwrap();
            if state.is_closed {
                return;
            }
            let has_batch = state.has_batch();
            drop(state);

            // A batch is committed only right after a check of the ids. If its topic was created again, it may hold
            // records of the new topic, which would be stored a second time when that is read from its start.
            let mut may_send = true;
            if has_batch || watched_at.elapsed() >= WATCH_EVERY {
                let has_answered = self.find_recreated(consumer);
                watched_at = Instant::now();
                may_send = has_answered || !has_batch;
            }
            let failure = if may_send {
                self.send(consumer).err().map(|error| error.to_string())
            } else {
                Some("no broker answers".into())
            };
            let has_failed = failure.is_some();
            self.set_failure(failure);
            self.changed.notify_all();
            wake();
            if has_failed {
                std::thread::sleep(RETRY_AFTER);
            }
        }
    }

    /// Marks the topics whose id has changed. False if Kafka does not answer.
    fn find_recreated(&self, consumer: &Consumer) -> bool {
        let before = self.state().ids.clone();
        let Some(now) = topic_ids::fetch(consumer, before.keys()) else {
            return false;
        };
        let mut state = self.state();
        for (topic, id) in now {
            // The topic may have been restarted under its new id while Kafka was asked.
            let is_still_watched = state.ids.get(&topic) == before.get(&topic);
            if is_still_watched && before.get(&topic) != Some(&id) {
                state.recreated.insert(topic);
            }
        }
        true
    }

    /// Commits what may be sent, and blocks until Kafka answers.
    fn send(&self, consumer: &Consumer) -> KafkaResult<()> {
        let mut state = self.state();
        let sent = state.sendable();
        if sent.is_empty() {
            return Ok(());
        }
        let ids = state.ids.clone();
        state.is_sending = true;
        drop(state);

        let answer = offsets::commit(consumer, &sent, &ids, &self.filled);
        let mut state = self.state();
        state.is_sending = false;
        answer?;
        // A commit that was added meanwhile stays pending.
        state
            .pending
            .retain(|partition, commit| sent.get(partition) != Some(commit));
        Ok(())
    }

    /// Only the first failure in a row is logged.
    fn set_failure(&self, failure: Option<String>) {
        let previous = std::mem::replace(&mut self.state().failure, failure.clone());
        if previous.is_none()
            && let Some(failure) = failure
        {
            tracing::warn!("Kafka: {failure}; trying again");
        }
    }
}

/// The handle to the thread, which stops when this is dropped.
pub struct Commits(Arc<Shared>);

impl Commits {
    /// The thread calls `wake` after each round.
    pub fn start(consumer: Arc<Consumer>, wake: Wake) -> std::io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let for_thread = shared.clone();
        std::thread::Builder::new()
            .name("commits".into())
            .spawn(move || for_thread.run(&consumer, &wake))?;
        Ok(Self(shared))
    }

    /// What each commit says of its partition's tables.
    pub fn filled_tables(&self) -> &Arc<FilledTables> {
        &self.0.filled
    }

    /// Queues commits, each in place of any pending one for its partition. They are retried until Kafka takes them.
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

    /// Drops the pending commits of partitions that are given up. False, with nothing dropped, while one is in flight.
    ///
    /// Once we have joined the group again, Kafka would accept our commit even for a partition that another member owns.
    pub fn forget(&self, partitions: &[Partition]) -> bool {
        let mut state = self.0.state();
        if state.is_sending {
            return false;
        }
        state
            .pending
            .retain(|partition, _| !partitions.contains(partition));
        true
    }

    /// Forgets the topics for which `is_read` is false, and then watches those in `ids` that are not watched yet.
    pub fn watch(&self, ids: TopicIds, is_read: impl Fn(&str) -> bool) {
        let mut state = self.0.state();
        state.ids.retain(|topic, _| is_read(topic));
        state.recreated.retain(|topic| is_read(topic));
        for (topic, id) in ids {
            state.ids.entry(topic).or_insert(id);
        }
        self.0.changed.notify_all();
    }

    pub fn recreated(&self) -> BTreeSet<Arc<str>> {
        self.0.state().recreated.clone()
    }

    /// Blocks until all that can be committed is, or until the deadline. Fails if any commit is left.
    pub fn wait(&self, deadline: Instant) -> Result<(), Problem> {
        let time = deadline.saturating_duration_since(Instant::now());
        let (state, _) = self
            .0
            .changed
            .wait_timeout_while(self.0.state(), time, |state| !state.sendable().is_empty())
            .unwrap();
        if state.pending.is_empty() {
            return Ok(());
        }
        let reason = match &state.failure {
            Some(failure) => failure,
            None if state.recreated.is_empty() => "Kafka did not answer",
            None => "their topic was created again",
        };
        Err(Problem::new(
            format!("the last offsets were not committed: {reason}"),
            "nothing is lost: their records will be read again",
        ))
    }
}

impl Drop for Commits {
    fn drop(&mut self) {
        self.0.state().is_closed = true;
        self.0.changed.notify_all();
    }
}
