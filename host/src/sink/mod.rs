//! Stores what the ledger hands over, each batch and each round in a task of its own.

mod at_least_once;
mod context;
mod exactly_once;
mod reencode;
mod shards;
#[expect(clippy::module_inception)]
mod sink;
mod truncates;

use crate::clickhouse::Client;
use crate::runtime::{CrashGuard, Event, Shared};
use crate::source::SourceHistory;
use crate::transform::encoded_rows::EncodedRows;
use context::BatchContext;
use crossbeam_channel::Sender;
use exactly_once::outbox::OutboxTable;
use sink::Sink;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use wasmhouse_core::delivery::{Batch, BatchId, Transaction};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::BatchName;
use wasmhouse_core::schema::topology::Topology;

/// How long the end of a run waits for the outbox to be tidied. What is left is swept later.
const LAST_CLEANING: Duration = Duration::from_secs(3);

pub struct Writer {
    sink: Arc<Sink>,
    runtime: Handle,
    /// None for a source that commits nothing.
    outbox: Option<Arc<OutboxTable>>,
    /// For each batch on its way, whether it has been abandoned.
    batches: HashMap<BatchId, watch::Sender<bool>>,
    /// For each round its task, and until it is committed the way to say so.
    transactions: HashMap<BatchId, (JoinHandle<()>, Option<oneshot::Sender<()>>)>,
    cleaning: JoinSet<()>,
}

impl Writer {
    /// Creates wasmhouse's own tables. `is_staging` says whether the outbox is one of them.
    pub fn new(
        shared: Arc<Shared>,
        client: Client,
        events: Sender<Event>,
        is_staging: bool,
    ) -> Result<Self, Problem> {
        let runtime = shared.catalog.runtime.clone();
        let topology = shared.catalog.topology(shared.config.database())?;
        let sink = Arc::new(Sink::new(shared.clone(), client, topology, events));
        // Before, so that nothing is created on just one of several servers.
        shared.require_own_tables(is_staging)?;
        // A user who may not create tables still runs until the first dead letter.
        if let Err(error) = runtime.block_on(sink.create(&sink.dead_letters_table())) {
            tracing::warn!("{}", sink.no_dead_letters(error));
        }
        if is_staging {
            runtime
                .block_on(sink.create(&sink.outbox_table()))
                .map_err(|error| sink.no_outbox(error))?;
        }
        // And after, since a Replicated database has made the outbox once on each shard.
        if is_staging
            && matches!(&sink.topology, Topology::ReplicatedDatabase(cluster) if cluster.shards > 1)
        {
            shared.require_own_tables(is_staging)?;
        }
        let (batches, transactions, cleaning) = Default::default();
        Ok(Self {
            sink,
            runtime,
            outbox: None,
            batches,
            transactions,
            cleaning,
        })
    }

    /// Lets it take rounds. Even a run that is not `exactly_once` has to finish those of an earlier one.
    pub fn open_outbox(&mut self, history: Arc<dyn SourceHistory>) {
        let outbox = self
            .outbox
            .insert(Arc::new(OutboxTable::new(self.sink.clone(), history)));
        self.runtime.spawn(exactly_once::sweep::run(outbox.clone()));
    }

    /// For a replay: the same rows get the same token in any run, and rows that were truncated since stay away.
    pub fn make_repeatable(&self) -> Result<(), Problem> {
        self.sink
            .is_repeatable
            .store(true, std::sync::atomic::Ordering::Relaxed);
        self.runtime
            .block_on(self.sink.truncates.load(&self.sink))
            .map_err(|error| error.problem)
    }

    pub fn send(&mut self, batch: Batch<EncodedRows>) {
        self.batches.retain(|_, abandon| !abandon.is_closed());
        let (abandon, mut abandoned) = watch::channel(false);
        self.batches.insert(batch.id, abandon);
        let mut delivery = at_least_once::Delivery::new(BatchContext::new(
            self.sink.clone(),
            batch.id,
            Vec::new(),
        ));
        let (mut sending, events) = (
            delivery.is_sending.subscribe(),
            CrashGuard(self.sink.events.clone()),
        );
        self.runtime.spawn(async move {
            let events = events;
            let may_stop = async {
                if abandoned.wait_for(|it| *it).await.is_ok() {
                    let _ = sending.wait_for(|it| !*it).await;
                }
            };
            tokio::select! {
                () = delivery.run(batch.payload) => {}
                () = may_stop => {}
            }
            let _ = events.0.send(Event::Stored {
                batch: batch.id,
                rows: delivery.rows,
                refused: delivery.refused,
            });
        });
    }

    pub fn start_transaction(&mut self, transaction: Transaction<EncodedRows>) {
        self.transactions.retain(|_, (task, _)| !task.is_finished());
        let outbox = self
            .outbox
            .clone()
            .expect("only a source that commits has rounds");
        let (id, (commit, committed), events) = (
            transaction.id,
            oneshot::channel(),
            CrashGuard(self.sink.events.clone()),
        );
        let task = self.runtime.spawn(async move {
            let _events = events;
            exactly_once::transaction::run(outbox, transaction, committed).await;
        });
        self.transactions.insert(id, (task, Some(commit)));
    }

    /// Lets a round that is now committed be applied.
    pub fn apply(&mut self, transaction: BatchId) {
        self.transactions
            .get_mut(&transaction)
            .and_then(|(_, commit)| commit.take())
            .map(|commit| commit.send(()));
    }

    /// Removes an applied batch from the outbox, which our commits no longer name.
    pub fn clean(&mut self, batch: BatchName) {
        while self.cleaning.try_join_next().is_some() {}
        self.outbox
            .clone()
            .map(|outbox| self.cleaning.spawn_on(outbox.clean(batch), &self.runtime));
    }

    pub fn await_cleaning(&mut self) {
        let all = std::mem::take(&mut self.cleaning).join_all();
        let _ = self
            .runtime
            .block_on(async { tokio::time::timeout(LAST_CLEANING, all).await });
    }

    /// Ends what came from partitions that have gone: a round at once, and a batch at its next pause.
    pub fn abandon(&mut self, batch: BatchId) {
        self.transactions
            .remove(&batch)
            .inspect(|(task, _)| task.abort());
        self.batches
            .get(&batch)
            .inspect(|abandon| _ = abandon.send_replace(true));
    }

    /// Something has changed, so what waits for a person is tried again.
    pub fn retry(&self) {
        self.sink.retry();
    }
}
