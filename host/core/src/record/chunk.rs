//! Some hundreds of records of one partition, with their original bytes.

use super::memory;
use super::{Cursor, Headers, Partition, Record};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

const ABSENT: u32 = u32::MAX;
/// Each chunk costs about 100 µs whatever its size, and a larger one would not stay in a core's cache.
const FULL_RECORDS: usize = 512;
const FULL_BYTES: usize = 512 << 10;

/// A key or a value. With schemas, most of each is a prefix that all share, and that is kept once.
#[derive(Debug, Clone, Copy)]
pub struct Packed<'a> {
    pub prefix: Option<&'a Arc<[u8]>>,
    pub rest: &'a [u8],
}

impl<'a> Packed<'a> {
    pub fn size(self) -> usize {
        self.prefix.map_or(0, |prefix| prefix.len()) + self.rest.len()
    }

    pub fn whole(self) -> Cow<'a, [u8]> {
        self.prefix.map_or(Cow::Borrowed(self.rest), |prefix| {
            Cow::Owned([prefix, self.rest].concat())
        })
    }
}

#[derive(Debug, Clone, Copy)]
struct Span {
    start: u32,
    length: u32,
    prefix: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub high_mark_ms: i64,
    key: Span,
    value: Span,
    headers: Span,
}

impl Entry {
    /// Rises with every change of a key, which no field of the source does: see docs/tables.md.
    pub fn version(&self) -> u128 {
        (self.high_mark_ms.max(0) as u128) << 64 | self.offset.max(0) as u128
    }

    /// Where reading has to go on for this record to come again.
    pub fn cursor(&self) -> Cursor {
        Cursor {
            offset: self.offset,
            high_mark_ms: self.high_mark_ms,
        }
    }
}

#[derive(Debug)]
pub struct Chunk {
    pub partition: Partition,
    pub opened: Instant,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    prefixes: Vec<Arc<[u8]>>,
}

impl Chunk {
    pub fn new(partition: Partition, expected_bytes: usize) -> Self {
        let bytes = Vec::with_capacity(expected_bytes);
        Self {
            partition,
            opened: Instant::now(),
            entries: Vec::new(),
            bytes,
            prefixes: Vec::new(),
        }
    }

    /// Adds a record. `prefixes` are known starts of its key and its value.
    pub fn push(
        &mut self,
        record: &Record<'_>,
        high_mark_ms: i64,
        prefixes: [Option<&Arc<[u8]>>; 2],
    ) {
        let key = self.pack(record.key, prefixes[0]);
        let value = self.pack(record.value, prefixes[1]);
        // Debezium gives every record the same headers.
        let same = self
            .entries
            .last()
            .filter(|last| self.headers(last).0 == record.headers.0)
            .map(|last| last.headers);
        let headers = same.unwrap_or_else(|| self.pack(Some(record.headers.0), None));
        let Record {
            offset,
            timestamp_ms,
            ..
        } = *record;
        self.entries.push(Entry {
            offset,
            timestamp_ms,
            high_mark_ms,
            key,
            value,
            headers,
        });
    }

    fn pack(&mut self, bytes: Option<&[u8]>, prefix: Option<&Arc<[u8]>>) -> Span {
        let start = self.bytes.len() as u32;
        let Some(bytes) = bytes else {
            return Span {
                start,
                length: ABSENT,
                prefix: ABSENT,
            };
        };
        let rest = &bytes[prefix.map_or(0, |prefix| prefix.len())..];
        self.bytes.extend_from_slice(rest);
        let prefix = prefix.map_or(ABSENT, |prefix| {
            self.prefixes
                .iter()
                .position(|known| Arc::ptr_eq(known, prefix))
                .unwrap_or_else(|| {
                    self.prefixes.push(prefix.clone());
                    self.prefixes.len() - 1
                }) as u32
        });
        Span {
            start,
            length: rest.len() as u32,
            prefix,
        }
    }

    fn unpack(&self, span: Span) -> Option<Packed<'_>> {
        let rest = (span.length != ABSENT)
            .then(|| &self.bytes[span.start as usize..][..span.length as usize])?;
        Some(Packed {
            prefix: self.prefixes.get(span.prefix as usize),
            rest,
        })
    }

    /// Gives back room that was expected and not used.
    pub fn seal(mut self) -> Arc<Self> {
        if self.bytes.len() < self.bytes.capacity() / 4 * 3 {
            // The allocator would not move it for `shrink_to_fit`.
            self.bytes = self.bytes.clone();
        }
        Arc::new(self)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entry(&self, index: u32) -> &Entry {
        &self.entries[index as usize]
    }

    pub fn key(&self, entry: &Entry) -> Option<Packed<'_>> {
        self.unpack(entry.key)
    }

    pub fn value(&self, entry: &Entry) -> Option<Packed<'_>> {
        self.unpack(entry.value)
    }

    /// Those that equal the record's before are the same slice.
    pub fn headers(&self, entry: &Entry) -> Headers<'_> {
        Headers(self.unpack(entry.headers).map_or(&[], |packed| packed.rest))
    }

    /// `orders[3]@1042`.
    pub fn position(&self, index: u32) -> String {
        format!("{}@{}", self.partition, self.entry(index).offset)
    }

    /// The bytes of its records, less their shared prefixes.
    pub fn packed_size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_full(&self) -> bool {
        self.entries().len() >= FULL_RECORDS || self.packed_size() >= FULL_BYTES
    }

    /// What to reserve for its partition's next chunk.
    pub fn room_for_next(&self) -> usize {
        let size = self.packed_size().min(2 * FULL_BYTES);
        size + size / 32
    }

    pub fn memory(&self) -> usize {
        let prefixes: usize = self.prefixes.iter().map(|prefix| prefix.len()).sum();
        let buffers = [
            self.bytes.capacity(),
            self.entries.capacity() * size_of::<Entry>(),
        ];
        size_of::<Self>() + buffers.map(memory::taken_by).iter().sum::<usize>() + prefixes
    }
}
