//! Applies one parcel of a committed batch. Whoever does that, and however often, makes the same inserts with the
//! same tokens: a choice that depends on the server's answer is noted in the outbox before it is acted on.

use super::outbox::OutboxTable;
use super::verify;
use crate::clickhouse::{Error, ErrorClass, Insert, InsertKind};
use crate::runtime::Event;
use crate::sink::context::BatchContext;
use crate::sink::shards;
use crate::sink::shards::{Earlier, Share};
use crate::sink::sink::cannot_insert;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use wasmhouse_core::encode::inline_rows::InlineRows;
use wasmhouse_core::encode::native::{Body, Form, RowOrder};
use wasmhouse_core::formats::dead_letters;
use wasmhouse_core::formats::outbox::{Staged, StagedInsert};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{BatchName, Cause, DeadLetter, Stage};
use wasmhouse_core::schema::{Description, Table};

pub struct Committed {
    pub outbox: Arc<OutboxTable>,
    pub name: BatchName,
    pub staged: Staged,
    /// Whether someone may have begun to apply it before.
    pub is_recovered: bool,
    pub since: Instant,
}

/// The note that these items of a parcel are stored.
pub fn done(staged_insert: impl std::fmt::Display, items: &Range<usize>) -> String {
    format!("done {staged_insert} {items:?}")
}

#[derive(Default)]
struct Counts {
    rows: usize,
    refused: usize,
}

pub struct Applier<'a> {
    pub context: &'a BatchContext,
    batch: &'a Committed,
    pub staged_insert: &'a StagedInsert,
    /// Names the parcel in notes and tokens: its index, and for one shard's share, where that was cut from.
    label: String,
    /// For one shard's share, the insert in which the shard may have got all of it.
    earlier: Option<Earlier>,
    tries: AtomicUsize,
}

impl<'a> Applier<'a> {
    pub fn new(context: &'a BatchContext, batch: &'a Committed, index: usize) -> Self {
        let staged_insert = &batch.staged.inserts[index];
        Self {
            context,
            batch,
            staged_insert,
            label: index.to_string(),
            earlier: None,
            tries: AtomicUsize::new(0),
        }
    }

    pub async fn run(&self) {
        if self.staged_insert.table
            == dead_letters::name(self.context.sink.shared.config.database())
        {
            if !self.has_note(&done(&self.label, &self.whole())) {
                self.context.store_dead_letters(self.staged_insert).await;
            }
            return;
        }
        let mut counts = Counts::default();
        self.apply(&mut counts).await;
        if !self.batch.is_recovered {
            self.context.send_event(Event::Counted {
                rows: counts.rows,
                refused: counts.refused,
            });
        }
    }

    fn whole(&self) -> Range<usize> {
        0..self.staged_insert.items.len()
    }

    fn has_note(&self, note: &str) -> bool {
        self.batch.staged.notes.contains(note)
    }

    async fn note(&self, note: &str) {
        self.batch
            .outbox
            .note(self.context, self.batch.name, note)
            .await;
    }

    fn earlier(&self, piece: &Range<usize>) -> Option<&Earlier> {
        self.earlier.as_ref().filter(|_| *piece == self.whole())
    }

    fn token(&self, piece: &Range<usize>) -> String {
        match self.earlier(piece) {
            Some(earlier) => earlier.token.clone(),
            None => format!("wasmhouse-{}-{}-{piece:?}", self.batch.name, self.label),
        }
    }

    /// Stores the parcel, and divides what is refused until the bad records stand alone.
    async fn apply(&self, counts: &mut Counts) {
        let mut pieces = vec![self.whole()];
        while let Some(piece) = pieces.pop() {
            let done = done(&self.label, &piece);
            let halved = format!("split {} {piece:?}", self.label);
            let by_shard = format!("shards {} {piece:?}", self.label);
            let middle = piece.start.midpoint(piece.end);
            let halves = [middle..piece.end, piece.start..middle];
            if self.has_note(&done) {
                continue;
            }
            if self.has_note(&halved) {
                pieces.extend(halves);
                continue;
            }
            if self.has_note(&by_shard) {
                let shares = self.shares(&piece).await;
                // There are none only if the table is no longer sharded as it was.
                if !shares.is_empty() {
                    self.apply_shares(&piece, shares, counts).await;
                    continue;
                }
            }
            let started = Instant::now();
            match self.store(&piece).await {
                Ok(()) => {
                    let stored = self.staged_insert.count_rows(piece.clone());
                    self.context.sink.shared.status.board().inserted(
                        &self.staged_insert.table,
                        stored,
                        started.elapsed(),
                    );
                    counts.rows += stored;
                }
                Err(refusal) if piece.len() == 1 => {
                    self.refuse(piece.start, refusal.problem).await;
                    counts.refused += 1;
                }
                Err(refusal) => {
                    // A refusal with no code is a proxy's, and no shard saw the rows.
                    let shares = if refusal.code.is_some() {
                        self.shares(&piece).await
                    } else {
                        Vec::new()
                    };
                    if shares.is_empty() {
                        self.note(&halved).await;
                        pieces.extend(halves);
                    } else {
                        self.note(&by_shard).await;
                        self.apply_shares(&piece, shares, counts).await;
                    }
                    continue;
                }
            }
            // The pieces of one parcel can be more than the table remembers.
            if piece != self.whole() || self.earlier.is_some() {
                self.note(&done).await;
            }
        }
    }

