//! Stores a batch straight in its table, at least once: with retries, by encoding again for a changed table, or by
//! splitting out refused rows.

use super::context::BatchContext;
use super::reencode::{by_description, encode_again};
use super::shards;
use super::shards::Earlier;
use super::sink::{cannot_insert, fresh_token};
use crate::clickhouse::{Error, ErrorClass, Insert, InsertKind};
use crate::transform::encoded_rows::EncodedRows;
use bytes::Bytes;
use sha2::{Digest, Sha256};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use tokio::sync::watch;
use wasmhouse_core::delivery::Payload;
use wasmhouse_core::encode::binary::Rows;
use wasmhouse_core::encode::inline_rows::InlineRows;
use wasmhouse_core::encode::native::Body;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Cause, DeadLetter, Stage};
use wasmhouse_core::schema::engine::Family;
use wasmhouse_core::schema::{Table, sql};

pub struct Delivery {
    context: BatchContext,
    /// Whether a request is on its way, which has to be answered before the batch can be abandoned.
    pub is_sending: watch::Sender<bool>,
    pub rows: usize,
    pub refused: usize,
    /// Not stored yet.
    dead: Vec<DeadLetter>,
}

/// Parts that were encoded for the same columns, and go in one insert.
struct Piece {
    parts: Vec<EncodedRows>,
    /// For one shard's share of a refused insert, how the shard may have stored it.
    earlier: Option<Earlier>,
    /// Whether its rows are known to go to one shard.
    is_on_one_shard: bool,
}

impl Piece {
    fn new(parts: Vec<EncodedRows>) -> Self {
        Self {
            parts,
            earlier: None,
            is_on_one_shard: false,
        }
    }
}

/// A deduplication token, and when it was first sent.
struct Token(Mutex<(String, Option<Instant>)>);

impl Token {
    fn renew(&self) {
        *self.0.lock().unwrap() = (fresh_token(), None);
    }

    fn first_sent(&self) -> Option<Instant> {
        self.0.lock().unwrap().1
    }

    fn send(&self) -> String {
        let mut token = self.0.lock().unwrap();
        token.1.get_or_insert_with(Instant::now);
        token.0.clone()
    }
}

impl Delivery {
    pub fn new(context: BatchContext) -> Self {
        Self {
            context,
            is_sending: watch::Sender::new(false),
            rows: 0,
            refused: 0,
            dead: Vec::new(),
        }
    }

    pub async fn run(&mut self, payload: Vec<Payload<EncodedRows>>) {
        let mut parts = Vec::new();
        for payload in payload {
            match payload {
                Payload::Rows(part) => parts.push(part),
                Payload::Dead(letters) => self.dead.extend(letters),
            }
        }
        self.context
            .sink
            .truncates
            .apply(&self.context, &mut parts)
            .await;
        let mut pieces: Vec<_> = by_description(parts)
            .into_iter()
            .map(Piece::new)
            .rev()
            .collect();
        while let Some(piece) = pieces.pop() {
            pieces.extend(self.store(piece).await.into_iter().rev());
        }
        self.store_dead_letters().await;
    }

    async fn insert(&self, table: &Table, body: &Body, token: &Token) -> Result<(), Error> {
        let sink = &self.context.sink;
        let kind = if table.deduplicates {
            InsertKind::Repeatable
        } else {
            InsertKind::Unrepeatable
        };
        let may_lose = table.deduplicates && !table.engine.is_replicated();
        // A plain MergeTree records a token before its part is in place. If the server or its disk fails between
        // the two, the same token would be acknowledged with no rows stored.
        let send = || async {
            if let Some(sent) = token.first_sent().filter(|_| may_lose)
                && sink.client.is_younger_than(|| sent.elapsed()).await?
            {
                token.renew();
            }
            self.is_sending.send_replace(true);
            let answer = sink
                .client
                .insert(Insert {
                    table: &table.name,
                    body,
                    token: &token.send(),
                    kind,
                })
                .await;
            self.is_sending.send_replace(false);
            let Err(error) = answer else { return Ok(()) };
            if may_lose && error.is_of_the_disk() {
                token.renew();
            }
            Err(if table.deduplicates {
                error
            } else {
                error.without_retry_in_view()
            })
        };
        sink.shared.catalog.retry_transient(send).await
    }

