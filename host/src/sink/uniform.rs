//! Rows that were encoded for one description of one table, and so can go in one insert.

use crate::transform::EncodedRows;
use bytes::Bytes;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use wasmhouse_core::encode::binary::Rows;
use wasmhouse_core::encode::native::Body;
use wasmhouse_core::formats::outbox::{Item, StagedInsert};
use wasmhouse_core::schema::Table;

/// It is never empty, and each of its chunks has rows.
#[derive(Clone)]
pub struct Uniform(Vec<EncodedRows>);

/// One record's rows.
pub struct RecordRows<'a> {
    pub encoded: &'a EncodedRows,
    pub origin: u32,
    pub count: usize,
}

/// For each row, whether it stays when the records at the indexes `removed` go. `row_counts` has one for each record.
pub fn rows_kept(row_counts: impl Iterator<Item = usize>, removed: &[usize]) -> Vec<bool> {
    let mut kept = Vec::new();
    for (index, count) in row_counts.enumerate() {
        kept.extend(std::iter::repeat_n(
            removed.binary_search(&index).is_err(),
            count,
        ));
    }
    kept
}

/// Cuts a table's rows where its description changed.
pub fn by_description(chunks: impl IntoIterator<Item = EncodedRows>) -> Vec<Uniform> {
    let mut runs = Vec::<Uniform>::new();
    for chunk in chunks {
        if chunk.rows.is_empty() {
            continue;
        }
        match runs.last_mut() {
            Some(run) if Arc::ptr_eq(run.table(), &chunk.table) => run.0.push(chunk),
            _ => runs.push(Uniform(vec![chunk])),
        }
    }
    runs
}

impl Uniform {
    pub fn table(&self) -> &Arc<Table> {
        &self.0[0].table
    }

    pub fn chunks(&self) -> &[EncodedRows] {
        &self.0
    }

    /// Whether fields were left out. The table may have got columns for them since it was read.
    pub fn left_out(&self) -> bool {
        self.0.iter().any(|chunk| chunk.left_out)
    }

    pub fn count_rows(&self) -> usize {
        self.0.iter().map(|chunk| chunk.rows.len()).sum()
    }

    fn bytes(&self) -> Vec<Bytes> {
        self.0.iter().map(|chunk| chunk.bytes.clone()).collect()
    }

    pub fn rows(&self) -> Rows {
        Rows {
            header: self.table().header.clone(),
            pieces: self.bytes(),
        }
    }

    pub fn body(&self) -> Body {
        self.table().body(self.bytes())
    }

    pub fn is_single_record(&self) -> bool {
        self.records().nth(1).is_none()
    }

    /// Between chunks if it has several, or else between records. Not for a single record.
    pub fn halves(&self) -> [Self; 2] {
        if let [chunk] = self.chunks() {
            let origins = chunk.origins();
            let (first, second) = origins.split_at(origins.len().div_ceil(2));
            return [first, second].map(|half| Self(vec![chunk.only(half)]));
        }
        let (first, second) = self.0.split_at(self.0.len().div_ceil(2));
        [first, second].map(|half| Self(half.to_vec()))
    }

    /// The rows for which `keep` has true. There has to be one.
    pub fn only_rows(&self, keep: &[bool]) -> Self {
        let mut keep = keep.iter().copied();
        let mut chunks = Vec::new();
        for chunk in &self.0 {
            let kept = chunk.filter(|_| keep.next().expect("`keep` has one for each row"));
            if !kept.rows.is_empty() {
                chunks.push(kept);
            }
        }
        Self(chunks)
    }

    /// Its records, in order.
    pub fn records(&self) -> impl Iterator<Item = RecordRows<'_>> {
        self.0.iter().flat_map(|encoded| {
            encoded.by_record().map(move |rows| RecordRows {
                encoded,
                origin: rows[0].origin,
                count: rows.len(),
            })
        })
    }

    /// A deduplication token that is the same for the same rows of the same records.
    pub fn content_token(&self) -> String {
        let mut hash = Sha256::new();
        for encoded in &self.0 {
            hash.update(encoded.chunk.partition.to_string());
            for row in &encoded.rows {
                hash.update(encoded.chunk.entry(row.origin).version().to_le_bytes());
            }
            hash.update(&encoded.bytes);
        }
        let digits: String = hash
            .finalize()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        format!("wasmhouse-{digits}")
    }

    /// As the outbox keeps it, with one item for each record.
    pub fn staged(&self) -> StagedInsert {
        let table = self.table();
        let mut staged = StagedInsert::new(
            table.name.clone(),
            table.header.clone(),
            Some(table.order.clone()),
        );
        for encoded in &self.0 {
            let source = staged.source(&encoded.chunk.partition, encoded.generation.id);
            let mut start = 0;
            for record in encoded.by_record() {
                let last = record[record.len() - 1];
                staged.items.push(Item {
                    source,
                    at: encoded.chunk.entry(last.origin).cursor(),
                    rows: record.len() as u32,
                    bytes: last.end - start,
                });
                start = last.end;
            }
            staged.rows.push(encoded.bytes.slice(..start as usize));
        }
        staged
    }
}
