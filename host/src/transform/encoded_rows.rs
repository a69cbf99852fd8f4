//! A chunk's rows, encoded for one table.

use bytes::Bytes;
use std::sync::Arc;
use wasmhouse_core::record::memory;
use wasmhouse_core::record::{Cause, Chunk, DeadLetter};
use wasmhouse_core::schema::Table;
use wasmhouse_wasm::Generation;

#[derive(Clone)]
pub struct EncodedRows {
    /// Kept until the rows are stored: for a dead letter if one is refused, or to encode anew if the table changes.
    pub chunk: Arc<Chunk>,
    pub generation: Arc<Generation>,
    pub table: Arc<Table>,
    pub bytes: Bytes,
    /// For each row, the record that it came from and where it ends in `bytes`.
    pub rows: Vec<(u32, u32)>,
    /// Whether fields were left out for want of a column.
    pub left_out: bool,
    /// The last of its records that is a truncate.
    pub truncate: Option<u32>,
}

impl EncodedRows {
    /// Without its chunk, and with the columns that its rows are turned into for the insert.
    pub fn memory(&self) -> usize {
        let as_columns = self.bytes.len() + self.rows.len() * self.table.null_padding;
        memory::taken_by(self.bytes.len())
            + self.rows.capacity() * size_of::<(u32, u32)>()
            + as_columns
    }

    /// The records that it has rows of, in order.
    pub fn origins(&self) -> Vec<u32> {
        let mut origins: Vec<_> = self.rows.iter().map(|(origin, _)| *origin).collect();
        origins.dedup();
        origins
    }

    pub fn dead_letter(&self, index: u32, cause: Cause) -> DeadLetter {
        DeadLetter {
            chunk: self.chunk.clone(),
            index,
            generation: self.generation.id,
            cause,
        }
    }

    /// Only the rows of these records, which are in order.
    pub fn only(&self, origins: &[u32]) -> Self {
        self.filter(|origin| origins.binary_search(&origin).is_ok())
    }

    /// Only the rows that `keep` wants. It is called for each in order, with the record that it came from.
    pub fn filter(&self, mut keep: impl FnMut(u32) -> bool) -> Self {
        let (mut bytes, mut rows, mut start) = (Vec::new(), Vec::new(), 0);
        for &(origin, end) in &self.rows {
            if keep(origin) {
                bytes.extend_from_slice(&self.bytes[start..end as usize]);
                rows.push((origin, bytes.len() as u32));
            }
            start = end as usize;
        }
        Self {
            bytes: bytes.into(),
            rows,
            ..self.clone()
        }
    }
}
