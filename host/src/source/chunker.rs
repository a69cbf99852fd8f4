//! Gathers each partition's records into chunks, and stamps them with their version.

use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::decode::Prefixes;
use wasmhouse_core::record::{ByPartition, Chunk, Cursor, Partition, Record};

/// A timestamp further ahead of our clock than this is a mistake, which must not freeze the high mark for years.
const FUTURE_MS: i64 = 24 * 3600 * 1000;

#[derive(Default)]
pub struct Inlet {
    open: Option<Chunk>,
    /// After the last record that was taken.
    next: Cursor,
    room: usize,
    prefixes: [Prefixes; 2],
    /// The offset that has to come again. Until the source has gone back to it, records are ignored.
    pub rewind: Option<i64>,
    pub is_paused: bool,
    pub is_given_up: bool,
}

/// A step of a partition, in order: a chunk, or none where offsets without records were passed.
pub struct Sealed {
    pub partition: Partition,
    pub chunk: Option<Arc<Chunk>>,
    pub end: Cursor,
}

pub struct Intake {
    pub inlets: ByPartition<Inlet>,
    pub sealed: Vec<Sealed>,
    max_records: usize,
    latest_ms: i64,
}

impl Intake {
    pub fn new(max_records: usize) -> Self {
        Self {
            inlets: ByPartition::default(),
            sealed: Vec::new(),
            max_records,
            latest_ms: 0,
        }
    }

    pub fn assign(&mut self, partition: &Partition, next: Cursor) {
        *self.inlets.entry(&partition.topic, partition.index).1 = Inlet {
            next,
            ..Inlet::default()
        };
    }

    #[inline]
    pub fn take(&mut self, record: &Record<'_>) {
        let (partition, inlet) = self.inlets.entry(record.topic, record.partition);
        if inlet.rewind.is_some() {
            return;
        }
        if record.timestamp_ms > self.latest_ms {
            self.latest_ms = jiff::Timestamp::now().as_millisecond() + FUTURE_MS;
        }
        if record.timestamp_ms <= self.latest_ms {
            inlet.next.high_mark_ms = inlet.next.high_mark_ms.max(record.timestamp_ms);
        }
        inlet.next.offset = record.offset.saturating_add(1);
        let chunk = inlet
            .open
            .get_or_insert_with(|| Chunk::new(partition.clone(), inlet.room));
        let [keys, values] = &mut inlet.prefixes;
        let prefixes = [
            record.key.and_then(|key| keys.find(key)),
            record.value.and_then(|value| values.find(value)),
        ];
        chunk.push(record, inlet.next.high_mark_ms, prefixes);
        if chunk.entries().len() >= self.max_records || chunk.is_full() {
            self.sealed.extend(inlet.seal());
        }
    }

    pub fn pass(&mut self, partition: Partition, offset: i64) {
        let (_, inlet) = self.inlets.entry(&partition.topic, partition.index);
        if inlet.rewind.is_none() && offset > inlet.next.offset {
            inlet.next.offset = offset;
            // An open chunk ends at `next` when it is sealed.
            self.sealed.extend(inlet.open.is_none().then_some(Sealed {
                partition,
                chunk: None,
                end: inlet.next,
            }));
        }
    }

    pub fn rewind(&mut self, partition: &Partition, to: Cursor) {
        let (_, inlet) = self.inlets.entry(&partition.topic, partition.index);
        (inlet.open, inlet.rewind, inlet.next) = (None, Some(to.offset), to);
    }

    /// Seals the chunks that have been open for `linger`, and says when the next one will have been.
    pub fn seal_older(&mut self, linger: Duration, now: Instant) -> Option<Instant> {
        let due = |inlet: &Inlet| inlet.open.as_ref().map(|chunk| chunk.opened + linger);
        for (_, inlet) in self
            .inlets
            .iter_mut()
            .filter(|(_, inlet)| due(inlet).is_some_and(|due| due <= now))
        {
            self.sealed.extend(inlet.seal());
        }
        self.inlets.iter().filter_map(|(_, inlet)| due(inlet)).min()
    }
}

impl Inlet {
    fn seal(&mut self) -> Option<Sealed> {
        let chunk = self.open.take()?.seal();
        self.room = chunk.room_for_next();
        Some(Sealed {
            partition: chunk.partition.clone(),
            chunk: Some(chunk),
            end: self.next,
        })
    }
}
