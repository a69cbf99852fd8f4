//! What all inserts share: the server, the table of dead letters, and the count of refusals.

use super::truncates::Truncates;
use crate::clickhouse::{Client, Error};
use crate::runtime::{Event, Shared};
use crossbeam_channel::Sender;
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use tokio::sync::Notify;
use wasmhouse_core::formats::outbox::StagedInsert;
use wasmhouse_core::formats::{dead_letters, outbox};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{BatchName, DeadLetter, TableName};
use wasmhouse_core::schema::Table;
use wasmhouse_core::schema::ddl::Step;
use wasmhouse_core::schema::topology::Topology;

pub struct Sink {
    pub shared: Arc<Shared>,
    pub client: Client,
    /// Of the database that holds wasmhouse's own tables.
    pub topology: Topology,
    pub events: Sender<Event>,
    /// Told of every swap and SIGHUP.
    pub changed: Notify,
    pub truncates: Truncates,
    pub is_repeatable: AtomicBool,
    refused_in_a_row: Mutex<HashMap<TableName, usize>>,
}

pub fn fresh_token() -> String {
    format!("wasmhouse-{}", BatchName::random())
}

impl Sink {
    pub fn new(
        shared: Arc<Shared>,
        client: Client,
        topology: Topology,
        events: Sender<Event>,
    ) -> Self {
        let (changed, truncates, is_repeatable, refused_in_a_row) = Default::default();
        Self {
            shared,
            client,
            topology,
            events,
            changed,
            truncates,
            is_repeatable,
            refused_in_a_row,
        }
    }

    pub fn retry(&self) {
        self.refused_in_a_row.lock().unwrap().clear();
        self.changed.notify_waiters();
    }

    /// Counts a record that a table has refused. False when that is one too many in a row.
    pub fn may_refuse(&self, table: &TableName) -> bool {
        let mut streaks = self.refused_in_a_row.lock().unwrap();
        let streak = streaks.entry(table.clone()).or_default();
        *streak += 1;
        *streak <= self.shared.config.limits.dead_letters_in_a_row.get()
    }

    pub fn accepted(&self, table: &TableName) {
        self.refused_in_a_row.lock().unwrap().remove(table);
    }

    /// An error that an empty insert gets too is not the rows' fault.
    pub async fn takes_empty_insert(&self, table: &Table) -> bool {
        self.shared
            .catalog
            .retry_transient(|| self.client.insert_nothing(table))
            .await
            .is_ok()
    }

    /// Creates one of our own tables unless it is there, which needs no right to create tables.
    pub async fn create(&self, creation: &Step) -> Result<(), Error> {
        match self.client.describe_anywhere(&creation.table).await? {
            Some(_) => Ok(()),
            None => self.client.apply(creation).await,
        }
    }

    /// Inserts into one of our own tables, and creates it if it is not there.
    pub async fn insert_own<F: Future<Output = Result<(), Error>>>(
        &self,
        creation: &Step,
        insert: impl Fn() -> F,
    ) -> Result<(), Error> {
        match insert().await {
            Err(error) if error.is_missing_table() => {
                self.client.apply(creation).await?;
                insert().await
            }
            answer => answer,
        }
    }

    pub fn dead_letters_table(&self) -> Step {
        let database = self.shared.config.database();
        Step::creating(
            dead_letters::name(database),
            dead_letters::create(database, &self.topology),
        )
    }

    pub fn outbox_table(&self) -> Step {
        let database = self.shared.config.database();
        Step::creating(
            outbox::name(database),
            outbox::create(database, &self.topology),
        )
    }

    pub fn no_dead_letters(&self, error: Error) -> Problem {
        unwritable(
            "the table of dead letters",
            &self.dead_letters_table().statement,
            error,
        )
    }

    pub fn no_outbox(&self, error: Error) -> Problem {
        unwritable("the outbox", &self.outbox_table().statement, error)
    }

    /// Logs and counts the letters, and encodes them.
    pub fn pack(&self, letters: &[DeadLetter]) -> StagedInsert {
        letters
            .iter()
            .for_each(|letter| self.shared.notices.dead_letter(letter));
        letters
            .iter()
            .for_each(|letter| self.shared.status.board().dead_letter(letter));
        let config = &self.shared.config;
        dead_letters::staged_insert(
            config.database(),
            &config.kafka.group,
            letters,
            jiff::Timestamp::now().as_millisecond(),
        )
    }
}

/// For one of our own tables.
fn unwritable(what: &str, statement: &str, Error { problem, .. }: Error) -> Problem {
    let help = format!("{}\nits statement is: {statement}", problem.help);
    Problem::new(
        format!("{what} cannot be written: {}", problem.text),
        help.trim(),
    )
}

pub fn cannot_insert(table: &TableName, problem: Problem) -> Problem {
    Problem::new(
        format!("cannot insert into {table}: {}", problem.text),
        problem.help,
    )
}
