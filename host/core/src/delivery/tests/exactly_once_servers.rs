//! A model of Kafka's commits, the outbox, and sharded tables that deduplicate and refuse some rows.

use super::source::{Output, PARTITIONS, Position, Target};
use crate::delivery::isolate::{
    self, Answer, BadRecords, Destination, Discarded, Progress, Refusal,
};
use crate::formats::pieces::PieceName;
use crate::problem::Problem;
use crate::record::{BatchName, Commit};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::Poll;

const SHARDS: usize = 2;

#[derive(Clone, Default)]
pub struct Staged {
    pub inserts: Vec<Output>,
    pub notes: BTreeSet<String>,
}

#[derive(Default)]
pub struct Servers {
    pub committed: [Commit; PARTITIONS],
    pub outbox: BTreeMap<BatchName, Staged>,
    pub rows: Vec<Position>,
    /// A letter that is stored twice replaces itself.
    pub dead_letters: BTreeSet<Position>,
    /// Whether the tables refuse bad records now.
    pub is_strict: bool,
    /// Whether a shard remembers only the last token of each batch.
    pub has_short_memory: bool,
    /// By batch, table and shard.
    tokens: BTreeMap<(BatchName, usize, usize), Vec<String>>,
}

pub fn is_bad(record: Position) -> bool {
    record.offset % 11 == 5
}

/// Table 0 has one shard.
fn shard_of(table: usize, record: Position) -> usize {
    if table == 0 {
        0
    } else {
        record.offset as usize % SHARDS
    }
}

fn share(table: usize, shard: usize, records: &[Position]) -> Vec<Position> {
    let mut share = records.to_vec();
    share.retain(|record| shard_of(table, *record) == shard);
    share
}

impl Servers {
    /// Each shard stores or refuses its share by itself. False if any refuses.
    fn insert(&mut self, batch: BatchName, table: usize, piece: &Piece) -> bool {
        let mut is_stored = true;
        for shard in 0..SHARDS {
            let share = share(table, shard, &piece.records);
            let tokens = self.tokens.entry((batch, table, shard)).or_default();
            if self.is_strict && share.iter().any(|record| is_bad(*record)) {
                // A server looks at the rows before it looks at the token.
                is_stored = false;
            } else if !share.is_empty() && !tokens.contains(&piece.token) {
                if self.has_short_memory {
                    tokens.clear();
                }
                tokens.push(piece.token.clone());
                self.rows.extend(share);
            }
        }
        is_stored
    }

    pub fn note(&mut self, batch: BatchName, piece: &PieceName, progress: Progress) {
        if let Some(staged) = self.outbox.get_mut(&batch) {
            staged.notes.extend(piece.note(&progress));
        }
    }
}

struct Piece {
    batch: BatchName,
    name: PieceName,
    token: String,
    records: Vec<Position>,
    is_on_one_shard: bool,
}

impl isolate::Piece for Piece {
    fn is_single_record(&self) -> bool {
        self.records.len() == 1
    }

    fn halves(&self) -> [Self; 2] {
        self.name.halves().map(|name| Self {
            batch: self.batch,
            token: name.token(self.batch),
            records: self.records[name.items.start - self.name.items.start..][..name.items.len()]
                .to_vec(),
            name,
            is_on_one_shard: self.is_on_one_shard,
        })
    }

    fn without(&self, records: &[usize]) -> Self {
        let name = self.name.without(records.len());
        let kept = (0..self.records.len()).filter(|index| !records.contains(index));
        Self {
            batch: self.batch,
            token: name.token(self.batch),
            name,
            records: kept.map(|index| self.records[index]).collect(),
            is_on_one_shard: self.is_on_one_shard,
        }
    }

    fn is_on_one_shard(&self) -> bool {
        self.is_on_one_shard
    }
}

struct Applier {
    servers: Rc<RefCell<Servers>>,
    batch: BatchName,
    table: usize,
    /// As they were when the batch was read.
    notes: BTreeSet<String>,
}

/// Lets the simulation do something else, or kill the process, before each request.
async fn before_request() {
    let mut has_waited = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut has_waited, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

impl Destination for Applier {
    type Piece = Piece;

    async fn insert(&mut self, piece: &Piece) -> Answer<Piece> {
        before_request().await;
        if self
            .servers
            .borrow_mut()
            .insert(self.batch, self.table, piece)
        {
            return Answer::Stored;
        }
        Answer::Refused(Refusal {
            problem: Problem::new("a constraint is violated", ""),
            reached_server: true,
        })
    }

    async fn shares(&mut self, piece: &Piece) -> Vec<Piece> {
        let mut shares = Vec::new();
        for shard in 0..SHARDS {
            let records = share(self.table, shard, &piece.records);
            if records.is_empty() {
                return Vec::new();
            }
            shares.push(Piece {
                batch: self.batch,
                name: piece.name.share(shard, records.len()),
                token: piece.token.clone(),
                records,
                is_on_one_shard: true,
            });
        }
        shares
    }

    /// The server can name the bad records of every other piece.
    async fn find_bad(&mut self, piece: &Piece, problem: &Problem) -> Option<BadRecords> {
        let records = piece.records.len();
        let indexes: Vec<_> = (0..records)
            .filter(|&index| is_bad(piece.records[index]))
            .collect();
        if records.is_multiple_of(2) || indexes.len() == records {
            return None;
        }
        Some(BadRecords {
            indexes,
            problem: problem.clone(),
        })
    }

    async fn dead_letters(&mut self, piece: &Piece, bad: BadRecords) -> Discarded {
        before_request().await;
        let letters = bad.indexes.iter().map(|&index| piece.records[index]);
        self.servers.borrow_mut().dead_letters.extend(letters);
        Discarded::AsDeadLetters
    }

    fn progress(&self, piece: &Piece) -> Progress {
        piece.name.progress(&self.notes)
    }

    async fn note(&mut self, piece: &Piece, progress: Progress) {
        before_request().await;
        self.servers
            .borrow_mut()
            .note(self.batch, &piece.name, progress);
    }
}

/// Stores one insert of a committed batch, one request for each poll.
pub async fn apply(servers: Rc<RefCell<Servers>>, batch: BatchName, staged: Staged, index: usize) {
    let Output { target, records } = staged.inserts[index].clone();
    match target {
        Target::DeadLetters => servers.borrow_mut().dead_letters.extend(records),
        Target::Table(table) => {
            let name = PieceName::whole(index, records.len());
            let whole = Piece {
                batch,
                token: name.token(batch),
                name,
                records,
                is_on_one_shard: false,
            };
            let mut applier = Applier {
                servers,
                batch,
                table,
                notes: staged.notes,
            };
            isolate::store(&mut applier, whole).await;
        }
    }
    // The process may die before it hears that the last request succeeded.
    before_request().await;
}
