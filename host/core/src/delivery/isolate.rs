//! Stores an insert's rows, and divides what ClickHouse refuses until the bad records stand alone and can become dead
//! letters. Both deliveries use it.
//!
//! A refused insert stores nothing, with one exception: through a Distributed table, the other shards may have stored
//! their share. Halves have new deduplication tokens and would store that again. So such an insert is first divided
//! by shard, and each share is sent with the token that it had.
//!
//! Halving takes several inserts for each bad record. Where many records break one constraint, the server is asked
//! which, and they are sifted out in one step.

use crate::problem::Problem;

/// How far a piece of an insert has got.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    Untried,
    Halved,
    DividedByShard,
    /// The records at these indexes are dead letters, and the rest is a piece of its own.
    Sifted(Vec<usize>),
    /// It is in its table, or it is a dead letter.
    Done,
}

/// How an insert ended. Outages and pauses are waited out before there is an answer.
pub enum Answer<P> {
    Stored,
    Refused(Refusal),
    /// The table has changed, and these pieces hold the same records, encoded again.
    Replaced(Vec<P>),
}

/// The table takes rows, but not these.
pub struct Refusal {
    pub problem: Problem,
    /// False if a proxy refused the request, so that no shard saw the rows.
    pub reached_server: bool,
}

/// Records that are known to be bad.
pub struct BadRecords {
    /// Their indexes in their piece, in order.
    pub indexes: Vec<usize>,
    pub problem: Problem,
}

/// What became of records that were to be dead letters.
#[derive(PartialEq, Eq)]
pub enum Discarded {
    AsDeadLetters,
    /// They could not become dead letters, and in the end the table took the whole piece.
    NotNeeded,
}

/// A smaller piece is halved, which needs no question to the server.
pub const MIN_RECORDS_TO_SIFT: usize = 64;
/// Fewer are found by halving, which gives each the server's own message with its values.
const MIN_BAD_TO_SIFT: usize = 8;

/// Whether to sift these bad records out of a piece. A run of more than `in_a_row` is left to halving, which pauses
/// the topic at that limit.
pub fn is_worth_sifting(bad: &[usize], records: usize, in_a_row: usize) -> bool {
    let mut runs = bad.chunk_by(|index, next| index + 1 == *next);
    (MIN_BAD_TO_SIFT..records).contains(&bad.len()) && runs.all(|run| run.len() <= in_a_row)
}

/// Some records' rows for one table, which go in one insert.
pub trait Piece: Sized {
    fn is_single_record(&self) -> bool;

    /// Only for a piece of several records.
    fn halves(&self) -> [Self; 2];

    /// All but the records at these indexes. Some have to remain.
    fn without(&self, records: &[usize]) -> Self;

    /// Whether it is, or is cut from, one shard's share.
    fn is_on_one_shard(&self) -> bool;
}

/// The I/O that [`store`] needs. Each call retries until it has succeeded.
#[expect(
    async_fn_in_trait,
    reason = "callers see whether their own futures are Send"
)]
pub trait Destination {
    type Piece: Piece;

    async fn insert(&mut self, piece: &Self::Piece) -> Answer<Self::Piece>;

    /// Each shard's share of a refused piece. Empty if it does not span shards.
    async fn shares(&mut self, piece: &Self::Piece) -> Vec<Self::Piece>;

    /// The records that break the constraint which `problem` names, if they can be found and are worth sifting.
    async fn find_bad(&mut self, piece: &Self::Piece, problem: &Problem) -> Option<BadRecords>;

    async fn dead_letters(&mut self, piece: &Self::Piece, bad: BadRecords) -> Discarded;

    /// What an earlier owner of the batch has noted.
    fn progress(&self, _piece: &Self::Piece) -> Progress {
        Progress::Untried
    }

    /// Records progress where the next owner of the batch will find it.
    async fn note(&mut self, _piece: &Self::Piece, _progress: Progress) {}
}

/// Ends when every record of `whole` is in the table or is a dead letter. It keeps the records' order.
///
/// It may be stopped at any await and run again by another process, which then sends the same inserts with the same
/// tokens. For that, a division is noted before it is acted on: the table might accept the whole piece next time.
pub async fn store<D: Destination>(destination: &mut D, whole: D::Piece) {
    let parts = advance(destination, &whole).await;
    let mut pending: Vec<_> = parts.into_iter().flatten().rev().collect();
    while let Some(piece) = pending.pop() {
        if destination.progress(&piece) == Progress::Done {
            continue;
        }
        match advance(destination, &piece).await {
            Some(parts) => pending.extend(parts.into_iter().rev()),
            // The table remembers the token of one whole insert, but maybe not those of all its pieces.
            None => destination.note(&piece, Progress::Done).await,
        }
    }
}

/// Takes one piece a step on. Returns the pieces to store in its place, or None if it is done.
async fn advance<D: Destination>(destination: &mut D, piece: &D::Piece) -> Option<Vec<D::Piece>> {
    match destination.progress(piece) {
        Progress::Untried => {}
        Progress::Done => return None,
        Progress::Halved => return Some(piece.halves().into()),
        Progress::Sifted(bad) => return Some(vec![piece.without(&bad)]),
        Progress::DividedByShard => {
            let shares = destination.shares(piece).await;
            // There are none only if the table is no longer sharded as it was.
            if !shares.is_empty() {
                return Some(shares);
            }
        }
    }
    let refusal = match destination.insert(piece).await {
        Answer::Stored => return None,
        Answer::Replaced(pieces) => return Some(pieces),
        Answer::Refused(refusal) => refusal,
    };
    if piece.is_single_record() {
        let bad = BadRecords {
            indexes: vec![0],
            problem: refusal.problem,
        };
        destination.dead_letters(piece, bad).await;
        return None;
    }
    if refusal.reached_server && !piece.is_on_one_shard() {
        let shares = destination.shares(piece).await;
        if !shares.is_empty() {
            destination.note(piece, Progress::DividedByShard).await;
            return Some(shares);
        }
    }
    if let Some(bad) = destination.find_bad(piece, &refusal.problem).await {
        let indexes = bad.indexes.clone();
        // The letters come before the note, since whoever follows the note does not know their cause.
        if destination.dead_letters(piece, bad).await == Discarded::NotNeeded {
            return None;
        }
        let rest = piece.without(&indexes);
        destination.note(piece, Progress::Sifted(indexes)).await;
        return Some(vec![rest]);
    }
    destination.note(piece, Progress::Halved).await;
    Some(piece.halves().into())
}
