//! How rows are held until their insert, and staged in the outbox: RowBinary with a marker before each value.

use bytes::Bytes;

/// What the servers that can read such rows call them.
pub const FORMAT: &str = "RowBinaryWithNamesAndTypesAndDefaults";

/// The marker before a value.
pub const PRESENT: u8 = 0;
/// The marker that stands for the column's DEFAULT, with no value after it.
pub const ABSENT: u8 = 1;

/// ClickHouse's binary codes for the types that a Dynamic is given. Each value starts with one.
pub mod type_code {
    pub const NOTHING: u8 = 0x00;
    pub const UINT64: u8 = 0x04;
    pub const INT64: u8 = 0x0a;
    pub const FLOAT64: u8 = 0x0e;
    pub const STRING: u8 = 0x15;
    pub const DECIMAL256: u8 = 0x1c;
    pub const ARRAY: u8 = 0x1e;
    pub const MAP: u8 = 0x27;
    /// With its `max_types`.
    pub const DYNAMIC: [u8; 2] = [0x2b, 32];
    pub const BOOL: u8 = 0x2d;
    /// Each with whether it is signed, and its bytes.
    pub const INTEGERS: [(u8, bool, usize); 5] = [
        (INT64, true, 8),
        (UINT64, false, 8),
        (0x0b, true, 16),
        (0x0c, true, 32),
        (0x06, false, 32),
    ];
}

/// Encoded rows, with the [`header`] of the columns that they were encoded for.
#[derive(Debug, Clone)]
pub struct Rows {
    pub header: Bytes,
    /// Each holds whole rows.
    pub pieces: Vec<Bytes>,
}

impl Rows {
    /// Names and types.
    pub fn columns(&self) -> Vec<(&str, &str)> {
        Reader(&self.header).header().unwrap_or_default()
    }
}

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

/// The names and types of some rows' columns. An insert states them, so the server refuses it if the table has changed.
pub fn header<'a>(columns: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Bytes {
    let mut out = Vec::new();
    push_length(&mut out, columns.clone().count());
    columns
        .clone()
        .for_each(|(name, _)| push_string(&mut out, name.as_bytes()));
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

    /// What has been read since the rest was `start`.
    #[inline]
    pub fn since(&self, start: &'a [u8]) -> &'a [u8] {
        &start[..start.len() - self.0.len()]
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn nullable(&mut self) -> Option<Option<&'a [u8]>> {
        if self.array()? == [0] {
            self.bytes().map(Some)
        } else {
            Some(None)
        }
    }

    /// The names and types of a [`header`].
    pub fn header(&mut self) -> Option<Vec<(&'a str, &'a str)>> {
        let names: Vec<_> = (0..self.length()?)
            .map(|_| self.text())
            .collect::<Option<_>>()?;
        names
            .into_iter()
            .map(|name| Some((name, self.text()?)))
            .collect()
    }
}
