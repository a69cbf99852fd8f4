//! Keeps a call to ClickHouse on the board for as long as it fails and is tried again.

use super::board::Status;
use std::time::Instant;
use wasmhouse_core::problem::Problem;

/// One call, over all its tries. Dropping it takes the call off the board, also when the call's task is cancelled.
pub struct Retry<'a> {
    status: &'a Status,
    /// None until the first failure, so that a call that succeeds never locks the board.
    id: Option<u64>,
}

impl<'a> Retry<'a> {
    pub fn new(status: &'a Status) -> Self {
        Self { status, id: None }
    }

    pub fn failed(&mut self, problem: &Problem) {
        let mut board = self.status.board();
        let calls = &mut board.failing_calls;
        match self.id {
            Some(id) => calls.update(id, problem),
            None => self.id = Some(calls.add(problem, Instant::now())),
        }
    }
}

impl Drop for Retry<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.status.board().failing_calls.remove(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_stays_on_the_board_with_its_latest_error_whatever_other_calls_do() {
        let status = Status::default();
        let errors = || -> Vec<String> {
            let board = status.board();
            let calls = board.failing_calls.oldest_first();
            calls.map(|call| call.problem.text.clone()).collect()
        };
        let mut first = Retry::new(&status);
        let mut second = Retry::new(&status);
        first.failed(&Problem::new("timeout", ""));
        second.failed(&Problem::new("read-only", ""));
        first.failed(&Problem::new("too many parts", ""));
        assert_eq!(errors(), ["too many parts", "read-only"]);

        drop(second);
        drop(Retry::new(&status));
        assert_eq!(errors(), ["too many parts"]);
        drop(first);
        assert!(errors().is_empty());
    }
}
