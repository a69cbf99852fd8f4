//! Tells which shard of a Distributed table each row goes to.
//!
//! When one shard refuses a row, the others may have stored their share, and halves with new tokens would store it
//! again. So a refused insert is first divided by shard, and each share is sent with the token that it had.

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
    /// For each row, whether it is one of them.
    pub has_row: Vec<bool>,
}

/// An insert as a shard may have stored it already.
pub struct Earlier {
    pub token: String,
    pub body: Body,
}

impl Share {
    /// Its part of the insert of `rows`.
    pub fn earlier(&self, rows: &Rows, order: &RowOrder, token: String) -> Earlier {
        let body = Body::of_some(rows, order, |row| self.has_row[row]);
        Earlier {
            token,
            body: body.expect("its shards were found from the same rows"),
        }
    }
}

/// Empty where dividing by shard is of no use: the rows go to one shard or to any, or they were refused before any
/// shard saw them.
pub async fn shares(context: &BatchContext, table: &Table, rows: &Rows) -> Vec<Share> {
    let Some(target) = table.distributed_target() else {
        return Vec::new();
    };
    if target.sharding_key.is_empty()
        || dedup::is_volatile(&target.sharding_key, &table.description)
    {
        return Vec::new();
    }
    let Some(body) = Body::new(rows, &RowOrder::STRICT) else {
        return Vec::new();
    };
    let client = &context.sink.client;
    let explain = |error: Error| {
        let text = format!(
            "{} refuses a row, and its shard cannot be found: {}",
            table.name, error.problem.text
        );
        Problem::new(text, error.problem.help)
    };
    let may_repeat = context.sink.shared.config.delivery == Delivery::AtLeastOnce;
    let ask = || async {
        match client.shard_weights(&target.cluster).await {
            Err(error) if error.is_denied() && may_repeat => Ok(Vec::new()),
            answer => answer,
        }
    };
    let weights = context.retry_until_ok(ask, explain).await;
    if weights.len() < 2 {
        return Vec::new();
    }
    let total_weight = weights.iter().copied().map(u64::from).sum();
    let query =
        InlineRows::new(table, rows, &body).sharding_slots(&target.sharding_key, total_weight);
    let ask = || async {
        match client.fetch_inline(&query).await {
            Err(error)
                if error.is_of_the_values()
                    || may_repeat && error.class != ErrorClass::Transient =>
            {
                Ok(Default::default())
            }
            answer => answer,
        }
    };
    let slots = context.retry_until_ok(ask, explain).await;
    let slots = String::from_utf8_lossy(&slots);
    let shards: Vec<_> = slots
        .lines()
        .map(|slot| shard_of(slot.parse().unwrap_or(0), &weights))
        .collect();
    let used = BTreeSet::from_iter(shards.iter().copied());
    if used.len() < 2 {
        return Vec::new();
    }
    used.into_iter()
        .map(|shard| Share {
            shard,
            has_row: shards.iter().map(|of| *of == shard).collect(),
        })
        .collect()
}

/// Each shard has as many slots as its weight, in the order of the shards.
fn shard_of(mut slot: u32, weights: &[u32]) -> usize {
    for (shard, weight) in weights.iter().enumerate() {
        match slot.checked_sub(*weight) {
            Some(rest) => slot = rest,
            None => return shard,
        }
    }
    weights.len()
}

#[cfg(test)]
mod tests {
    #[test]
    fn slots_are_dealt_out_by_weight() {
        assert_eq!(
            [0, 1, 2, 3, 4].map(|slot| super::shard_of(slot, &[2, 0, 3])),
            [0, 0, 2, 2, 2]
        );
    }
}