    /// Stores a piece, or gives the pieces to store in its place.
    async fn store(
        &mut self,
        Piece {
            parts: piece,
            earlier,
            is_on_one_shard,
        }: Piece,
    ) -> Vec<Piece> {
        let (sink, table) = (self.context.sink.clone(), piece[0].table.clone());
        // In a ReplacingMergeTree a second copy does no harm.
        let is_repeatable =
            sink.is_repeatable.load(Relaxed) && table.engine.family != Family::Replacing;
        let Earlier { token, body } = earlier.unwrap_or_else(|| Earlier {
            token: if is_repeatable {
                content_token(&piece)
            } else {
                fresh_token()
            },
            body: table.body(bytes(&piece)),
        });
        let token = Token(Mutex::new((token, None)));
        // A column for a field that was left out may have been added since the table was read.
        let mut is_doubtful = piece.iter().any(|part| part.left_out);
        let mut refusal: Option<Error> = None;
        loop {
            let has_changed =
                |now: Option<Arc<Table>>| !now.is_some_and(|it| Arc::ptr_eq(&it, &table));
            if is_doubtful
                && sink
                    .shared
                    .catalog
                    .read(&table.name)
                    .await
                    .is_ok_and(has_changed)
            {
                return self
                    .encode_again(piece)
                    .await
                    .into_iter()
                    .map(Piece::new)
                    .collect();
            }
            if let Some(Error {
                class,
                problem,
                code,
                ..
            }) = refusal
            {
                if class == ErrorClass::BadRows && sink.takes_empty_insert(&table).await {
                    if let Some(halves) = halve(&piece) {
                        // A refusal with no code is a proxy's, and no shard saw the rows.
                        let may_be_on_shards = code.is_some() && !is_on_one_shard;
                        let shares = if may_be_on_shards {
                            self.by_shard(&piece, &token).await
                        } else {
                            Vec::new()
                        };
                        let halves = halves.into_iter().map(|parts| Piece {
                            parts,
                            earlier: None,
                            is_on_one_shard,
                        });
                        return if shares.is_empty() {
                            halves.collect()
                        } else {
                            shares
                        };
                    }
                    if sink.may_refuse(&table.name) {
                        self.refused += 1;
                        self.dead.push(piece[0].dead_letter(
                            piece[0].rows[0].0,
                            Cause {
                                stage: Stage::Insert,
                                problem,
                            },
                        ));
                        return Vec::new();
                    }
                }
                self.store_dead_letters().await;
                self.wait_for_repair(&table, class, cannot_insert(&table.name, problem))
                    .await;
            }
            let started = Instant::now();
            refusal = self.insert(&table, &body, &token).await.err();
            if refusal.is_none() {
                if is_repeatable && table.engine.is_plain_merge_tree() && table.deduplicates {
                    self.insert_missing(&table, &piece).await;
                }
                let rows = count_rows(&piece);
                sink.shared
                    .status
                    .board()
                    .inserted(&table.name, rows, started.elapsed());
                self.rows += rows;
                sink.accepted(&table.name);
                return Vec::new();
            }
            is_doubtful = true;
        }
    }

    /// Each shard's share of a refused insert, with the token that the insert had. Empty where there are no shards.
    async fn by_shard(&self, parts: &[EncodedRows], token: &Token) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let (table, rows) = (&parts[0].table, rows(parts));
        for share in shards::shares(&self.context, table, &rows).await {
            let earlier = Some(share.earlier(&rows, &table.order, token.send()));
            let mut has_row = share.has_row.into_iter();
            let mut share = Vec::new();
            for part in parts {
                share.push(
                    part.filter(|_| has_row.next().expect("the server gave each row a shard")),
                );
            }
            share.retain(|part| !part.rows.is_empty());
            pieces.push(Piece {
                parts: share,
                earlier,
                is_on_one_shard: true,
            });
        }
        pieces
    }

    /// An earlier replay may have left its token in the table without its rows.
    async fn insert_missing(&self, table: &Table, parts: &[EncodedRows]) {
        let statement =
            &InlineRows::new(table, &rows(parts), &table.body(bytes(parts))).insert_missing();
        let client = &self.context.sink.client;
        let insert = || async { client.insert_inline(statement, &fresh_token()).await };
        self.context
            .retry_until_ok(insert, |error| cannot_insert(&table.name, error.problem))
            .await;
    }

    async fn wait_for_repair(&self, table: &Table, class: ErrorClass, mut problem: Problem) {
        if class == ErrorClass::BadRows {
            problem.help += "\nto let more dead letters through, send SIGHUP";
        }
        if class != ErrorClass::ViewFailed || table.deduplicates {
            return self.context.pause_and_wait(problem).await;
        }
        problem.help = format!(
            "mend the view, then send SIGHUP. {} holds these rows already and will get them again, since it has no \
             non_replicated_deduplication_window",
            sql::table(&table.name)
        );
        let changed = self.context.sink.changed.notified();
        self.context.block(problem);
        changed.await;
    }

    async fn encode_again(&mut self, piece: Vec<EncodedRows>) -> Vec<Vec<EncodedRows>> {
        loop {
            match encode_again(self.context.sink.shared.clone(), piece.clone()).await {
                Ok((parts, dead)) => {
                    self.refused += dead.len();
                    self.dead.extend(dead);
                    return by_description(parts);
                }
                Err(problem) => self.context.pause_and_wait(problem).await,
            }
        }
    }

    async fn store_dead_letters(&mut self) {
        if !self.dead.is_empty() {
            self.context
                .store_dead_letters(&self.context.sink.pack(&std::mem::take(&mut self.dead)))
                .await;
        }
    }
}

fn bytes(parts: &[EncodedRows]) -> Vec<Bytes> {
    parts.iter().map(|part| part.bytes.clone()).collect()
}

fn rows(parts: &[EncodedRows]) -> Rows {
    Rows {
        header: parts[0].table.header.clone(),
        pieces: bytes(parts),
    }
}

fn count_rows(parts: &[EncodedRows]) -> usize {
    parts.iter().map(|part| part.rows.len()).sum()
}

/// The same for the same rows of the same records.
fn content_token(piece: &[EncodedRows]) -> String {
    let mut hash = Sha256::new();
    for EncodedRows {
        chunk, rows, bytes, ..
    } in piece
    {
        hash.update(chunk.partition.to_string());
        rows.iter()
            .for_each(|(origin, _)| hash.update(chunk.entry(*origin).version().to_le_bytes()));
        hash.update(bytes);
    }
    hash.finalize()
        .iter()
        .fold("wasmhouse-".to_owned(), |token, byte| {
            format!("{token}{byte:02x}")
        })
}

/// None for the rows of a single record.
fn halve(piece: &[EncodedRows]) -> Option<Vec<Vec<EncodedRows>>> {
    if let [part] = piece {
        let origins = Some(part.origins()).filter(|origins| origins.len() > 1)?;
        return Some(
            origins
                .chunks(origins.len().div_ceil(2))
                .map(|half| vec![part.only(half)])
                .collect(),
        );
    }
    Some(
        piece
            .chunks(piece.len().div_ceil(2))
            .map(<[EncodedRows]>::to_vec)
            .collect(),
    )
}
