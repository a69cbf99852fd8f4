//! Turns encoded rows into one block of the Native format, whose columns cost the server about half as much to read.
//!
//! Everything before the insert keeps rows, since those can be split, staged and restated. Native has no default for a
//! single row, and only the common types are turned, so some batches go as rows too.

use super::binary::{PRESENT, Reader, push_length, push_string};
use super::types::Type;
use super::{Server, Table, sql};
use bytes::Bytes;

pub const FORMAT: &str = "Native";
/// By default a server reads this much as one block.
const MAX_ROWS: usize = 1_048_449;
const MAX_BYTES: usize = 256 << 20;
/// A value up to this long is copied with a fixed length, which needs no call.
const SHORT: usize = 32;

/// An insert's statement and body.
pub struct Block {
    pub statement: String,
    pub body: Vec<Bytes>,
}

impl Block {
    /// From the body of an insert of `rows` rows that were encoded for `table`. None if they have to go as they are.
    pub fn new(table: &Table, server: &Server, body: &[Bytes], rows: usize) -> Option<Self> {
        let size: usize = body.iter().map(Bytes::len).sum();
        // A token is counted for each block, so the same rows have to be one block in either format. And a view
        // would run with the settings that this format needs.
        if rows > MAX_ROWS || size > MAX_BYTES || server.cuts_blocks || table.description.views().next().is_some() {
            return None;
        }
        let columns = table.columns.iter().map(|column| Column::new(&column.described.type_name, rows));
        let mut columns: Vec<_> = columns.collect::<Option<_>>()?;
        for piece in body.strip_prefix(std::slice::from_ref(&table.header))? {
            let mut reader = Reader(piece);
            while !reader.0.is_empty() {
                columns.iter_mut().try_for_each(|column| column.take(&mut reader))?;
            }
            // A NULL takes as much room as a value here.
            if columns.iter().map(|column| column.values.len()).sum::<usize>() > 2 * size {
                return None;
            }
        }
        // A column that has its default in every row gets it by being left out.
        let given = table.columns.iter().zip(columns).filter(|(_, column)| column.defaults < rows);
        let given: Vec<_> = given.map(|(named, column)| (named.name(), column)).collect();
        if given.is_empty() || given.iter().any(|(_, column)| column.defaults > 0) {
            return None;
        }
        let statement = sql::insert(&table.name, given.iter().map(|(name, _)| *name), FORMAT);
        let mut start = Vec::new();
        [given.len(), rows].into_iter().for_each(|count| push_length(&mut start, count));
        let streams = given.into_iter().flat_map(|(name, column)| column.streams(name));
        Some(Self { statement, body: [start].into_iter().chain(streams).map(Bytes::from).collect() })
    }
}

/// A scalar that may be null, or an array of those.
struct Column {
    /// Without LowCardinality, whose dictionary the server makes.
    type_name: String,
    is_array: bool,
    is_nullable: bool,
    /// None for a String.
    width: Option<usize>,
    defaults: usize,
    items: u64,
    /// Where each array ends.
    ends: Vec<u8>,
    nulls: Vec<u8>,
    values: Vec<u8>,
}

/// What stands inside `wrapper(…)`, or else the whole name, and which of the two it is.
fn inside<'a>(type_name: &'a str, wrapper: &str) -> (&'a str, bool) {
    let inner = type_name.strip_prefix(wrapper).and_then(|rest| rest.strip_prefix('(')?.strip_suffix(')'));
    (inner.unwrap_or(type_name), inner.is_some())
}

impl Column {
    fn new(type_name: &str, rows: usize) -> Option<Self> {
        let (item, is_array) = inside(type_name, "Array");
        let (item, _) = inside(item, "LowCardinality");
        let (scalar, is_nullable) = inside(item, "Nullable");
        let width = match Type::parse(scalar, "UTC").filter(|_| !scalar.starts_with("SimpleAggregateFunction"))? {
            Type::String => None,
            other => Some(other.width().filter(|width| !is_nullable || *width <= SHORT)?),
        };
        Some(Self {
            type_name: if is_array { format!("Array({item})") } else { item.to_owned() },
            is_array,
            is_nullable,
            width,
            defaults: 0,
            items: 0,
            ends: Vec::new(),
            nulls: Vec::new(),
            values: Vec::with_capacity(rows * width.unwrap_or(1).min(SHORT) + SHORT),
        })
    }

    /// Takes this column's part of a row.
    #[inline(always)]
    fn take(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        if reader.array()? != [PRESENT] {
            self.defaults += 1;
            return Some(());
        }
        if !self.is_array {
            return self.take_scalar(reader);
        }
        let count = reader.length()?;
        self.items += count as u64;
        self.ends.extend(self.items.to_le_bytes());
        (0..count).try_for_each(|_| self.take_scalar(reader))
    }

    #[inline(always)]
    fn take_scalar(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        if self.is_nullable {
            let [is_null] = reader.array()?;
            self.nulls.push(is_null);
            if is_null != 0 {
                self.push(&[0; SHORT], self.width.unwrap_or(1));
                return Some(());
            }
        }
        // Both formats write a scalar the same way.
        let from = reader.0;
        match self.width {
            Some(width) => reader.0.split_off(..width)?,
            None => reader.bytes()?,
        };
        self.push(from, from.len() - reader.0.len());
        Some(())
    }

    /// Appends `length` bytes from the start of `bytes`.
    #[inline(always)]
    fn push(&mut self, bytes: &[u8], length: usize) {
        let end = self.values.len() + length;
        match bytes.first_chunk::<SHORT>().filter(|_| length <= SHORT) {
            Some(short) => {
                self.values.extend_from_slice(short);
                self.values.truncate(end);
            }
            None => self.values.extend_from_slice(&bytes[..length]),
        }
    }

    fn streams(self, name: &str) -> [Vec<u8>; 4] {
        let mut start = Vec::new();
        [name, &self.type_name].into_iter().for_each(|text| push_string(&mut start, text.as_bytes()));
        [start, self.ends, self.nulls, self.values]
    }
}
