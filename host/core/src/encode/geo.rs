//! The geo types, from nested arrays of coordinates or from Debezium's geometry, which holds well-known binary (WKB).

use super::text::decoded;
use super::value::Writer;
use super::{ConversionError, Fit, push_length};
use crate::schema::types::Geo;
use wasmhouse_values::json::{Kind, Value};

const OTHER_GEOMETRY: ConversionError = ConversionError {
    why: "is a geometry of another kind, or of more dimensions, than",
    help: "make the column a Geometry, or a String to hold its WKB",
};

impl Writer<'_> {
    pub fn geo(&mut self, geo: Geo, value: Value<'_>) -> Fit {
        let Some(wkb) = value.get("wkb").filter(|wkb| !wkb.is_null()) else {
            return self.coordinates(geo.depth(), value);
        };
        self.seen.srid_left_out |= value
            .get("srid")
            .and_then(Value::as_i64)
            .is_some_and(|srid| srid != 0);
        let bytes = decoded(wkb)?;
        let mut wkb = Wkb {
            rest: &bytes,
            little_endian: true,
        };
        wkb.copy(geo, self.out)
            .filter(|()| wkb.rest.is_empty())
            .ok_or(OTHER_GEOMETRY)
    }

    fn coordinates(&mut self, depth: usize, value: Value<'_>) -> Fit {
        if depth > 0 && value.kind() == Kind::Array {
            push_length(self.out, value.items().count());
            return value
                .items()
                .try_for_each(|item| self.coordinates(depth - 1, item));
        }
        let pair: Vec<_> = value
            .items()
            .chain(["x", "y"].iter().filter_map(|axis| value.get(axis)))
            .collect();
        if depth > 0 || pair.len() != 2 {
            return Err(ConversionError::KIND);
        }
        for axis in pair {
            self.out
                .extend_from_slice(&axis.as_f64().ok_or(ConversionError::KIND)?.to_le_bytes());
        }
        Ok(())
    }
}

struct Wkb<'a> {
    rest: &'a [u8],
    little_endian: bool,
}

impl Wkb<'_> {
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

    fn copy(&mut self, geo: Geo, out: &mut Vec<u8>) -> Option<()> {
        /// PostGIS sets this in the type when an SRID follows it.
        const HAS_SRID: u32 = 0x2000_0000;
        self.little_endian = self.take::<1>()? == [1];
        let code = u32::from_le_bytes(self.take()?);
        if code & HAS_SRID != 0 {
            self.take::<4>()?;
        }
        match (geo, code & !HAS_SRID) {
            (Geo::Point, 1) | (Geo::LineString | Geo::Ring, 2) | (Geo::Polygon, 3) => {
                self.points(geo.depth(), out)
            }
            (Geo::MultiLineString, 5) => {
                (0..self.count(out)?).try_for_each(|_| self.copy(Geo::LineString, out))
            }
            (Geo::MultiPolygon, 6) => {
                (0..self.count(out)?).try_for_each(|_| self.copy(Geo::Polygon, out))
            }
            _ => None,
        }
    }

    fn count(&mut self, out: &mut Vec<u8>) -> Option<u32> {
        self.take()
            .map(u32::from_le_bytes)
            .inspect(|&count| push_length(out, count as usize))
    }

    fn points(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        if depth > 0 {
            return (0..self.count(out)?).try_for_each(|_| self.points(depth - 1, out));
        }
        out.extend([self.take::<8>()?, self.take::<8>()?].as_flattened());
        Some(())
    }
}
