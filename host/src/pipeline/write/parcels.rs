//! Applies one parcel of a committed batch. Whoever does that, and however often, makes the same inserts with the
//! same tokens: a choice that depends on the server's answer is noted in the outbox before it is acted on.

use super::doubts;
use super::errand::Errand;
use super::outbox::OutboxTable;
use super::sink::cannot_insert;
use crate::clickhouse::{Error, Insert, Remedy};
use crate::pipeline::Event;
use crate::problem::Problem;
use crate::record::{BatchName, Cause, DeadLetter, Stage};
use crate::table::native::Block;
use crate::table::outbox::{Parcel, Staged};
use crate::table::restate::Restated;
use crate::table::{Table, binary, dead_letters};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub struct Committed {
    pub outbox: Arc<OutboxTable>,
    pub name: BatchName,
    pub staged: Staged,
    /// Whether someone may have begun to apply it before.
    pub is_recovered: bool,
    pub since: Instant,
}

/// The note that these items of a parcel are stored.
pub fn done(parcel: usize, items: &Range<usize>) -> String {
    format!("done {parcel} {items:?}")
}

pub struct Applier<'a> {
    pub errand: &'a Errand,
    batch: &'a Committed,
    index: usize,
    pub parcel: &'a Parcel,
    tries: AtomicUsize,
}

impl<'a> Applier<'a> {
    pub fn new(errand: &'a Errand, batch: &'a Committed, index: usize) -> Self {
        Self { errand, batch, index, parcel: &batch.staged.parcels[index], tries: AtomicUsize::new(0) }
    }

    pub async fn run(&self) {
        let Committed { outbox, name, staged, is_recovered, .. } = self.batch;
        let whole = 0..self.parcel.items.len();
        if self.parcel.table == dead_letters::name(self.errand.sink.shared.config.database()) {
            if !staged.notes.contains(&done(self.index, &whole)) {
                self.errand.store_dead_letters(self.parcel).await;
            }
            return;
        }
        let (mut pieces, mut rows, mut refused) = (vec![whole.clone()], 0, 0);
        while let Some(piece) = pieces.pop() {
            let (done, split) = (done(self.index, &piece), format!("split {} {piece:?}", self.index));
            if staged.notes.contains(&done) {
                continue;
            }
            let started = Instant::now();
            let refusal = if staged.notes.contains(&split) { None } else { Some(self.store(&piece).await) };
            match refusal {
                Some(Ok(())) => {
                    let stored = self.parcel.count_rows(piece.clone());
                    self.errand.sink.shared.status.board().inserted(&self.parcel.table, stored, started.elapsed());
                    rows += stored;
                }
                Some(Err(problem)) if piece.len() == 1 => {
                    self.refuse(piece.start, problem).await;
                    refused += 1;
                }
                _ => {
                    if refusal.is_some() {
                        outbox.note(self.errand, *name, &split).await;
                    }
                    let middle = piece.start.midpoint(piece.end);
                    pieces.extend([middle..piece.end, piece.start..middle]);
                    continue;
                }
            }
            // The pieces of one parcel can be more than the table remembers.
            if piece != whole {
                outbox.note(self.errand, *name, &done).await;
            }
        }
        if !is_recovered {
            self.errand.tell(Event::Counted { rows, refused });
        }
    }

