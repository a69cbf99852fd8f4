//! A LowCardinality column: each distinct value once, and an index for each row.

use super::output::Output;
use super::scalars::Width;
use crate::encode::binary::Reader;
use foldhash::fast::RandomState;
use std::collections::HashMap;

/// The layout's only version.
const VERSION: u64 = 1;
/// Flags: the block brings its own dictionary, which replaces any earlier one.
const OWN_DICTIONARY: u64 = 1 << 9 | 1 << 10;

#[derive(Clone)]
pub struct Dictionary<'a> {
    width: Width,
    is_nullable: bool,
    /// The index of each value. Index 0 is kept for NULL, or for the zero of a column that has no NULL.
    known: HashMap<&'a [u8], u32, RandomState>,
    values: Vec<u8>,
    indexes: Vec<u32>,
}

impl<'a> Dictionary<'a> {
    pub fn new(width: Width, is_nullable: bool) -> Self {
        let values = vec![0; width.of_zero()];
        Self {
            width,
            is_nullable,
            known: HashMap::default(),
            values,
            indexes: Vec::new(),
        }
    }

    /// Gives the next value of a row, which is empty for NULL.
    #[inline]
    pub fn read(&self, reader: &mut Reader<'a>) -> Option<&'a [u8]> {
        if self.is_nullable && reader.array()? != [0] {
            return Some(&[]);
        }
        self.width.read(reader)
    }

    #[inline]
    pub fn take(&mut self, reader: &mut Reader<'a>) -> Option<()> {
        let value = self.read(reader)?;
        if value.is_empty() {
            self.push_zero();
            return Some(());
        }
        let next = self.known.len() as u32 + 1;
        let index = *self.known.entry(value).or_insert(next);
        if index == next {
            self.values.extend_from_slice(value);
        }
        self.indexes.push(index);
        Some(())
    }

    pub fn push_zero(&mut self) {
        self.indexes.push(0);
    }

    pub fn write_prefix(output: &mut Output) {
        output.word(VERSION);
    }

    pub fn write(self, output: &mut Output) {
        // This happens inside arrays that are all empty. The server then expects no dictionary at all.
        if self.indexes.is_empty() {
            return;
        }
        let highest = self.known.len();
        let indexes = self.indexes.iter().copied();
        // Indexes are as narrow as they can be. The flags give their bytes as a power of two.
        let (power, packed): (u64, Vec<u8>) = if highest <= u8::MAX.into() {
            (0, indexes.map(|index| index as u8).collect())
        } else if highest <= u16::MAX.into() {
            let narrowed = indexes.map(|index| index as u16);
            (1, narrowed.flat_map(u16::to_le_bytes).collect())
        } else {
            (2, indexes.flat_map(u32::to_le_bytes).collect())
        };
        output.word(OWN_DICTIONARY | power);
        output.word(highest as u64 + 1);
        output.append(self.values);
        output.word(self.indexes.len() as u64);
        output.append(packed);
    }
}
