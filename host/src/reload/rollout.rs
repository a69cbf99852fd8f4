//! Which generation is live, and whether it has trapped often enough to be rejected.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use wasmhouse_wasm::Generation;

/// New code "keeps trapping" when it does so this often within `WINDOW`, on records that the old code passes.
pub const MAX_TRAPS: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);

pub struct Live(Mutex<State>);

struct State {
    current: Arc<Generation>,
    /// The last generation before it that was not rejected.
    previous: Option<Arc<Generation>>,
    recent_traps: Vec<Instant>,
    rejected: Option<Rejected>,
}

/// The generation that kept trapping.
struct Rejected {
    generation: Arc<Generation>,
    /// With none to go back to, its traps pause their topic.
    replacement: Option<Arc<Generation>>,
}

/// How to treat a chunk that was read under some generation.
pub enum RolloutState {
    Trusted,
    /// Its traps are compared with what this earlier generation does.
    OnProbation(Arc<Generation>),
    RolledBackTo(Arc<Generation>),
    PausesOnTraps,
}

/// What happens to a generation that keeps trapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    RollBack,
    Pause,
}

impl State {
    fn rejection_of(&self, generation: &Arc<Generation>) -> Option<&Rejected> {
        let rejected = self.rejected.as_ref()?;
        Arc::ptr_eq(&rejected.generation, generation).then_some(rejected)
    }
}

impl Live {
    pub fn new(first: Generation) -> Self {
        Self(Mutex::new(State {
            current: Arc::new(first),
            previous: None,
            recent_traps: Vec::new(),
            rejected: None,
        }))
    }

    pub fn current(&self) -> Arc<Generation> {
        self.0.lock().unwrap().current.clone()
    }

    /// Whether the same code and config were rejected last.
    pub fn is_rejected(&self, generation: &Generation) -> bool {
        let state = self.0.lock().unwrap();
        let rejected = state.rejected.as_ref();
        rejected.is_some_and(|rejected| rejected.generation.is_same_as(generation))
    }

    pub fn swap(&self, new: Arc<Generation>) {
        let mut state = self.0.lock().unwrap();
        let old = std::mem::replace(&mut state.current, new);
        if state.rejection_of(&old).is_none() {
            state.previous = Some(old);
        }
        state.recent_traps.clear();
    }

    pub fn rollout_state(&self, generation: &Arc<Generation>) -> RolloutState {
        let state = self.0.lock().unwrap();
        if let Some(rejected) = state.rejection_of(generation) {
            return match &rejected.replacement {
                Some(replacement) => RolloutState::RolledBackTo(replacement.clone()),
                None => RolloutState::PausesOnTraps,
            };
        }
        match &state.previous {
            Some(previous) if Arc::ptr_eq(&state.current, generation) => {
                RolloutState::OnProbation(previous.clone())
            }
            _ => RolloutState::Trusted,
        }
    }

    /// Counts traps against the current generation. True for the call that gets it rejected.
    pub fn record_traps(
        &self,
        generation: &Arc<Generation>,
        traps: usize,
        fallback: Fallback,
    ) -> bool {
        let mut state = self.0.lock().unwrap();
        if !Arc::ptr_eq(&state.current, generation) || state.rejection_of(generation).is_some() {
            return false;
        }
        state
            .recent_traps
            .retain(|trapped| trapped.elapsed() < WINDOW);
        state
            .recent_traps
            .extend(std::iter::repeat_n(Instant::now(), traps));
        if state.recent_traps.len() < MAX_TRAPS {
            return false;
        }
        let replacement = match fallback {
            Fallback::RollBack => state.previous.take(),
            Fallback::Pause => None,
        };
        if let Some(replacement) = &replacement {
            state.current = replacement.clone();
        }
        state.rejected = Some(Rejected {
            generation: generation.clone(),
            replacement,
        });
        true
    }
}
