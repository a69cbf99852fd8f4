//! A worker thread for each core. Any of them takes any chunk; the ledger restores the order.

use super::{CrashGuard, Event, Shared};
use crate::reload::rollout::{MAX_TRAPS, RolloutState};
use crate::status::SwapOutcome;
use crate::transform::attempt::Attempt;
use crate::transform::encoded_rows::EncodedRows;
use crate::transform::worker::Worker;
use crossbeam_channel::Sender;
use std::num::NonZeroUsize;
use std::sync::Arc;
use wasmhouse_core::config::OnFailure;
use wasmhouse_core::delivery::{ChunkId, Finished};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Chunk;
use wasmhouse_wasm::Generation;

pub struct Pool {
    jobs: Sender<(ChunkId, Arc<Chunk>, Arc<Generation>)>,
    pub workers: usize,
}

impl Pool {
    pub fn start(shared: &Arc<Shared>, events: &Sender<Event>) -> std::io::Result<Self> {
        let workers = shared
            .config
            .workers
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get);
        let (jobs, queue) =
            crossbeam_channel::unbounded::<(ChunkId, Arc<Chunk>, Arc<Generation>)>();
        for _ in 0..workers {
            let (mut worker, queue, events) = (
                Worker::new(shared.clone(), None)?,
                queue.clone(),
                CrashGuard(events.clone()),
            );
            std::thread::Builder::new()
                .name("worker".into())
                .spawn(move || {
                    let events = events;
                    for (id, chunk, generation) in queue {
                        let _ = events.0.send(Event::Finished(
                            id,
                            process(&mut worker, &chunk, generation),
                        ));
                    }
                })?;
        }
        Ok(Self { jobs, workers })
    }

    /// The generation is chosen here, in the order of reading, so that a partition never goes back to an older one.
    pub fn send(&self, id: ChunkId, chunk: Arc<Chunk>, generation: Arc<Generation>) {
        let _ = self.jobs.send((id, chunk, generation));
    }
}

fn process(
    worker: &mut Worker,
    chunk: &Arc<Chunk>,
    mut generation: Arc<Generation>,
) -> Finished<EncodedRows> {
    let mut attempt = loop {
        match worker.shared.live.rollout_state(&generation) {
            RolloutState::Trusted => break worker.attempt(chunk, &generation, usize::MAX),
            RolloutState::RolledBackTo(previous) => generation = previous,
            RolloutState::PausesOnTraps => break halt_at_trap(worker, chunk, &generation),
            RolloutState::OnProbation(previous) => {
                let attempt = worker.attempt(chunk, &generation, MAX_TRAPS);
                judge(worker, chunk, &attempt, &generation, &previous);
                let rollout_state = worker.shared.live.rollout_state(&generation);
                if matches!(
                    rollout_state,
                    RolloutState::Trusted | RolloutState::OnProbation(_)
                ) || attempt.traps().next().is_none()
                {
                    break if attempt.gave_up {
                        worker.attempt(chunk, &generation, usize::MAX)
                    } else {
                        attempt
                    };
                }
            }
        }
    };
    worker
        .shared
        .notices
        .take(std::mem::take(&mut attempt.notes));
    attempt.into_finished(chunk, &generation)
}

/// Holds against a generation its traps on records that the one before it passes.
fn judge(
    worker: &mut Worker,
    chunk: &Arc<Chunk>,
    attempt: &Attempt,
    generation: &Arc<Generation>,
    previous: &Arc<Generation>,
) {
    if attempt.traps().next().is_none() {
        return;
    }
    worker.tables.dry_run = Some(Default::default());
    let before = worker.attempt(chunk, previous, MAX_TRAPS);
    worker.tables.dry_run = None;
    let new: Vec<_> = attempt
        .traps()
        .filter(|(origin, ..)| !before.gave_up && before.obstacle(*origin).is_none())
        .collect();
    let Some((_, plugin, problem)) = new.first() else {
        return;
    };
    // Going back must not take a plugin away: it may be a mask.
    let keeps_plugins = generation
        .steps
        .iter()
        .all(|step| previous.steps.iter().any(|old| old.spec.covers(&step.spec)));
    let roll_back = keeps_plugins
        && generation
            .step(plugin)
            .is_some_and(|step| step.spec.on_failure == OnFailure::Rollback);
    if worker
        .shared
        .live
        .record_traps(generation, new.len(), roll_back)
    {
        let verdict = if roll_back {
            format!("rolled back to {previous}")
        } else {
            "its traps now pause their topic".to_owned()
        };
        let text = format!(
            "{generation} keeps trapping on records that passed before: {}; {verdict}",
            problem.text
        );
        worker.shared.announce(
            if roll_back {
                SwapOutcome::RolledBack
            } else {
                SwapOutcome::Halted
            },
            text,
            "",
        );
    }
}

fn halt_at_trap(worker: &mut Worker, chunk: &Arc<Chunk>, generation: &Arc<Generation>) -> Attempt {
    let attempt = worker.attempt(chunk, generation, 1);
    let Some((origin, _, problem)) = attempt.traps().next() else {
        return attempt;
    };
    // The records before the trap wait too. They are few, and it saves running the chunk a second time.
    let problem = Problem::new(
        format!("{}: {}", chunk.position(origin), problem.text),
        &problem.help,
    );
    Attempt {
        halt: Some((0, problem)),
        ..Attempt::default()
    }
}