    /// The table, if the rows were encoded for columns that it no longer has as they were.
    fn altered<'t>(&self, table: Option<&'t Table>) -> Option<&'t Table> {
        let has = |table: &Table, (name, kind): (&str, &str)| {
            table.columns.iter().any(|it| it.name() == name && it.described.type_name == kind)
        };
        table.filter(|table| !self.parcel.columns().into_iter().all(|column| has(table, column)))
    }

    /// One try. `table` is as it was last read.
    pub async fn insert(&self, table: Option<&Table>, piece: &Range<usize>, token: &str) -> Result<(), Error> {
        let (columns, mut body) = (self.parcel.columns(), self.parcel.body(piece.clone()));
        let statement = match self.altered(table) {
            Some(table) => Restated::new(table, &columns, &std::mem::take(&mut body)).insert(),
            None => binary::statement(&self.parcel.table, columns.iter().copied()),
        };
        let has_json = columns.iter().any(|(_, kind)| kind.contains("JSON"));
        self.tries.fetch_add(1, Relaxed);
        let (sink, rows) = (&self.errand.sink, self.parcel.count_rows(piece.clone()));
        let block = table
            .filter(|_| piece.len() == self.parcel.items.len())
            .and_then(|table| Block::new(table, &sink.shared.catalog.server, &body, rows));
        sink.client.insert_either(Insert { statement: &statement, body: &body, token, has_json }, block.as_ref()).await
    }

    /// An error is the table's refusal of these rows. All else is waited out.
    async fn store(&self, piece: &Range<usize>) -> Result<(), Problem> {
        let (sink, name) = (&self.errand.sink, &self.parcel.table);
        let (catalog, token) =
            (&sink.shared.catalog, format!("wasmhouse-{}-{}-{piece:?}", self.batch.name, self.index));
        let (mut table, mut is_disk_faulty) = (catalog.known(name), false);
        // It may be our description that is behind, and converting to that would leave out a new column.
        if self.altered(table.as_deref()).is_some() {
            table = catalog.read(name).await.unwrap_or_default();
        }
        self.tries.store(0, Relaxed);
        while let Err(error) = catalog.patiently(|| self.insert(table.as_deref(), piece, &token)).await {
            is_disk_faulty |= error.is_of_the_disk();
            let now = catalog.read(name).await.unwrap_or_default();
            let before = std::mem::replace(&mut table, now);
            let header = |table: &Option<Arc<Table>>| self.altered(table.as_deref()).map(|it| it.header.clone());
            if header(&before) != header(&table) {
                continue;
            }
            let mut problem = error.problem;
            if let Some(table) = table.as_ref().filter(|_| error.remedy == Remedy::Split)
                && sink.takes_empty_insert(table).await
            {
                if piece.len() > 1 || sink.may_refuse(name) {
                    return Err(problem);
                }
                problem.help += "\nto let more dead letters through, send SIGHUP";
            }
            self.errand.wait_for_person(cannot_insert(name, problem)).await;
        }
        sink.accepted(name);
        if self.altered(table.as_deref()).is_some() {
            let warning = format!(
                "{name} was altered after a batch was committed, so those rows are converted as its stored rows were"
            );
            sink.shared.notices.warn_once(warning);
        }
        let age = || self.batch.since.elapsed() + Duration::from_secs(u64::from(self.batch.staged.age_seconds) + 1);
        let is_repeat = self.batch.is_recovered || self.tries.load(Relaxed) > 1;
        if is_disk_faulty
            || is_repeat && self.errand.insist(|| sink.client.is_younger_than(age), |error| error.problem).await
        {
            doubts::settle(self, piece, &token).await;
        }
        Ok(())
    }

    /// Makes a dead letter of an item. The outbox has only its rows, so its record is read from the source again.
    async fn refuse(&self, at: usize, problem: Problem) {
        let item = self.parcel.items[at];
        let source = &self.parcel.sources[item.source as usize];
        let chunk = loop {
            let (archive, partition) = (self.batch.outbox.archive.clone(), source.partition.clone());
            match tokio::task::spawn_blocking(move || archive.read(&partition, item.at))
                .await
                .expect("reading does not panic")
            {
                Ok(chunk) => break chunk,
                Err(error) => {
                    let text = format!(
                        "{} refuses a row that cannot become a dead letter ({error}): {}",
                        self.parcel.table, problem.text
                    );
                    self.errand.wait_for_person(Problem::new(text, "loosen the table until it takes the row")).await;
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
            cause: Cause { stage: Stage::Insert, problem },
        };
        self.errand.store_dead_letters(&self.errand.sink.pack(&[letter])).await;
    }
}
