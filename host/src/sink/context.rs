//! Keeps at a batch's calls until they succeed, and tells the driver when that takes a person.

use super::sink::{Sink, fresh_token};
use crate::clickhouse::{Error, Insert, InsertKind};
use crate::runtime::Event;
use std::sync::Arc;
use std::time::Duration;
use wasmhouse_core::delivery::BatchId;
use wasmhouse_core::encode::native::{Body, RowOrder};
use wasmhouse_core::formats::outbox::StagedInsert;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Partition;

/// Between tries of what waits for a person.
const BLOCKED_WAIT: Duration = Duration::from_secs(3);

/// Work for one batch, which has to succeed in the end.
#[derive(Clone)]
pub struct BatchContext {
    pub sink: Arc<Sink>,
    pub batch: BatchId,
    /// In a round, the partitions that wait while this does.
    pub partitions: Vec<Partition>,
}

impl BatchContext {
    pub fn new(sink: Arc<Sink>, batch: BatchId, partitions: Vec<Partition>) -> Self {
        Self {
            sink,
            batch,
            partitions,
        }
    }

    pub fn send_event(&self, event: Event) {
        let _ = self.sink.events.send(event);
    }

    pub fn block(&self, problem: Problem) {
        self.send_event(Event::Blocked(self.batch, self.partitions.clone(), problem));
    }

    pub async fn pause_and_wait(&self, problem: Problem) {
        self.block(problem);
        tokio::time::sleep(BLOCKED_WAIT).await;
    }

    /// Calls ClickHouse until that succeeds, through outages and repairs.
    pub async fn retry_until_ok<T, F>(
        &self,
        mut call: impl FnMut() -> F,
        explain: impl Fn(Error) -> Problem,
    ) -> T
    where
        F: Future<Output = Result<T, Error>>,
    {
        loop {
            match self.sink.shared.catalog.retry_transient(&mut call).await {
                Ok(answer) => return answer,
                Err(error) => self.pause_and_wait(explain(error)).await,
            }
        }
    }

    /// A letter that is stored twice replaces itself, so each try has a token of its own.
    pub async fn store_dead_letters(&self, letters: &StagedInsert) {
        let sink = &self.sink;
        let body = &Body::new(&letters.rows_of(0..letters.items.len()), &RowOrder::Free);
        let insert = || async {
            let damaged = || {
                Error::of_ours(Problem::new(
                    "the letters in a staged batch are damaged",
                    "",
                ))
            };
            let body = body.as_ref().ok_or_else(damaged)?;
            sink.client
                .insert(Insert {
                    table: &letters.table,
                    body,
                    token: &fresh_token(),
                    kind: InsertKind::Repeatable,
                })
                .await
        };
        let creation = &sink.dead_letters_table();
        self.retry_until_ok(
            || sink.insert_own(creation, insert),
            |error| sink.no_dead_letters(error),
        )
        .await;
    }
}
