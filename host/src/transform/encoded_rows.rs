//! A chunk's rows, encoded for one table.

use bytes::Bytes;
use std::sync::Arc;
use wasmhouse_core::record::{Cause, Chunk, DeadLetter, memory};
use wasmhouse_core::schema::Table;
use wasmhouse_wasm::Generation;

#[derive(Clone, Copy)]
pub struct RowEnd {
    /// The record that the row came from.
    pub origin: u32,
    /// Where its bytes end.
    pub end: u32,
}

#[derive(Clone)]
pub struct EncodedRows {
    /// Kept until the rows are stored: for a dead letter if one is refused, or to encode anew if the table changes.
    pub chunk: Arc<Chunk>,
    pub generation: Arc<Generation>,
    /// As it was when the rows were encoded.
    pub table: Arc<Table>,
    /// In RowBinary.
    pub bytes: Bytes,
    pub rows: Vec<RowEnd>,
    /// What its arrays take in columns beyond that, since a NULL there is as wide as a value.
    pub padding: usize,
    /// Whether fields were left out because the table had no column for them.
    pub left_out: bool,
    /// The last of its records that is a truncate.
    pub truncate: Option<u32>,
}

impl EncodedRows {
    /// Without its chunk, and with the columns that its rows are turned into for the insert.
    pub fn memory(&self) -> usize {
        let as_columns =
            self.bytes.len() + self.padding + self.rows.len() * self.table.null_padding;
        memory::taken_by(self.bytes.len()) + self.rows.capacity() * size_of::<RowEnd>() + as_columns
    }

    /// The rows of each record, in order.
    pub fn by_record(&self) -> impl Iterator<Item = &[RowEnd]> {
        self.rows.chunk_by(|row, next| row.origin == next.origin)
    }

    /// The records that it has rows of, in order.
    pub fn origins(&self) -> Vec<u32> {
        let mut origins: Vec<_> = self.rows.iter().map(|row| row.origin).collect();
        origins.dedup();
        origins
    }

    pub fn dead_letter(&self, origin: u32, cause: Cause) -> DeadLetter {
        DeadLetter {
            chunk: self.chunk.clone(),
            index: origin,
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
        let mut bytes = Vec::new();
        let mut rows = Vec::new();
        let mut start = 0;
        for row in &self.rows {
            if keep(row.origin) {
                bytes.extend_from_slice(&self.bytes[start..row.end as usize]);
                rows.push(RowEnd {
                    origin: row.origin,
                    end: bytes.len() as u32,
                });
            }
            start = row.end as usize;
        }
        Self {
            bytes: bytes.into(),
            rows,
            ..self.clone()
        }
    }
}
