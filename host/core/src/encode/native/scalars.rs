//! A column of numbers or strings, whose values have the same bytes in RowBinary and in Native.

use super::output::Output;
use crate::encode::binary::Reader;
use crate::schema::types::Type;

/// A value of up to this many bytes is copied with a constant length, which needs no call to `memcpy`.
const SHORT: usize = 32;

/// How many bytes a scalar has.
#[derive(Clone, Copy)]
pub enum Width {
    Fixed(usize),
    /// It starts with its length.
    Text,
}

impl Width {
    /// None for a type that is no scalar.
    pub fn of(kind: &Type) -> Option<Self> {
        match kind {
            Type::String => Some(Self::Text),
            other => other.width().map(Self::Fixed),
        }
    }

    #[inline(always)]
    pub fn read<'a>(self, reader: &mut Reader<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Fixed(width) => reader.0.split_off(..width),
            Self::Text => {
                let start = reader.0;
                reader.bytes()?;
                Some(reader.since(start))
            }
        }
    }

    /// The bytes of a zero, or of an empty text.
    pub fn of_zero(self) -> usize {
        match self {
            Self::Fixed(width) => width,
            Self::Text => 1,
        }
    }
}

#[derive(Clone)]
pub struct Scalars {
    pub width: Width,
    values: Vec<u8>,
}

impl Scalars {
    pub fn new(width: Width) -> Self {
        Self {
            width,
            values: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn take(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let start = reader.0;
        let value = self.width.read(reader)?;
        match start.first_chunk::<SHORT>() {
            Some(short) if value.len() <= SHORT => {
                let end = self.values.len() + value.len();
                self.values.extend_from_slice(short);
                self.values.truncate(end);
            }
            _ => self.values.extend_from_slice(value),
        }
        Some(())
    }

    #[inline(always)]
    pub fn push_zero(&mut self) {
        self.values
            .resize(self.values.len() + self.width.of_zero(), 0);
    }

    pub fn push(&mut self, value: &[u8]) {
        self.values.extend_from_slice(value);
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.values.reserve(bytes + SHORT);
    }

    pub fn write(self, output: &mut Output) {
        output.append(self.values);
    }
}
