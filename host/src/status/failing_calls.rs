//! The calls to ClickHouse that have failed and are being tried again.

use std::collections::BTreeMap;
use std::time::Instant;
use wasmhouse_core::problem::Problem;

#[derive(Debug)]
pub struct FailingCall {
    /// Its latest error. That of an insert names its table.
    pub problem: Problem,
    /// When it first failed.
    pub since: Instant,
}

#[derive(Debug, Default)]
pub struct FailingCalls {
    calls: BTreeMap<u64, FailingCall>,
    last_id: u64,
}

impl FailingCalls {
    /// Returns the call's ID.
    pub fn add(&mut self, problem: &Problem, now: Instant) -> u64 {
        self.last_id += 1;
        let call = FailingCall {
            problem: problem.clone(),
            since: now,
        };
        self.calls.insert(self.last_id, call);
        self.last_id
    }

    pub fn update(&mut self, id: u64, problem: &Problem) {
        if let Some(call) = self.calls.get_mut(&id) {
            call.problem = problem.clone();
        }
    }

    pub fn remove(&mut self, id: u64) {
        self.calls.remove(&id);
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn oldest_first(&self) -> impl Iterator<Item = &FailingCall> {
        self.calls.values()
    }
}
