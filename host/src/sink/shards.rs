//! Asks ClickHouse which shard of a Distributed table each row of a refused insert goes to.

use super::context::BatchContext;
use crate::clickhouse::{Error, ErrorClass};
use std::collections::BTreeSet;
use wasmhouse_core::config::Delivery;
use wasmhouse_core::encode::binary::Rows;
use wasmhouse_core::encode::inline_rows::InlineRows;
use wasmhouse_core::encode::native::{Body, RowOrder};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::schema::{Table, dedup};

/// The rows that go to one shard.
pub struct Share {
    pub shard: usize,
    /// For each row of the insert, whether it is one of them.
    pub has_row: Vec<bool>,
}

impl Share {
    /// The blocks that the shard got of the insert of `rows`. It knows a repeat only if these are sent again.
    pub fn body(&self, rows: &Rows, order: &RowOrder) -> Body {
        let body = Body::of_some(rows, order, |row| self.has_row[row]);
        body.expect("its shards were found from the same rows")
    }
}

/// Empty where dividing by shard is of no use: the rows go to one shard or to any, or they were refused before any
/// shard saw them.
///
/// Under exactly-once it retries until it knows. Under at-least-once, where rows may repeat, it is also empty if the
/// server will not say.
pub async fn shares(context: &BatchContext, table: &Table, rows: &Rows) -> Vec<Share> {
    let shards = shard_of_each_row(context, table, rows)
        .await
        .unwrap_or_default();
    let used: BTreeSet<_> = shards.iter().copied().collect();
    if used.len() < 2 {
        return Vec::new();
    }
    let share = |shard: usize| Share {
        shard,
        has_row: shards.iter().map(|of_row| *of_row == shard).collect(),
    };
    used.into_iter().map(share).collect()
}

async fn shard_of_each_row(
    context: &BatchContext,
    table: &Table,
    rows: &Rows,
) -> Option<Vec<usize>> {
    let target = table.distributed_target()?;
    if target.sharding_key.is_empty()
        || dedup::is_volatile(&target.sharding_key, &table.description)
    {
        return None;
    }
    let body = Body::new(rows, &RowOrder::STRICT)?;
    let client = &context.store.client;
    let may_repeat = context.store.delivery == Delivery::AtLeastOnce;
    let explain = |error: Error| {
        let Problem { text, help, .. } = &error.problem;
        error.problem.reworded(
            format!(
                "{} refuses a row, and its shard cannot be found: {text}",
                table.name
            ),
            help,
        )
    };

    let ask_weights = || async {
        match client.shard_weights(&target.cluster).await {
            Err(error) if may_repeat && error.is_denied() => Ok(Vec::new()),
            answer => answer,
        }
    };
    let weights = context.retry_until_ok(ask_weights, explain).await;
    if weights.len() < 2 {
        return None;
    }

    let total_weight = weights.iter().copied().map(u64::from).sum();
    let query =
        InlineRows::new(table, rows, &body).sharding_slots(&target.sharding_key, total_weight);
    let ask_slots = || async {
        match client.fetch_inline(&query).await {
            Ok(slots) => Ok(Some(slots)),
            // The insert failed on the same values, before it came to the shards.
            Err(error) if error.is_of_the_values() => Ok(None),
            Err(error) if may_repeat && error.class != ErrorClass::Transient => Ok(None),
            Err(error) => Err(error),
        }
    };
    let slots = context.retry_until_ok(ask_slots, explain).await?;
    let slots = String::from_utf8_lossy(&slots);
    let shards = slots
        .lines()
        .map(|slot| shard_of(slot.parse().unwrap_or(0), &weights));
    Some(shards.collect())
}

/// Each shard has as many slots as its weight, in the order of the shards.
fn shard_of(mut slot: u32, weights: &[u32]) -> usize {
    for (shard, &weight) in weights.iter().enumerate() {
        if slot < weight {
            return shard;
        }
        slot -= weight;
    }
    weights.len()
}

#[cfg(test)]
mod tests {
    #[test]
    fn slots_are_dealt_out_by_weight() {
        let shards = [0, 1, 2, 3, 4].map(|slot| super::shard_of(slot, &[2, 0, 3]));
        assert_eq!(shards, [0, 0, 2, 2, 2]);
    }
}
