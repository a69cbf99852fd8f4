//! One exactly-once round: stage the batch, wait for its commit, and apply it. Or read one back that was committed.

use super::apply::{Applier, Committed, done};
use super::outbox::OutboxTable;
use crate::runtime::Event;
use crate::sink::context::BatchContext;
use crate::sink::reencode::{by_description, encode_again};
use crate::transform::encoded_rows::EncodedRows;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use wasmhouse_core::delivery::{Payload, Transaction};
use wasmhouse_core::formats::outbox::{Item, Staged, StagedInsert};
use wasmhouse_core::record::{BatchName, DeadLetter, TableName};

/// After this, partitions whose tables are done go on without waiting for the others.
const TOGETHER: Duration = Duration::from_secs(1);

/// Keeps the sweep away from a batch for as long as its task lives.
struct Claim(Arc<OutboxTable>, BatchName);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.own.lock().unwrap().remove(&self.1);
    }
}

pub async fn run(
    outbox: Arc<OutboxTable>,
    transaction: Transaction<EncodedRows>,
    committed: oneshot::Receiver<()>,
) {
    let Transaction {
        id,
        name,
        partitions,
        payload,
    } = transaction;
    let (context, is_recovered) = (
        BatchContext::new(outbox.sink.clone(), id, partitions.clone()),
        payload.is_none(),
    );
    outbox.own.lock().unwrap().insert(name);
    *outbox.last_used.lock().unwrap() = Instant::now();
    let _claim = Claim(outbox.clone(), name);
    let staged = match payload {
        Some(payload) => {
            let staged = Staged {
                inserts: pack(&context, payload).await,
                partitions,
                ..Staged::default()
            };
            outbox.stage(&context, name, &staged).await;
            context.send_event(Event::Staged(id));
            if committed.await.is_err() {
                return;
            }
            staged
        }
        None => {
            tracing::info!("finishing the batch {name}, which was committed before");
            // Even if we applied it, some of its partitions may now be another's.
            outbox.applied.lock().unwrap().remove(&name);
            outbox.fetch(&context, name).await
        }
    };
    apply(
        &context,
        Arc::new(Committed {
            outbox,
            name,
            staged,
            is_recovered,
            since: Instant::now(),
        }),
    )
    .await;
}

async fn pack(context: &BatchContext, payload: Vec<Payload<EncodedRows>>) -> Vec<StagedInsert> {
    let (mut tables, mut dead) = (BTreeMap::<TableName, Vec<EncodedRows>>::new(), Vec::new());
    for payload in payload {
        match payload {
            Payload::Rows(part) => tables
                .entry(part.table.name.clone())
                .or_default()
                .push(part),
            Payload::Dead(letters) => dead.extend(letters),
        }
    }
    let mut inserts = Vec::new();
    for mut parts in tables.into_values() {
        context.sink.truncates.apply(context, &mut parts).await;
        for piece in by_description(parts) {
            let pieces = by_description(refresh(context, piece, &mut dead).await);
            inserts.extend(pieces.iter().map(|piece| staged_insert(piece)));
        }
    }
    inserts.extend((!dead.is_empty()).then(|| context.sink.pack(&dead)));
    inserts
}

/// Encodes again for a table that has changed. After the commit that is too late, since the chain may then differ.
async fn refresh(
    context: &BatchContext,
    piece: Vec<EncodedRows>,
    dead: &mut Vec<DeadLetter>,
) -> Vec<EncodedRows> {
    let (shared, table) = (&context.sink.shared, &piece[0].table);
    let now = match piece.iter().any(|part| part.left_out) {
        true => shared.catalog.read(&table.name).await.unwrap_or_default(),
        false => shared.catalog.known(&table.name),
    };
    if now.is_some_and(|now| now.header != table.header)
        && let Ok((parts, refused)) = encode_again(shared.clone(), piece.clone()).await
    {
        context.send_event(Event::Counted {
            rows: 0,
            refused: refused.len(),
        });
        dead.extend(refused);
        return parts;
    }
    piece
}

fn staged_insert(piece: &[EncodedRows]) -> StagedInsert {
    let table = &piece[0].table;
    let mut staged_insert = StagedInsert::new(
        table.name.clone(),
        table.header.clone(),
        Some(table.order.clone()),
    );
    for EncodedRows {
        chunk,
        generation,
        bytes,
        rows,
        ..
    } in piece
    {
        let (source, mut start) = (staged_insert.source(&chunk.partition, generation.id), 0);
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            let (origin, end) = rows[rows.len() - 1];
            staged_insert.items.push(Item {
                source,
                at: chunk.entry(origin).cursor(),
                rows: rows.len() as u32,
                bytes: end - start,
            });
            start = end;
        }
        staged_insert.rows.push(bytes.slice(..start as usize));
    }
    staged_insert
}

/// Applies the parcels that our partitions fed: each table's in order, and the tables side by side.
async fn apply(context: &BatchContext, batch: Arc<Committed>) {
    let inserts = &batch.staged.inserts;
    let is_ours = |staged_insert: &StagedInsert| {
        staged_insert
            .sources
            .iter()
            .any(|source| context.partitions.contains(&source.partition))
    };
    let mut pending: Vec<_> = (0..inserts.len())
        .filter(|&index| is_ours(&inserts[index]))
        .collect();
    let mut tasks = JoinSet::new();
    for indexes in pending
        .chunk_by(|a, b| inserts[*a].table == inserts[*b].table)
        .map(<[usize]>::to_vec)
    {
        let partitions = indexes
            .iter()
            .flat_map(|&index| batch.staged.inserts[index].partitions())
            .collect();
        let (context, batch) = (
            BatchContext {
                partitions,
                ..context.clone()
            },
            batch.clone(),
        );
        tasks.spawn(async move {
            for &index in &indexes {
                Applier::new(&context, &batch, index).run().await;
            }
            indexes
        });
    }
    let (deadline, mut unnoted) = (tokio::time::Instant::now() + TOGETHER, Vec::new());
    loop {
        let is_late = tokio::time::Instant::now() >= deadline;
        if tasks.is_empty() && !batch.is_recovered {
            batch.outbox.applied.lock().unwrap().insert(batch.name);
            return context.send_event(Event::Applied(context.batch, context.partitions.clone()));
        }
        if is_late || tasks.is_empty() {
            // The batch stays named by others, and they may come to it when the tables have forgotten its tokens.
            for index in std::mem::take(&mut unnoted) {
                let staged_insert: &StagedInsert = &inserts[index];
                batch
                    .outbox
                    .note(
                        context,
                        batch.name,
                        &done(index, &(0..staged_insert.items.len())),
                    )
                    .await;
            }
            let held: Vec<_> = pending
                .iter()
                .flat_map(|&index| inserts[index].partitions())
                .collect();
            context.send_event(Event::Applied(
                context.batch,
                context
                    .partitions
                    .iter()
                    .filter(|it| !held.contains(it))
                    .cloned()
                    .collect(),
            ));
        }
        tokio::select! {
            joined = tasks.join_next() => {
                let Some(joined) = joined else { return };
                let indexes = joined.expect("applying does not panic");
                pending.retain(|index| !indexes.contains(index));
                unnoted.extend(indexes);
            }
            () = tokio::time::sleep_until(deadline), if !is_late => {}
        }
    }
}
