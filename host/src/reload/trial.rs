//! Tries a new generation on the latest real records, beside the one that it would replace. It changes no table.

use super::rollout::MAX_TRAPS;
use crate::catalog::Ddl;
use crate::transform::{Attempt, Worker};
use std::sync::Arc;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Chunk;
use wasmhouse_wasm::Generation;

struct Trial<'a> {
    worker: &'a mut Worker,
    ddl: Ddl,
    old: &'a Arc<Generation>,
    new: &'a Arc<Generation>,
    passed: usize,
    /// The records that the old generation passes and the new one does not.
    failed: usize,
    first_failure: Option<Problem>,
}

/// Returns the number of records that it was tried on. It fails on any new trap, or if the new generation fails most
/// of the records that the old one passes.
pub fn run(
    worker: &mut Worker,
    mut chunks: Vec<Arc<Chunk>>,
    old: &Arc<Generation>,
    new: &Arc<Generation>,
) -> Result<usize, Problem> {
    // Records that no changed plugin sees would only dilute the share that fails.
    chunks.retain(|chunk| is_affected(&chunk.partition.topic, old, new));
    let mut trial = Trial {
        worker,
        ddl: Ddl::dry_run(),
        old,
        new,
        passed: 0,
        failed: 0,
        first_failure: None,
    };
    for chunk in &chunks {
        trial.compare(chunk)?;
    }
    let Trial { passed, failed, .. } = trial;
    if let Some(Problem { text, help, .. }) = trial.first_failure
        && failed > passed
    {
        let all = failed + passed;
        let text = format!(
            "in the trial it fails {failed} of {all} records that pass now, such as {text}"
        );
        return Err(Problem::new(text, help));
    }
    Ok(chunks.iter().map(|chunk| chunk.entries().len()).sum())
}

/// Whether a plugin that was added, removed or changed applies to the topic. A new order affects every topic.
fn is_affected(topic: &str, old: &Generation, new: &Generation) -> bool {
    let mut changed = Vec::new();
    for (one, other) in [(new, old), (old, new)] {
        for step in &one.steps {
            if !other.steps.iter().any(|same| Arc::ptr_eq(same, step)) {
                changed.push(step);
            }
        }
    }
    changed.is_empty() || changed.iter().any(|step| step.spec.applies_to(topic))
}

impl Trial<'_> {
    fn attempt(
        &mut self,
        chunk: &Arc<Chunk>,
        generation: &Arc<Generation>,
        max_traps: usize,
    ) -> Attempt {
        self.worker
            .attempt(chunk, generation, max_traps, &mut self.ddl)
    }

    /// Fails if the new generation traps on a record that the old one does not trap on.
    fn compare(&mut self, chunk: &Arc<Chunk>) -> Result<(), Problem> {
        let mut after = self.attempt(chunk, self.new, 1);
        if after.flow.failures.is_empty() && after.halt.is_none() {
            self.passed += chunk.entries().len();
            return Ok(());
        }
        let before = self.attempt(chunk, self.old, MAX_TRAPS);
        if before.gave_up {
            // The old code traps throughout, so there is nothing to compare with.
            return Ok(());
        }
        if after.gave_up && before.has_traps() {
            // The first trap may be one that both have. One more than the old code's shows a new one.
            after = self.attempt(chunk, self.new, before.traps().count() + 1);
        }
        for trap in after.traps() {
            if !before.traps().any(|old| old.origin == trap.origin) {
                let text = format!(
                    "in the trial, on {}: {}",
                    chunk.position(trap.origin),
                    trap.problem.text
                );
                return Err(Problem::new(text, &trap.problem.help));
            }
        }
        for origin in 0..chunk.entries().len() as u32 {
            if before.obstacle(origin).is_some() {
                continue;
            }
            let Some(problem) = after.obstacle(origin) else {
                self.passed += 1;
                continue;
            };
            self.failed += 1;
            if self.first_failure.is_none() {
                let text = format!("{}: {}", chunk.position(origin), problem.text);
                self.first_failure = Some(Problem::new(text, &problem.help));
            }
        }
        Ok(())
    }
}
