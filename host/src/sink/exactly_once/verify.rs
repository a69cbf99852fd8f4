//! A plain MergeTree records an insert's token before it puts the part in place. If the server or its disk fails
//! between the two, the repeated insert is acknowledged with no rows stored. So after either, the rows are looked for.

use super::apply::Applier;
use crate::sink::sink::fresh_token;
use std::ops::Range;
use wasmhouse_core::encode::inline_rows::InlineRows;
use wasmhouse_core::schema::Table;
use wasmhouse_core::schema::engine::Family;

/// Each try has a token of its own, and the same one for every instance.
const TRIES: usize = 4;

pub async fn repair_missing_rows(applier: &Applier<'_>, piece: &Range<usize>, token: &str) {
    let (context, name) = (applier.context, &applier.staged_insert.table);
    let Ok(Some(table)) = context.sink.shared.catalog.read(name).await else {
        return;
    };
    if table.engine.is_replicated() {
        return;
    }
    let is_sure = match table.engine.family {
        Family::MergeTree => insert_missing(applier, &table, piece, token).await,
        Family::Replacing => insert_again(applier, &table, piece).await,
        Family::Null => true,
        _ => false,
    };
    let unsure = match (is_sure, table.description.views().next().is_some()) {
        (true, false) => return,
        (true, true) => format!("the views of {name}"),
        (false, _) => name.to_string(),
    };
    let items = &applier.staged_insert.items[piece.clone()];
    let origins = items
        .chunk_by(|a, b| a.source == b.source)
        .take(50)
        .map(|run| {
            let partition = &applier.staged_insert.sources[run[0].source as usize].partition;
            format!(
                "{partition}@{}-{}",
                run[0].at.offset,
                run[run.len() - 1].at.offset
            )
        });
    tracing::error!(
        "ClickHouse or its disk failed during an insert, and whether {unsure} got its rows once cannot be checked\n  \
         help: look there for the rows of {}; replicated tables do not have this doubt",
        origins.collect::<Vec<_>>().join(", ")
    );
}

fn restate<'t>(
    applier: &Applier<'_>,
    table: &'t Table,
    piece: &Range<usize>,
) -> Option<InlineRows<'t>> {
    Some(InlineRows::new(
        table,
        &applier.staged_insert.rows_of(piece.clone()),
        &applier.body(piece).ok()?,
    ))
}

/// None if that cannot be asked.
async fn count_missing(
    applier: &Applier<'_>,
    table: &Table,
    rows: &InlineRows<'_>,
) -> Option<usize> {
    let (sink, query) = (&applier.context.sink, rows.count_missing());
    let answer = sink
        .shared
        .catalog
        .retry_transient(|| sink.client.fetch_inline(&query))
        .await;
    let answer = answer
        .inspect_err(|error| tracing::warn!("cannot look for rows in {}: {error}", table.name))
        .ok()?;
    str::from_utf8(&answer).ok()?.trim().parse().ok()
}

async fn insert_missing(
    applier: &Applier<'_>,
    table: &Table,
    piece: &Range<usize>,
    token: &str,
) -> bool {
    let Some(rows) = restate(applier, table, piece) else {
        return false;
    };
    for attempt in 0..TRIES {
        match count_missing(applier, table, &rows).await {
            Some(0) => return true,
            Some(count) => {
                tracing::warn!(
                    "{} acknowledged {count} rows that it did not store; inserting them",
                    table.name
                )
            }
            None => return false,
        }
        let (statement, token) = (
            &rows.insert_missing(),
            &format!("{token}-missing-{attempt}"),
        );
        applier
            .context
            .retry_until_ok(
                || applier.context.sink.client.insert_inline(statement, token),
                |error| error.problem,
            )
            .await;
    }
    false
}

/// Here a row may be missing because a newer one replaced it, and a second copy does no harm.
async fn insert_again(applier: &Applier<'_>, table: &Table, piece: &Range<usize>) -> bool {
    // Views would get the rows twice, and in a table of one partition any row shows that the part is there.
    if table.description.views().next().is_some()
        && table.description.storage().partition_key.is_empty()
        && let Some(rows) = restate(applier, table, piece)
    {
        let all = applier.staged_insert.count_rows(piece.clone());
        if count_missing(applier, table, &rows)
            .await
            .is_some_and(|missing| missing < all)
        {
            return true;
        }
    }
    let insert = || async { applier.insert(Some(table), piece, &fresh_token()).await };
    applier
        .context
        .retry_until_ok(insert, |error| error.problem)
        .await;
    true
}
