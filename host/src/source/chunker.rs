//! Gathers each partition's records into chunks, and stamps them with their version.

use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::decode::Prefixes;
use wasmhouse_core::record::{ByPartition, Chunk, Cursor, Partition, Record};

/// A timestamp further ahead of our clock than this is a mistake, which must not freeze the high mark for years.
const FUTURE_MS: i64 = 24 * 3600 * 1000;

#[derive(Default)]
pub struct PartitionBuffer {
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

pub struct Chunker {
    pub buffers: ByPartition<PartitionBuffer>,
    pub sealed: Vec<Sealed>,
    max_records: usize,
    latest_ms: i64,
}

impl Chunker {
    pub fn new(max_records: usize) -> Self {
        Self {
            buffers: ByPartition::default(),
            sealed: Vec::new(),
            max_records,
            latest_ms: 0,
        }
    }

    pub fn assign(&mut self, partition: &Partition, next: Cursor) {
        *self.buffers.entry(&partition.topic, partition.index).1 = PartitionBuffer {
            next,
            ..PartitionBuffer::default()
        };
    }

    #[inline]
    pub fn take(&mut self, record: &Record<'_>) {
        let (partition, buffer) = self.buffers.entry(record.topic, record.partition);
        if buffer.rewind.is_some() {
            return;
        }
        if record.timestamp_ms > self.latest_ms {
            self.latest_ms = jiff::Timestamp::now().as_millisecond() + FUTURE_MS;
        }
        if record.timestamp_ms <= self.latest_ms {
            buffer.next.high_mark_ms = buffer.next.high_mark_ms.max(record.timestamp_ms);
        }
        buffer.next.offset = record.offset.saturating_add(1);
        let chunk = buffer
            .open
            .get_or_insert_with(|| Chunk::new(partition.clone(), buffer.room));
        let [keys, values] = &mut buffer.prefixes;
        let prefixes = [
            record.key.and_then(|key| keys.find(key)),
            record.value.and_then(|value| values.find(value)),
        ];
        chunk.push(record, buffer.next.high_mark_ms, prefixes);
        if chunk.entries().len() >= self.max_records || chunk.is_full() {
            self.sealed.extend(buffer.seal());
        }
    }

    pub fn pass(&mut self, partition: Partition, offset: i64) {
        let (_, buffer) = self.buffers.entry(&partition.topic, partition.index);
        if buffer.rewind.is_none() && offset > buffer.next.offset {
            buffer.next.offset = offset;
            // An open chunk ends at `next` when it is sealed.
            self.sealed.extend(buffer.open.is_none().then_some(Sealed {
                partition,
                chunk: None,
                end: buffer.next,
            }));
        }
    }

    pub fn rewind(&mut self, partition: &Partition, to: Cursor) {
        let (_, buffer) = self.buffers.entry(&partition.topic, partition.index);
        (buffer.open, buffer.rewind, buffer.next) = (None, Some(to.offset), to);
    }

    /// Seals the chunks that have been open for `linger`, and says when the next one will have been.
    pub fn seal_older(&mut self, linger: Duration, now: Instant) -> Option<Instant> {
        let due =
            |buffer: &PartitionBuffer| buffer.open.as_ref().map(|chunk| chunk.opened + linger);
        for (_, buffer) in self
            .buffers
            .iter_mut()
            .filter(|(_, buffer)| due(buffer).is_some_and(|due| due <= now))
        {
            self.sealed.extend(buffer.seal());
        }
        self.buffers
            .iter()
            .filter_map(|(_, buffer)| due(buffer))
            .min()
    }
}

impl PartitionBuffer {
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
