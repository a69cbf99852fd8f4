//! Which generation is live, and whether it has earned a rollback.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use wasmhouse_wasm::Generation;

/// New code "keeps trapping" when it does so this often within `WINDOW`, on records that the old code passes.
pub const MAX_TRAPS: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);

pub struct Live(Mutex<State>);

struct State {
    current: Arc<Generation>,
    previous: Option<Arc<Generation>>,
    recent_traps: Vec<Instant>,
    rejected: Option<Rejected>,
}

/// The generation that kept trapping.
struct Rejected {
    generation: Arc<Generation>,
    /// With none to go back to, its traps pause their topic.
    instead: Option<Arc<Generation>>,
}

impl State {
    fn verdict(&self, generation: &Arc<Generation>) -> Option<&Rejected> {
        self.rejected
            .as_ref()
            .filter(|it| Arc::ptr_eq(&it.generation, generation))
    }
}

/// How to treat a chunk that was read under some generation.
pub enum RolloutState {
    Trusted,
    /// Its traps are compared with what this earlier generation does.
    OnProbation(Arc<Generation>),
    RolledBackTo(Arc<Generation>),
    PausesOnTraps,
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

    pub fn is_rejected(&self, generation: &Generation) -> bool {
        self.0
            .lock()
            .unwrap()
            .rejected
            .as_ref()
            .is_some_and(|it| it.generation.is_same_as(generation))
    }

    pub fn swap(&self, new: Arc<Generation>) {
        let mut state = self.0.lock().unwrap();
        let old = std::mem::replace(&mut state.current, new);
        if state.verdict(&old).is_none() {
            state.previous = Some(old);
        }
        state.recent_traps.clear();
    }

    pub fn rollout_state(&self, generation: &Arc<Generation>) -> RolloutState {
        let state = self.0.lock().unwrap();
        match (state.verdict(generation), &state.previous) {
            (Some(verdict), _) => verdict
                .instead
                .clone()
                .map_or(RolloutState::PausesOnTraps, RolloutState::RolledBackTo),
            (None, Some(previous)) if Arc::ptr_eq(&state.current, generation) => {
                RolloutState::OnProbation(previous.clone())
            }
            (None, _) => RolloutState::Trusted,
        }
    }

    /// Counts traps against the current generation. True when they condemn it.
    pub fn record_traps(
        &self,
        generation: &Arc<Generation>,
        traps: usize,
        roll_back: bool,
    ) -> bool {
        let mut state = self.0.lock().unwrap();
        if !Arc::ptr_eq(&state.current, generation) || state.verdict(generation).is_some() {
            return false;
        }
        state.recent_traps.retain(|at| at.elapsed() < WINDOW);
        state
            .recent_traps
            .extend(std::iter::repeat_n(Instant::now(), traps));
        if state.recent_traps.len() < MAX_TRAPS {
            return false;
        }
        let instead = state.previous.take_if(|_| roll_back);
        state.current = instead.clone().unwrap_or_else(|| generation.clone());
        state.rejected = Some(Rejected {
            generation: generation.clone(),
            instead,
        });
        true
    }
}
