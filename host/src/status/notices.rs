//! Tells the user of things that did not stop a record, each once, and counts them.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wasmhouse_core::encode::Notes;
use wasmhouse_core::record::DeadLetter;
use wasmhouse_core::throttle::Throttle;

/// Records whose field names never repeat must not fill the memory or the log.
const MAX_WARNINGS: usize = 1000;

#[derive(Default)]
pub struct Notices {
    said: Mutex<HashSet<String>>,
    dead_letters: Throttle,
    pub fields_without_column: AtomicU64,
    pub dates_replaced: AtomicU64,
}

impl Notices {
    pub fn warn_once(&self, warning: String) {
        let mut said = self.said.lock().unwrap();
        if said.len() < MAX_WARNINGS && !said.contains(&warning) {
            tracing::warn!("{warning}");
            said.insert(warning);
        }
    }

    pub fn take(&self, notes: Notes) {
        notes
            .warnings
            .into_iter()
            .for_each(|warning| self.warn_once(warning));
        self.fields_without_column
            .fetch_add(notes.fields_without_column, Relaxed);
        self.dates_replaced.fetch_add(notes.dates_replaced, Relaxed);
    }

    pub fn dead_letter(&self, letter: &DeadLetter) {
        if self.dead_letters.allows("dead letters") {
            tracing::warn!("dead letter {letter}");
        }
    }
}