    async fn shares(&self, piece: &Range<usize>) -> Vec<Share> {
        if self.earlier.is_some() {
            return Vec::new();
        }
        let table = loop {
            match self
                .context
                .sink
                .shared
                .catalog
                .read(&self.staged_insert.table)
                .await
            {
                Ok(table) => break table,
                Err(problem) => self.context.pause_and_wait(problem).await,
            }
        };
        let Some(table) = table else {
            return Vec::new();
        };
        shards::shares(
            self.context,
            &table,
            &self.staged_insert.rows_of(piece.clone()),
        )
        .await
    }

    async fn apply_shares(&self, piece: &Range<usize>, shares: Vec<Share>, counts: &mut Counts) {
        let rows = self.staged_insert.rows_of(piece.clone());
        for share in shares {
            let staged_insert = &self
                .staged_insert
                .only(piece.clone(), &share.has_row)
                .expect("its shards were found from the same rows");
            let earlier = match self.order() {
                Some(order) => share.earlier(&rows, order, self.token(piece)),
                None => Earlier {
                    token: self.token(piece),
                    body: Body::as_rows(&staged_insert.rows_of(0..staged_insert.items.len())),
                },
            };
            let applier = Applier {
                staged_insert,
                label: format!("{}/{piece:?}/{}", self.label, share.shard),
                earlier: Some(earlier),
                tries: AtomicUsize::new(0),
                ..*self
            };
            Box::pin(applier.apply(counts)).await;
        }
    }

