//! How rows are written: RowBinary with names, types and defaults, in which a marker precedes each value.

use super::sql;
use crate::record::TableName;
use bytes::Bytes;

pub const FORMAT: &str = "RowBinaryWithNamesAndTypesAndDefaults";

/// Precedes a value, as opposed to standing for the column's default.
pub const PRESENT: u8 = 0;

#[inline]
pub fn push_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[inline]
pub fn push_string(out: &mut Vec<u8>, bytes: &[u8]) {
    push_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// `columns` are names with their types.
pub fn statement<'a>(table: &TableName, columns: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    sql::insert(table, columns.map(|(name, _)| name), FORMAT)
}

/// The names and types that start an insert's body, so that the server refuses it if the table has changed.
pub fn header<'a>(columns: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Bytes {
    let mut out = Vec::new();
    push_length(&mut out, columns.clone().count());
    columns.clone().for_each(|(name, _)| push_string(&mut out, name.as_bytes()));
    columns.for_each(|(_, kind)| push_string(&mut out, kind.as_bytes()));
    out.into()
}

/// Reads RowBinary. Each read gives None if the bytes end too early.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    #[inline]
    pub fn length(&mut self) -> Option<usize> {
        let mut length = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let [byte] = self.array()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(length);
            }
        }
        None
    }

    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.0.split_off(..length)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn nullable(&mut self) -> Option<Option<&'a [u8]>> {
        if self.array()? == [0] { self.bytes().map(Some) } else { Some(None) }
    }

    /// The names and types of a [`header`].
    pub fn header(&mut self) -> Option<Vec<(&'a str, &'a str)>> {
        let names: Vec<_> = (0..self.length()?).map(|_| self.text()).collect::<Option<_>>()?;
        names.into_iter().map(|name| Some((name, self.text()?))).collect()
    }
}
