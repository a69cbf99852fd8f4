//! While a committed batch is applied, decides which of its partitions may go on to their next batch.
//!
//! Usually all go on together. If one table is slow or blocked, the partitions that do not feed it go on alone.

use crate::record::Partition;
use std::collections::BTreeMap;

pub struct Handback {
    /// The batch's partitions that this process owns.
    ours: Vec<Partition>,
    /// The inserts that are not stored yet, by index, each with the partitions that fed it.
    pending: BTreeMap<usize, Vec<Partition>>,
    /// The inserts that are stored, and have no note that says so.
    unnoted: Vec<usize>,
    /// Whether the batch was read from the outbox. Some of its partitions may then be another instance's.
    is_recovered: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Released {
    /// The inserts to note as done first. The batch outlives these partitions' commits, and its next owner may come
    /// to it when the tables have forgotten its tokens.
    pub to_note: Vec<usize>,
    pub partitions: Vec<Partition>,
}

impl Handback {
    /// `inserts` has, for each insert of the batch, the partitions that fed it. Those that none of ours fed are left
    /// to their partitions' owners.
    pub fn new(
        ours: Vec<Partition>,
        inserts: impl IntoIterator<Item = Vec<Partition>>,
        is_recovered: bool,
    ) -> Self {
        let pending = inserts
            .into_iter()
            .enumerate()
            .filter(|(_, fed_by)| fed_by.iter().any(|partition| ours.contains(partition)))
            .collect();
        Self {
            ours,
            pending,
            unnoted: Vec::new(),
            is_recovered,
        }
    }

    /// The inserts that this process still has to store, in order.
    pub fn pending(&self) -> impl Iterator<Item = usize> {
        self.pending.keys().copied()
    }

    pub fn is_complete(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn stored(&mut self, insert: usize) {
        self.pending.remove(&insert);
        self.unnoted.push(insert);
    }

    /// The partitions that may go on now. Until it `is_late`, they wait for each other, which saves the notes.
    pub fn release(&mut self, is_late: bool) -> Option<Released> {
        if !self.is_complete() && !is_late {
            return None;
        }
        let mut to_note = std::mem::take(&mut self.unnoted);
        if self.is_complete() && !self.is_recovered {
            // All partitions that name the batch are ours, and their next commit ends it.
            to_note.clear();
        }
        let is_held = |partition: &Partition| {
            self.pending
                .values()
                .any(|fed_by| fed_by.contains(partition))
        };
        let mut partitions = self.ours.clone();
        partitions.retain(|partition| !is_held(partition));
        Some(Released {
            to_note,
            partitions,
        })
    }
}
