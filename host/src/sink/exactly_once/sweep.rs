//! Removes what finished and abandoned batches leave behind: their rows in the outbox, and their nodes in Keeper.

use super::outbox::OutboxTable;
use crate::clickhouse::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::record::BatchName;
use wasmhouse_core::schema::engine::Replication;

/// A batch that no commit has named after this long never will be: its owner has died or been put out of the group.
const ORPHAN_AFTER_SECONDS: u32 = 600;
const ORPHANS_EVERY: Duration = Duration::from_secs(300);
const FORGET_EVERY: Duration = Duration::from_secs(15);
/// With no round for this long there is nothing new to sweep, and a query would keep an idle service awake.
const IDLE_AFTER: Duration = Duration::from_secs(1000);
const FORGET_AT_ONCE: usize = 200;
const CANNOT_FORGET: u32 = 716;

/// Runs for as long as the process does.
pub async fn run(table: Arc<OutboxTable>) {
    let mut orphans_due = Instant::now();
    let mut is_in_keeper = false;
    loop {
        let is_idle = table.last_used.lock().unwrap().elapsed() > IDLE_AFTER;
        if !is_idle && orphans_due <= Instant::now() {
            // With no outbox there is nothing to sweep, and with no answer this is tried again shortly.
            if let Ok(description) = table.sink.client.describe(&table.outbox.table).await {
                orphans_due = Instant::now() + ORPHANS_EVERY;
                is_in_keeper = description
                    .as_ref()
                    .is_some_and(|it| it.engine().replication == Replication::Keeper);
                if description.is_some() {
                    remove_orphans(&table).await;
                }
            }
        }
        if !is_idle
            && is_in_keeper
            && let Err(error) = forget_dropped(&table).await
            && error.is_denied()
        {
            table
                .sink
                .shared
                .notices
                .warn_once(format!("each batch leaves a node in Keeper: {error}"));
        }
        tokio::time::sleep(FORGET_EVERY).await;
    }
}

async fn remove_orphans(table: &OutboxTable) {
    let query = table.outbox.older_than(ORPHAN_AFTER_SECONDS);
    let old = table
        .sink
        .client
        .fetch(&query, "TabSeparated")
        .await
        .unwrap_or_default();
    let mut old: Vec<_> = String::from_utf8_lossy(&old)
        .lines()
        .filter_map(BatchName::parse)
        .collect();
    old.retain(|name| !table.own.lock().unwrap().contains(name));
    for name in old {
        if let Err(error) = table.drop_unless_named(name).await {
            tracing::warn!("cannot sweep the batch {name} from the outbox: {error}");
            break;
        }
    }
}

/// A dropped partition keeps its node under `block_numbers` until it is forgotten, and that can be done only after the
/// server has deleted its parts. So the nodes are listed, which also finds those of crashes and earlier releases.
async fn forget_dropped(table: &OutboxTable) -> Result<(), Error> {
    let client = &table.sink.client;
    let barrier = client.barrier(&table.outbox.table, None).await?;
    let Some(barrier) = barrier.filter(|barrier| barrier.is_certain) else {
        return Ok(());
    };
    let query = table
        .outbox
        .dropped_partitions(&barrier.source.is_caught_up);
    let listed = client.fetch_after(&barrier, &query, "TabSeparated").await?;
    let listed = String::from_utf8_lossy(&listed);
    for mut ids in listed.lines().collect::<Vec<_>>().chunks(FORGET_AT_ONCE) {
        while !ids.is_empty() {
            let Err(error) = client.execute(&table.outbox.forget_statement(ids)).await else {
                break;
            };
            // It names one that still has parts, or that another instance has just forgotten. Those before it are older.
            match ids.iter().position(|id| error.problem.text.contains(id)) {
                Some(first) if error.code == Some(CANNOT_FORGET) => ids = &ids[..first],
                _ => return Err(error),
            }
        }
    }
    Ok(())
}
