//! The step before any insert or staging, under both deliveries: it sorts a batch by table, and applies truncates.

use super::context::BatchContext;
use super::truncates::Truncates;
use super::uniform::{Uniform, by_description};
use crate::transform::EncodedRows;
use std::collections::BTreeMap;
use wasmhouse_core::delivery::Payload;
use wasmhouse_core::record::{DeadLetter, TableName};

pub struct Prepared {
    /// Each goes in one insert. Those of a table are next to each other, and in order.
    pub inserts: Vec<Uniform>,
    pub dead: Vec<DeadLetter>,
}

/// All that it does can be repeated, so it need not wait for a commit.
pub async fn prepare(
    context: &BatchContext,
    truncates: &Truncates,
    payload: Vec<Payload<EncodedRows>>,
) -> Prepared {
    let mut tables = BTreeMap::<TableName, Vec<EncodedRows>>::new();
    let mut dead = Vec::new();
    for payload in payload {
        match payload {
            Payload::Rows(rows) => tables
                .entry(rows.table.name.clone())
                .or_default()
                .push(rows),
            Payload::Dead(letters) => dead.extend(letters),
        }
    }
    let mut inserts = Vec::new();
    for mut chunks in tables.into_values() {
        truncates.apply(context, &chunks).await;
        truncates.remove_older_rows(&mut chunks);
        inserts.extend(by_description(chunks));
    }
    Prepared { inserts, dead }
}
