//! Runs a chunk under the eye of the rollout: a new generation's traps are compared with what the old one does, and
//! if it keeps trapping it is rolled back.

use super::announce::announce;
use super::rollout::{Fallback, Live, MAX_TRAPS, RolloutState};
use crate::catalog::Ddl;
use crate::status::notices::Notices;
use crate::status::{Status, SwapOutcome};
use crate::transform::{ALL_TRAPS, Attempt, EncodedRows, Worker};
use std::sync::Arc;
use wasmhouse_core::config::OnFailure;
use wasmhouse_core::delivery::Finished;
use wasmhouse_core::record::Chunk;
use wasmhouse_wasm::Generation;

pub struct Processed {
    pub finished: Finished<EncodedRows>,
    /// The records that were left for later, to save memory.
    pub rest: Option<Arc<Chunk>>,
}

/// One for each worker thread.
pub struct Supervisor {
    pub worker: Worker,
    pub live: Arc<Live>,
    pub status: Status,
    pub notices: Arc<Notices>,
}

impl Supervisor {
    /// `generation` was live when the chunk was read. If that has been rolled back, its replacement is used.
    pub fn process(&mut self, chunk: &Arc<Chunk>, mut generation: Arc<Generation>) -> Processed {
        let mut attempt = loop {
            match self.live.rollout_state(&generation) {
                RolloutState::Trusted => break self.attempt(chunk, &generation, ALL_TRAPS),
                RolloutState::PausesOnTraps => break self.halt_at_trap(chunk, &generation),
                RolloutState::RolledBackTo(replacement) => generation = replacement,
                RolloutState::OnProbation(previous) => {
                    if let Some(attempt) = self.attempt_on_probation(chunk, &generation, &previous)
                    {
                        break attempt;
                    }
                }
            }
        };
        self.notices
            .take(&chunk.partition.topic, std::mem::take(&mut attempt.notes));
        Processed {
            rest: attempt.rest.map(|origin| chunk.tail(origin)),
            finished: attempt.into_finished(chunk, &generation),
        }
    }

    fn attempt(
        &mut self,
        chunk: &Arc<Chunk>,
        generation: &Arc<Generation>,
        max_traps: usize,
    ) -> Attempt {
        self.worker
            .attempt(chunk, generation, max_traps, &mut Ddl::Apply)
    }

    /// None if the generation trapped and has been rejected, so that its traps must not become dead letters.
    fn attempt_on_probation(
        &mut self,
        chunk: &Arc<Chunk>,
        generation: &Arc<Generation>,
        previous: &Arc<Generation>,
    ) -> Option<Attempt> {
        let attempt = self.attempt(chunk, generation, MAX_TRAPS);
        if attempt.has_traps() {
            self.count_new_traps(chunk, &attempt, generation, previous);
            if let RolloutState::RolledBackTo(_) | RolloutState::PausesOnTraps =
                self.live.rollout_state(generation)
            {
                return None;
            }
        }
        if attempt.gave_up {
            return Some(self.attempt(chunk, generation, ALL_TRAPS));
        }
        Some(attempt)
    }

    /// Holds against a generation its traps on records that the one before it passes.
    fn count_new_traps(
        &mut self,
        chunk: &Arc<Chunk>,
        attempt: &Attempt,
        generation: &Arc<Generation>,
        previous: &Arc<Generation>,
    ) {
        let before = self
            .worker
            .attempt(chunk, previous, MAX_TRAPS, &mut Ddl::dry_run());
        if before.gave_up {
            return;
        }
        let new: Vec<_> = attempt
            .traps()
            .filter(|trap| before.obstacle(trap.origin).is_none())
            .collect();
        let Some(first) = new.first() else { return };
        let fallback = fallback_for(first.plugin, generation, previous);
        if !self.live.record_traps(generation, new.len(), fallback) {
            return;
        }
        let (outcome, consequence) = match fallback {
            Fallback::RollBack => (
                SwapOutcome::RolledBack,
                format!("rolled back to {previous}"),
            ),
            Fallback::Pause => (
                SwapOutcome::Halted,
                "its traps now pause their topic".to_owned(),
            ),
        };
        let text = format!(
            "{generation} keeps trapping on records that passed before: {}; {consequence}",
            first.problem.text
        );
        if outcome == SwapOutcome::RolledBack {
            let problem = first.problem.reworded(&text, &first.problem.help);
            self.status.board().chain.refused_plugins = Some(problem);
        }
        announce(&self.status, outcome, text, "");
    }

    fn halt_at_trap(&mut self, chunk: &Arc<Chunk>, generation: &Arc<Generation>) -> Attempt {
        let attempt = self.attempt(chunk, generation, 1);
        let Some(trap) = attempt.traps().next() else {
            return attempt;
        };
        // The records before the trap wait too. They are few, and it saves running the chunk a second time.
        let text = format!("{}: {}", chunk.position(trap.origin), trap.problem.text);
        Attempt::halted(trap.problem.reworded(text, &trap.problem.help))
    }
}

fn fallback_for(plugin: &str, generation: &Generation, previous: &Generation) -> Fallback {
    // Going back must not take a plugin away: it may be one that masks.
    let keeps_plugins = generation
        .steps
        .iter()
        .all(|step| previous.steps.iter().any(|old| old.spec.covers(&step.spec)));
    let on_failure = generation.step(plugin).map(|step| step.spec.on_failure);
    if keeps_plugins && on_failure == Some(OnFailure::Rollback) {
        Fallback::RollBack
    } else {
        Fallback::Pause
    }
}
