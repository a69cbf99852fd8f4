//! Writes batches to the outbox, reads them back, and removes those that no commit names.

use crate::clickhouse::{Error, Insert, InsertKind};
use crate::sink::context::BatchContext;
use crate::sink::sink::{Sink, fresh_token};
use crate::source::SourceHistory;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use wasmhouse_core::encode::native::Body;
use wasmhouse_core::formats::outbox;
use wasmhouse_core::formats::outbox::{Outbox, Staged};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::BatchName;

pub struct OutboxTable {
    pub sink: Arc<Sink>,
    pub history: Arc<dyn SourceHistory>,
    pub outbox: Outbox,
    /// The batches that this process has staged and still works on.
    pub own: Mutex<BTreeSet<BatchName>>,
    /// Those that it has applied. Every partition that names one of these is ours.
    pub applied: Mutex<BTreeSet<BatchName>>,
    /// When this process last began a round, or else started.
    pub last_used: Mutex<Instant>,
}

/// What a read of a batch found.
struct Found {
    /// None if it is damaged. It has no partitions if it is not there.
    staged: Option<Staged>,
    /// Whether the replica that answered is known to have all that was written of it.
    is_certain: bool,
}

impl OutboxTable {
    pub fn new(sink: Arc<Sink>, history: Arc<dyn SourceHistory>) -> Self {
        let outbox = Outbox {
            table: outbox::name(sink.shared.config.database()),
            owner: history.owner().to_owned(),
        };
        let last_used = Mutex::new(Instant::now());
        Self {
            sink,
            history,
            outbox,
            own: Mutex::default(),
            applied: Mutex::default(),
            last_used,
        }
    }

    /// Entries that are written twice are read once, so each try has a token of its own.
    async fn write(&self, context: &BatchContext, body: &Body) {
        let table = &self.outbox.table;
        let insert = || async {
            self.sink
                .client
                .insert(Insert {
                    table,
                    body,
                    token: &fresh_token(),
                    kind: InsertKind::Compressed,
                })
                .await
        };
        let creation = &self.sink.outbox_table();
        context
            .retry_until_ok(
                || self.sink.insert_own(creation, insert),
                |error| self.sink.no_outbox(error),
            )
            .await;
    }

    pub async fn stage(&self, context: &BatchContext, name: BatchName, staged: &Staged) {
        self.write(context, &self.outbox.stage(name, staged)).await;
    }

    pub async fn note(&self, context: &BatchContext, name: BatchName, note: &str) {
        self.write(context, &self.outbox.note(name, note)).await;
    }

    /// From a replica that has all of the batch's entries, its notes too.
    async fn read(&self, name: BatchName, with_inserts: bool) -> Result<Found, Error> {
        let client = &self.sink.client;
        let Some(barrier) = client
            .barrier(&self.outbox.table, Some(&name.to_string()))
            .await?
        else {
            return Ok(Found {
                staged: Some(Staged::default()),
                is_certain: false,
            });
        };
        let query = self
            .outbox
            .query(name, with_inserts, &barrier.source.is_caught_up);
        let answer = client.fetch_after(&barrier, &query, "RowBinary").await?;
        Ok(Found {
            staged: Outbox::read(&answer),
            is_certain: barrier.is_certain,
        })
    }

    /// A batch that a commit names. Without it the rows before that commit would be lost, so this waits for it.
    pub async fn fetch(&self, context: &BatchContext, name: BatchName) -> Staged {
        let table = &self.outbox.table;
        let text =
            |why: &str| format!("the group's offsets count on the batch {name} in {table}, {why}");
        let absent = |why: &str| {
            Problem::new(
                text(why),
                "give every instance the same ClickHouse and database, or a replicated outbox. If it is gone for good, \
                 stop the group and reset its offsets to before the rows that are missing",
            )
        };
        let unreadable = |error: Error| {
            let why = format!("which cannot be read: {}", error.problem.text);
            if error.is_lag() {
                Problem::new(text(&why), error.problem.help)
            } else {
                absent(&why)
            }
        };
        loop {
            let found = context
                .retry_until_ok(|| self.read(name, true), unreadable)
                .await;
            let why = match found.staged {
                Some(staged) if !staged.partitions.is_empty() => return staged,
                Some(_) => "which is not there",
                None => "which is damaged",
            };
            if !found.is_certain {
                self.sink.client.try_another_url(absent(why));
            }
            context.pause_and_wait(absent(why)).await;
        }
    }

    pub async fn clean(self: Arc<Self>, name: BatchName) {
        let is_ours = self.applied.lock().unwrap().remove(&name);
        let removed = if is_ours {
            self.drop_batch(name).await
        } else {
            self.drop_unless_named(name).await
        };
        if let Err(error) = removed {
            let warning =
                format!("a finished batch stays in the outbox until it is swept: {error}");
            self.sink.shared.notices.warn_once(warning);
        }
    }

    pub async fn drop_unless_named(&self, name: BatchName) -> Result<()> {
        let found = self.read(name, false).await?;
        let partitions = found.staged.context("it is damaged")?.partitions;
        // With no partitions to ask, no commit would seem to name it.
        ensure!(
            found.is_certain || !partitions.is_empty(),
            "this replica does not have it, and another may"
        );
        let history = self.history.clone();
        if tokio::task::spawn_blocking(move || history.names(name, &partitions)).await?? {
            return Ok(());
        }
        self.drop_batch(name).await
    }

    async fn drop_batch(&self, name: BatchName) -> Result<()> {
        Ok(self
            .sink
            .client
            .execute(&self.outbox.drop_statement(name))
            .await?)
    }
}
