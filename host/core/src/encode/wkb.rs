//! Converts a geometry from well-known binary (WKB), or PostGIS's extension of it, to RowBinary.

use super::binary::push_length;
use crate::schema::types::Geo;

// WKB's codes for the two-dimensional types that ClickHouse has.
const POINT: u32 = 1;
const LINE_STRING: u32 = 2;
const POLYGON: u32 = 3;
const MULTI_LINE_STRING: u32 = 5;
const MULTI_POLYGON: u32 = 6;
/// PostGIS sets this bit in the code when an SRID follows it.
const HAS_SRID: u32 = 0x2000_0000;

/// Appends the geometry to `out`. None unless `bytes` are exactly one geometry of the type `geo`.
pub fn convert(bytes: &[u8], geo: Geo, out: &mut Vec<u8>) -> Option<()> {
    let mut reader = Reader {
        rest: bytes,
        little_endian: true,
    };
    reader.copy_geometry(geo, out)?;
    reader.rest.is_empty().then_some(())
}

struct Reader<'a> {
    rest: &'a [u8],
    /// Each geometry states its own byte order, even inside another.
    little_endian: bool,
}

impl Reader<'_> {
    /// The next number's bytes, lowest first.
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk::<N>()?;
        self.rest = rest;
        let mut bytes = *bytes;
        if !self.little_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    fn copy_geometry(&mut self, geo: Geo, out: &mut Vec<u8>) -> Option<()> {
        self.little_endian = self.take::<1>()? == [1];
        let code = u32::from_le_bytes(self.take()?);
        if code & HAS_SRID != 0 {
            self.take::<4>()?;
        }
        match (geo, code & !HAS_SRID) {
            (Geo::Point, POINT)
            | (Geo::LineString | Geo::Ring, LINE_STRING)
            | (Geo::Polygon, POLYGON) => self.copy_points(geo.depth(), out),
            (Geo::MultiLineString, MULTI_LINE_STRING) => self.copy_members(Geo::LineString, out),
            (Geo::MultiPolygon, MULTI_POLYGON) => self.copy_members(Geo::Polygon, out),
            _ => None,
        }
    }

    fn copy_members(&mut self, member: Geo, out: &mut Vec<u8>) -> Option<()> {
        for _ in 0..self.copy_count(out)? {
            self.copy_geometry(member, out)?;
        }
        Some(())
    }

    fn copy_count(&mut self, out: &mut Vec<u8>) -> Option<u32> {
        let count = u32::from_le_bytes(self.take()?);
        push_length(out, count as usize);
        Some(count)
    }

    /// Copies points that are inside `depth` levels of lists.
    fn copy_points(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        if depth == 0 {
            out.extend_from_slice(&self.take::<8>()?);
            out.extend_from_slice(&self.take::<8>()?);
            return Some(());
        }
        for _ in 0..self.copy_count(out)? {
            self.copy_points(depth - 1, out)?;
        }
        Some(())
    }
}