    /// The table, if the rows were encoded for columns that it no longer has as they were.
    fn altered<'t>(&self, table: Option<&'t Table>) -> Option<&'t Table> {
        let table = table?;
        let has = |description: &Description, (name, type_name): (&str, &str)| {
            description
                .column(name)
                .is_some_and(|column| column.type_name == type_name && !column.is_computed())
        };
        let mut changed = self.staged_insert.columns();
        changed.retain(|column| !has(&table.description, *column));
        // If the shards have the column, it is this server's Distributed table that has yet to get it.
        let is_behind = changed
            .iter()
            .any(|column| has(table.description.storage(), *column));
        (!changed.is_empty() && !is_behind).then_some(table)
    }

    /// None if there is no such table, or no replica is sure to have its latest columns. The rows then go as they were
    /// staged, which a table with other columns refuses.
    async fn current_table(&self) -> Option<Arc<Table>> {
        self.context
            .sink
            .shared
            .catalog
            .read_current(&self.staged_insert.table)
            .await
            .unwrap_or_default()
    }

    /// None for rows that an earlier release may have sent as they are. The server knows a repeat only in that form.
    fn order(&self) -> Option<&RowOrder> {
        static STRICT: RowOrder = RowOrder::STRICT;
        let takes_rows = self.context.sink.client.server().takes_rows;
        self.staged_insert
            .order
            .as_ref()
            .or((!takes_rows).then_some(&STRICT))
    }

    pub fn body(&self, piece: &Range<usize>) -> Result<Body, Error> {
        if let Some(earlier) = self.earlier(piece) {
            return Ok(earlier.body.clone());
        }
        let rows = self.staged_insert.rows_of(piece.clone());
        let Some(order) = self.order() else {
            return Ok(Body::as_rows(&rows));
        };
        Body::new(&rows, order).ok_or_else(|| {
            let text = format!("its rows in the batch {} are damaged", self.batch.name);
            Error::of_ours(Problem::new(
                text,
                "stop the group and reset its offsets to before those rows",
            ))
        })
    }

    /// One try. `table` is as it was last read.
    pub async fn insert(
        &self,
        table: Option<&Table>,
        piece: &Range<usize>,
        token: &str,
    ) -> Result<(), Error> {
        self.tries.fetch_add(1, Relaxed);
        let client = &self.context.sink.client;
        let mut body = self.body(piece)?;
        let mut kind = InsertKind::Repeatable;
        if let Some(table) = self.altered(table) {
            let inline_rows =
                InlineRows::new(table, &self.staged_insert.rows_of(piece.clone()), &body);
            if body.form == Form::Rows {
                return client.insert_inline(&inline_rows.insert(), token).await;
            }
            // The same blocks go again, so that they count as the same insert, once they are known to fit.
            client.fetch_inline(&inline_rows.try_converting()).await?;
            body.columns
                .retain(|name| table.columns.iter().any(|column| column.name() == name));
            kind = InsertKind::Converted;
        }
        client
            .insert(Insert {
                table: &self.staged_insert.table,
                body: &body,
                token,
                kind,
            })
            .await
    }

    /// An error is the table's refusal of these rows. All else is waited out.
    async fn store(&self, piece: &Range<usize>) -> Result<(), Error> {
        let (sink, name) = (&self.context.sink, &self.staged_insert.table);
        let (catalog, token) = (&sink.shared.catalog, self.token(piece));
        let (mut table, mut is_disk_faulty) = (catalog.known(name), false);
        // It may be our description that is behind, and converting to that would leave out a new column.
        if self.altered(table.as_deref()).is_some() {
            table = self.current_table().await;
        }
        self.tries.store(0, Relaxed);
        while let Err(error) = catalog
            .retry_transient(|| self.insert(table.as_deref(), piece, &token))
            .await
        {
            is_disk_faulty |= error.is_of_the_disk();
            let before = std::mem::replace(&mut table, self.current_table().await);
            let header = |table: &Option<Arc<Table>>| {
                self.altered(table.as_deref()).map(|it| it.header.clone())
            };
            if header(&before) != header(&table) {
                continue;
            }
            let mut problem = error.problem.clone();
            if let Some(table) = table
                .as_ref()
                .filter(|_| error.class == ErrorClass::BadRows)
                && sink.takes_empty_insert(table).await
            {
                if piece.len() > 1 || sink.may_refuse(name) {
                    return Err(error);
                }
                problem.help += "\nto let more dead letters through, send SIGHUP";
            }
            self.context
                .pause_and_wait(cannot_insert(name, problem))
                .await;
        }
        sink.accepted(name);
        if self.altered(table.as_deref()).is_some() {
            let warning = format!(
                "{name} was altered after a batch was committed, so those rows are converted as its stored rows were"
            );
            sink.shared.notices.warn_once(warning);
        }
        let age = || {
            self.batch.since.elapsed()
                + Duration::from_secs(u64::from(self.batch.staged.age_seconds) + 1)
        };
        let is_repeat = self.batch.is_recovered || self.tries.load(Relaxed) > 1;
        if is_disk_faulty
            || is_repeat
                && self
                    .context
                    .retry_until_ok(|| sink.client.is_younger_than(age), |error| error.problem)
                    .await
        {
            verify::repair_missing_rows(self, piece, &token).await;
        }
        Ok(())
    }

    /// Makes a dead letter of an item. The outbox has only its rows, so its record is read from the source again.
    async fn refuse(&self, at: usize, problem: Problem) {
        let item = self.staged_insert.items[at];
        let source = &self.staged_insert.sources[item.source as usize];
        let chunk = loop {
            let (history, partition) =
                (self.batch.outbox.history.clone(), source.partition.clone());
            match tokio::task::spawn_blocking(move || history.read(&partition, item.at))
                .await
                .expect("reading does not panic")
            {
                Ok(chunk) => break chunk,
                Err(error) => {
                    let text = format!(
                        "{} refuses a row that cannot become a dead letter ({error}): {}",
                        self.staged_insert.table, problem.text
                    );
                    self.context
                        .pause_and_wait(Problem::new(
                            text,
                            "loosen the table until it takes the row",
                        ))
                        .await;
                    if self.store(&(at..at + 1)).await.is_ok() {
                        return;
                    }
                }
            }
        };
        let letter = DeadLetter {
            chunk,
            index: 0,
            generation: source.generation,
            cause: Cause {
                stage: Stage::Insert,
                problem,
            },
        };
        self.context
            .store_dead_letters(&self.context.sink.pack(&[letter]))
            .await;
    }
}
