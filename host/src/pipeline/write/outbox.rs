//! Writes batches to the outbox, reads them back, and removes those that no commit names.

use super::errand::Errand;
use super::sink::{Sink, fresh_token, unwritable};
use crate::clickhouse::{Error, Insert};
use crate::problem::Problem;
use crate::record::{Archive, BatchName};
use crate::table::outbox::{self, Outbox, Staged};
use anyhow::{Context, Result};
use bytes::Bytes;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A batch that no commit has named after this long never will be: its owner has died or been put out of the group.
const ORPHAN_AFTER_SECONDS: u32 = 600;
const SWEEP_EVERY: Duration = Duration::from_secs(300);

pub struct OutboxTable {
    pub sink: Arc<Sink>,
    pub archive: Arc<dyn Archive>,
    outbox: Outbox,
    /// The batches that this process has staged and still works on.
    pub own: Mutex<BTreeSet<BatchName>>,
    /// Those that it has applied. Every partition that names one of these is ours.
    pub applied: Mutex<BTreeSet<BatchName>>,
}

impl OutboxTable {
    pub fn new(sink: Arc<Sink>, archive: Arc<dyn Archive>) -> Self {
        let outbox = Outbox { table: outbox::name(sink.shared.config.database()), owner: archive.owner().to_owned() };
        Self { sink, archive, outbox, own: Mutex::default(), applied: Mutex::default() }
    }

    fn statement(&self) -> String {
        outbox::create(self.sink.shared.config.database(), self.sink.shared.config.tables.cluster.as_deref())
    }

    fn unwritable(&self, error: Error) -> Problem {
        unwritable("the outbox", &self.statement(), error)
    }

    pub async fn create(&self) -> Result<(), Problem> {
        self.sink.create(&self.outbox.table, &self.statement()).await.map_err(|error| self.unwritable(error))
    }

    /// Entries that are written twice are read once, so each try has a token of its own.
    async fn write(&self, errand: &Errand, body: &[Bytes]) {
        let statement = &self.outbox.statement();
        let insert = || async {
            self.sink.client.insert_as_it_is(Insert { statement, body, token: &fresh_token(), has_json: false }).await
        };
        let create = &self.statement();
        errand.insist(|| self.sink.insert_own(create, insert), |error| self.unwritable(error)).await;
    }

    pub async fn stage(&self, errand: &Errand, name: BatchName, staged: &Staged) {
        self.write(errand, &self.outbox.stage(name, staged)).await;
    }

    pub async fn note(&self, errand: &Errand, name: BatchName, note: &str) {
        self.write(errand, &self.outbox.note(name, note)).await;
    }

    /// A batch that a commit names. Without it the rows before that commit would be lost, so this waits for it.
    pub async fn fetch(&self, errand: &Errand, name: BatchName) -> Staged {
        let (query, table) = (self.outbox.query(name, true), &self.outbox.table);
        let absent = |why: &str| {
            Problem::new(
                format!("the group's offsets count on the batch {name} in {table}, {why}"),
                "give every instance the same ClickHouse and database, or a replicated outbox. If it is gone for good, \
                 stop the group and reset its offsets to before the rows that are missing",
            )
        };
        loop {
            let fetch = || self.sink.client.fetch_slowly(&query, "RowBinary", false);
            let answer =
                errand.insist(fetch, |error| absent(&format!("which cannot be read: {}", error.problem.text))).await;
            match Outbox::read(&answer) {
                Some(staged) if !staged.partitions.is_empty() => return staged,
                Some(_) => errand.wait_for_person(absent("which is not there")).await,
                None => errand.wait_for_person(absent("which is damaged")).await,
            }
        }
    }

    pub async fn clean(self: Arc<Self>, name: BatchName) {
        let is_ours = self.applied.lock().unwrap().remove(&name);
        if let Err(error) = self.remove(name, is_ours).await {
            self.sink
                .shared
                .notices
                .warn_once(format!("a finished batch stays in the outbox until it is swept: {error}"));
        }
    }

    /// Unless it `is_unnamed`, the commits are asked first.
    async fn remove(&self, name: BatchName, is_unnamed: bool) -> Result<()> {
        if !is_unnamed {
            let answer = self.sink.client.fetch(&self.outbox.query(name, false), "RowBinary").await?;
            let (partitions, archive) =
                (Outbox::read(&answer).context("it is damaged")?.partitions, self.archive.clone());
            if tokio::task::spawn_blocking(move || archive.names(name, &partitions)).await?? {
                return Ok(());
            }
        }
        Ok(self.sink.client.execute(&self.outbox.drop_statement(name)).await?)
    }

    /// Removes the orphans of crashes, for as long as the process runs.
    pub async fn sweep(self: Arc<Self>) {
        loop {
            // With no outbox there is nothing to sweep.
            let old = self
                .sink
                .client
                .fetch(&self.outbox.older_than(ORPHAN_AFTER_SECONDS), "TabSeparated")
                .await
                .unwrap_or_default();
            let mut old: Vec<_> = String::from_utf8_lossy(&old).lines().filter_map(BatchName::parse).collect();
            old.retain(|name| !self.own.lock().unwrap().contains(name));
            for name in old {
                if let Err(error) = self.remove(name, false).await {
                    tracing::warn!("cannot sweep the batch {name} from the outbox: {error}");
                    break;
                }
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}
