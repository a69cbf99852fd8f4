//! A QBit column: vectors of one length, stored as one plane for each bit of their elements, highest bit first.

use super::output::Output;
use crate::encode::binary::Reader;

#[derive(Clone)]
pub struct QBit {
    element_bytes: usize,
    length: usize,
    planes: Vec<Vec<u8>>,
}

impl QBit {
    pub fn new(element_bytes: usize, length: usize) -> Self {
        Self {
            element_bytes,
            length,
            planes: vec![Vec::new(); element_bytes * 8],
        }
    }

    /// Gives the elements of the next vector, which a row has as an array.
    pub fn read<'a>(&self, reader: &mut Reader<'a>) -> Option<&'a [u8]> {
        if reader.length()? != self.length {
            return None;
        }
        reader
            .0
            .split_off(..self.length.checked_mul(self.element_bytes)?)
    }

    pub fn take(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let elements = self.read(reader)?;
        self.push_zero();
        for (bit, plane) in self.planes.iter_mut().rev().enumerate() {
            // The first eight elements are in a row's last byte.
            let last = plane.len().checked_sub(1)?;
            for (index, element) in elements.chunks_exact(self.element_bytes).enumerate() {
                let digit = element[bit / 8] >> (bit % 8) & 1;
                plane[last - index / 8] |= digit << (index % 8);
            }
        }
        Some(())
    }

    pub fn push_zero(&mut self) {
        for plane in &mut self.planes {
            plane.resize(plane.len() + self.length.div_ceil(8), 0);
        }
    }

    pub fn write(self, output: &mut Output) {
        for plane in self.planes {
            output.append(plane);
        }
    }
}
