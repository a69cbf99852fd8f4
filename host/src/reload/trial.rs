//! Tries a new generation on the latest real records, beside the one that it would replace.

use crate::transform::worker::Worker;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Chunk;
use wasmhouse_wasm::Generation;

const RECORDS_A_TOPIC: usize = 100;
const MAX_BYTES: usize = 16 << 20;

/// The latest chunks of each topic.
#[derive(Default)]
pub struct Recent(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    topics: HashMap<Arc<str>, VecDeque<Arc<Chunk>>>,
    bytes: usize,
}

impl Recent {
    pub fn keep(&self, chunk: &Arc<Chunk>) {
        let Kept { topics, bytes } = &mut *self.0.lock().unwrap();
        let chunks = topics.entry(chunk.partition.topic.clone()).or_default();
        chunks.push_back(chunk.clone());
        *bytes += chunk.memory();
        while chunks
            .iter()
            .skip(1)
            .map(|chunk| chunk.entries().len())
            .sum::<usize>()
            >= RECORDS_A_TOPIC
        {
            *bytes -= chunks.pop_front().map_or(0, |old| old.memory());
        }
        while *bytes > MAX_BYTES
            && let Some(oldest) = topics
                .values_mut()
                .filter(|it| !it.is_empty())
                .min_by_key(|it| it[0].opened)
        {
            *bytes -= oldest.pop_front().map_or(0, |old| old.memory());
        }
    }

    fn chunks(&self) -> Vec<Arc<Chunk>> {
        self.0
            .lock()
            .unwrap()
            .topics
            .values()
            .flatten()
            .cloned()
            .collect()
    }
}

/// Gives the number of records that it was tried on.
pub fn run(
    worker: &mut Worker,
    recent: &Recent,
    old: &Arc<Generation>,
    new: &Arc<Generation>,
) -> Result<usize, Problem> {
    // Records that no changed plugin sees would only dilute the share that fails.
    let is_in =
        |generation: &Generation, step| generation.steps.iter().any(|it| Arc::ptr_eq(it, step));
    let changed: Vec<_> = new
        .steps
        .iter()
        .chain(&old.steps)
        .filter(|step| !is_in(old, step) || !is_in(new, step))
        .collect();
    let mut chunks = recent.chunks();
    chunks.retain(|chunk| {
        changed.is_empty()
            || changed
                .iter()
                .any(|step| step.spec.applies_to(&chunk.partition.topic))
    });
    let (mut tried, mut passed, mut failed, mut example) = (0, 0, 0, None);
    for chunk in chunks {
        let mut after = worker.attempt(&chunk, new, 1);
        tried += chunk.entries().len();
        if after.flow.failures.is_empty() && after.halt.is_none() {
            passed += chunk.entries().len();
            continue;
        }
        let before = worker.attempt(&chunk, old, super::rollout::MAX_TRAPS);
        if before.gave_up {
            // The old code is no yardstick where it traps throughout.
            continue;
        }
        if after.gave_up && before.traps().next().is_some() {
            after = worker.attempt(&chunk, new, before.traps().count() + 1);
        }
        let at = |origin: u32, problem: &Problem| {
            Problem::new(
                format!("{}: {}", chunk.position(origin), problem.text),
                &problem.help,
            )
        };
        if let Some((origin, _, problem)) = after
            .traps()
            .find(|(origin, ..)| !before.traps().any(|(old, ..)| old == *origin))
        {
            let problem = at(origin, problem);
            return Err(Problem::new(
                format!("in the trial, on {}", problem.text),
                problem.help,
            ));
        }
        for origin in
            (0..chunk.entries().len() as u32).filter(|origin| before.obstacle(*origin).is_none())
        {
            match after.obstacle(origin) {
                Some(problem) => {
                    failed += 1;
                    example.get_or_insert_with(|| at(origin, problem));
                }
                None => passed += 1,
            }
        }
    }
    match example.filter(|_| failed > passed) {
        Some(Problem { text, help }) => Err(Problem::new(
            format!(
                "in the trial it fails {failed} of {} records that pass now, such as {text}",
                failed + passed
            ),
            help,
        )),
        None => Ok(tried),
    }
}
