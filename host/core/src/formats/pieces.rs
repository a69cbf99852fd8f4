//! The deduplication tokens of a staged insert's pieces, and the outbox's notes on them.
//!
//! A batch may be finished by a later release than the one that began it, so these strings are part of the outbox's
//! format.

use crate::delivery::isolate::Progress;
use crate::record::BatchName;
use std::collections::BTreeSet;
use std::ops::Range;

/// Names some records of a staged insert.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PieceName {
    /// The insert's index in its batch. For a shard's share, also the piece that it was cut from, and the shard.
    label: String,
    /// Indexes into the items of the insert, or of the share.
    pub items: Range<usize>,
}

impl PieceName {
    pub fn whole(insert: usize, items: usize) -> Self {
        Self {
            label: insert.to_string(),
            items: 0..items,
        }
    }

    pub fn halves(&self) -> [Self; 2] {
        let Range { start, end } = self.items;
        let middle = start.midpoint(end);
        [start..middle, middle..end].map(|items| Self {
            label: self.label.clone(),
            items,
        })
    }

    /// The share of this piece that goes to `shard`, and has so many items.
    pub fn share(&self, shard: usize, items: usize) -> Self {
        let Range { start, end } = self.items;
        Self {
            label: format!("{}/{start}..{end}/{shard}", self.label),
            items: 0..items,
        }
    }

    /// What remains of this piece when so many of its items are sifted out.
    pub fn without(&self, sifted: usize) -> Self {
        let Range { start, end } = self.items;
        Self {
            label: format!("{}/{start}..{end}/rest", self.label),
            items: 0..self.items.len() - sifted,
        }
    }

    pub fn token(&self, batch: BatchName) -> String {
        let Range { start, end } = self.items;
        format!("wasmhouse-{batch}-{}-{start}..{end}", self.label)
    }

    /// None for a piece that is untried, which no note says.
    pub fn note(&self, progress: &Progress) -> Option<String> {
        let Range { start, end } = self.items;
        let piece = format!("{} {start}..{end}", self.label);
        Some(match progress {
            Progress::Untried => return None,
            Progress::Halved => format!("split {piece}"),
            Progress::DividedByShard => format!("shards {piece}"),
            Progress::Done => format!("done {piece}"),
            Progress::Sifted(bad) => {
                let indexes: Vec<_> = bad.iter().map(usize::to_string).collect();
                format!("sifted {piece} {}", indexes.join(","))
            }
        })
    }

    /// The furthest that any of a batch's notes says this piece has got.
    pub fn progress(&self, notes: &BTreeSet<String>) -> Progress {
        for progress in [Progress::Done, Progress::Halved, Progress::DividedByShard] {
            if self
                .note(&progress)
                .is_some_and(|note| notes.contains(&note))
            {
                return progress;
            }
        }
        self.sifted(notes)
            .map_or(Progress::Untried, Progress::Sifted)
    }

    fn sifted(&self, notes: &BTreeSet<String>) -> Option<Vec<usize>> {
        let start = self.note(&Progress::Sifted(Vec::new()))?;
        let indexes = notes.range(start.clone()..).next()?.strip_prefix(&start)?;
        indexes.split(',').map(|index| index.parse().ok()).collect()
    }
}

/// The token with which rows that an insert lost are inserted. Each try has its own, and the same in every instance.
pub fn repair_token(token: &str, attempt: usize) -> String {
    format!("{token}-missing-{attempt}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_notes_are_spelled_as_released() {
        let batch = BatchName::parse("2a").unwrap();
        let whole = PieceName::whole(2, 5);
        let [first, second] = whole.halves();
        let share = second.share(1, 2);
        let token = "wasmhouse-0000000000000000000000000000002a-2-0..2";
        assert_eq!(first.token(batch), token);
        assert_eq!(repair_token(token, 1), format!("{token}-missing-1"));

        let notes = [
            "split 2 0..5",
            "done 2 0..2",
            "shards 2 2..5",
            "done 2/2..5/1 0..2",
        ];
        let notes = notes.map(String::from).into();
        assert_eq!(whole.progress(&notes), Progress::Halved);
        assert_eq!(first.progress(&notes), Progress::Done);
        assert_eq!(second.progress(&notes), Progress::DividedByShard);
        assert_eq!(share.progress(&notes), Progress::Done);
        assert_eq!(second.share(0, 1).progress(&notes), Progress::Untried);
    }

    #[test]
    fn a_sifted_piece_is_found_again_from_its_note() {
        let piece = PieceName::whole(0, 10);
        let notes = ["sifted 0 0..10 1,4,9", "sifted 0 0..100 5"]
            .map(String::from)
            .into();
        assert_eq!(piece.progress(&notes), Progress::Sifted(vec![1, 4, 9]));
        assert_eq!(PieceName::whole(0, 1).progress(&notes), Progress::Untried);
        assert_eq!(
            piece.without(3).note(&Progress::Done).unwrap(),
            "done 0/0..10/rest 0..7"
        );
    }
}
