//! The limit on dead letters in a row. It keeps a broken deploy from turning a whole topic into dead letters.

use std::collections::HashMap;
use std::hash::Hash;

/// The dead letters since the last stored record. The ledger counts them by topic, and the sink by table.
pub struct Streaks<K> {
    limit: usize,
    lengths: HashMap<K, usize>,
}

impl<K: Clone + Eq + Hash> Streaks<K> {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            lengths: HashMap::new(),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Adds as many of `letters` as the limit allows, and returns how many that is.
    pub fn admit(&mut self, key: &K, letters: usize) -> usize {
        let length = self.lengths.entry(key.clone()).or_default();
        let admitted = letters.min(self.limit.saturating_sub(*length));
        *length += admitted;
        admitted
    }

    /// A record was stored, and `letters_since` dead letters have followed it.
    pub fn restart(&mut self, key: &K, letters_since: usize) {
        if letters_since == 0 {
            self.lengths.remove(key);
        } else {
            self.lengths.insert(key.clone(), letters_since);
        }
    }

    pub fn clear(&mut self) {
        self.lengths.clear();
    }
}
