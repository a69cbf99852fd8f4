//! One exactly-once round: stage the batch, wait for its commit, and apply it. Or read one back that was committed.

use super::apply::{Applier, Committed, done};
use super::outbox::OutboxTable;
use crate::runtime::Event;
use crate::sink::context::Errand;
use crate::sink::reencode::{by_description, encode_again};
use crate::transform::encoded_rows::Part;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use wasmhouse_core::delivery::{Cargo, Round};
use wasmhouse_core::formats::outbox::{Item, Parcel, Staged};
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

pub async fn run(outbox: Arc<OutboxTable>, round: Round<Part>, committed: oneshot::Receiver<()>) {
    let Round {
        id,
        name,
        partitions,
        cargo,
    } = round;
    let (errand, is_recovered) = (
        Errand::new(outbox.sink.clone(), id, partitions.clone()),
        cargo.is_none(),
    );
    outbox.own.lock().unwrap().insert(name);
    *outbox.last_used.lock().unwrap() = Instant::now();
    let _claim = Claim(outbox.clone(), name);
    let staged = match cargo {
        Some(cargo) => {
            let staged = Staged {
                parcels: pack(&errand, cargo).await,
                partitions,
                ..Staged::default()
            };
            outbox.stage(&errand, name, &staged).await;
            errand.tell(Event::Staged(id));
            if committed.await.is_err() {
                return;
            }
            staged
        }
        None => {
            tracing::info!("finishing the batch {name}, which was committed before");
            // Even if we applied it, some of its partitions may now be another's.
            outbox.applied.lock().unwrap().remove(&name);
            outbox.fetch(&errand, name).await
        }
    };
    apply(
        &errand,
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

async fn pack(errand: &Errand, cargo: Vec<Cargo<Part>>) -> Vec<Parcel> {
    let (mut tables, mut dead) = (BTreeMap::<TableName, Vec<Part>>::new(), Vec::new());
    for cargo in cargo {
        match cargo {
            Cargo::Rows(part) => tables
                .entry(part.table.name.clone())
                .or_default()
                .push(part),
            Cargo::Dead(letters) => dead.extend(letters),
        }
    }
    let mut parcels = Vec::new();
    for mut parts in tables.into_values() {
        errand.sink.truncates.apply(errand, &mut parts).await;
        for piece in by_description(parts) {
            let pieces = by_description(refresh(errand, piece, &mut dead).await);
            parcels.extend(pieces.iter().map(|piece| parcel(piece)));
        }
    }
    parcels.extend((!dead.is_empty()).then(|| errand.sink.pack(&dead)));
    parcels
}

/// Encodes again for a table that has changed. After the commit that is too late, since the chain may then differ.
async fn refresh(errand: &Errand, piece: Vec<Part>, dead: &mut Vec<DeadLetter>) -> Vec<Part> {
    let (shared, table) = (&errand.sink.shared, &piece[0].table);
    let now = match piece.iter().any(|part| part.left_out) {
        true => shared.catalog.read(&table.name).await.unwrap_or_default(),
        false => shared.catalog.known(&table.name),
    };
    if now.is_some_and(|now| now.header != table.header)
        && let Ok((parts, refused)) = encode_again(shared.clone(), piece.clone()).await
    {
        errand.tell(Event::Counted {
            rows: 0,
            refused: refused.len(),
        });
        dead.extend(refused);
        return parts;
    }
    piece
}

fn parcel(piece: &[Part]) -> Parcel {
    let table = &piece[0].table;
    let mut parcel = Parcel::new(
        table.name.clone(),
        table.header.clone(),
        Some(table.order.clone()),
    );
    for Part {
        chunk,
        generation,
        bytes,
        rows,
        ..
    } in piece
    {
        let (source, mut start) = (parcel.source(&chunk.partition, generation.id), 0);
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            let (origin, end) = rows[rows.len() - 1];
            parcel.items.push(Item {
                source,
                at: chunk.entry(origin).cursor(),
                rows: rows.len() as u32,
                bytes: end - start,
            });
            start = end;
        }
        parcel.rows.push(bytes.slice(..start as usize));
    }
    parcel
}

/// Applies the parcels that our partitions fed: each table's in order, and the tables side by side.
async fn apply(errand: &Errand, batch: Arc<Committed>) {
    let parcels = &batch.staged.parcels;
    let is_ours = |parcel: &Parcel| {
        parcel
            .sources
            .iter()
            .any(|source| errand.partitions.contains(&source.partition))
    };
    let mut pending: Vec<_> = (0..parcels.len())
        .filter(|&index| is_ours(&parcels[index]))
        .collect();
    let mut tasks = JoinSet::new();
    for indexes in pending
        .chunk_by(|a, b| parcels[*a].table == parcels[*b].table)
        .map(<[usize]>::to_vec)
    {
        let partitions = indexes
            .iter()
            .flat_map(|&index| batch.staged.parcels[index].partitions())
            .collect();
        let (errand, batch) = (
            Errand {
                partitions,
                ..errand.clone()
            },
            batch.clone(),
        );
        tasks.spawn(async move {
            for &index in &indexes {
                Applier::new(&errand, &batch, index).run().await;
            }
            indexes
        });
    }
    let (deadline, mut unnoted) = (tokio::time::Instant::now() + TOGETHER, Vec::new());
    loop {
        let is_late = tokio::time::Instant::now() >= deadline;
        if tasks.is_empty() && !batch.is_recovered {
            batch.outbox.applied.lock().unwrap().insert(batch.name);
            return errand.tell(Event::Applied(errand.batch, errand.partitions.clone()));
        }
        if is_late || tasks.is_empty() {
            // The batch stays named by others, and they may come to it when the tables have forgotten its tokens.
            for index in std::mem::take(&mut unnoted) {
                let parcel: &Parcel = &parcels[index];
                batch
                    .outbox
                    .note(errand, batch.name, &done(index, &(0..parcel.items.len())))
                    .await;
            }
            let held: Vec<_> = pending
                .iter()
                .flat_map(|&index| parcels[index].partitions())
                .collect();
            errand.tell(Event::Applied(
                errand.batch,
                errand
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
