//! Writes the geo types, from nested arrays of coordinates or from Debezium's `{"wkb":…,"srid":…}`.

use super::binary::push_length;
use super::error::{ConversionError, WriteResult};
use super::text::base64_bytes;
use super::value::Writer;
use super::wkb;
use crate::schema::types::Geo;
use wasmhouse_values::json::{Kind, Value};

const OTHER_GEOMETRY: ConversionError = ConversionError {
    why: "is a geometry of another kind, or of more dimensions, than",
    help: "make the column a Geometry, or a String to hold its WKB",
};

impl Writer<'_> {
    pub fn geo(&mut self, geo: Geo, value: Value<'_>) -> WriteResult {
        let Some(base64) = value.get("wkb").filter(|wkb| !wkb.is_null()) else {
            return self.coordinates(geo.depth(), value);
        };
        self.note_srid(value);
        wkb::convert(&base64_bytes(base64)?, geo, self.out).ok_or(OTHER_GEOMETRY)
    }

    /// Notes that a geometry has an SRID, which is not written with it.
    pub fn note_srid(&mut self, geometry: Value<'_>) {
        let srid = geometry.get("srid").and_then(Value::as_i64);
        if srid.is_some_and(|srid| srid != 0) {
            self.seen.srid_left_out = true;
        }
    }

    /// Writes points that are inside `depth` levels of arrays.
    fn coordinates(&mut self, depth: usize, value: Value<'_>) -> WriteResult {
        if depth == 0 {
            return self.point(value);
        }
        if value.kind() != Kind::Array {
            return Err(ConversionError::KIND);
        }
        push_length(self.out, value.items().count());
        for item in value.items() {
            self.coordinates(depth - 1, item)?;
        }
        Ok(())
    }

    /// Takes `[x, y]` or `{"x":…,"y":…}`.
    fn point(&mut self, value: Value<'_>) -> WriteResult {
        let mut axes = value.items().chain(value.get("x")).chain(value.get("y"));
        let (Some(x), Some(y), None) = (axes.next(), axes.next(), axes.next()) else {
            return Err(ConversionError::KIND);
        };
        for axis in [x, y] {
            let number = axis.as_f64().ok_or(ConversionError::KIND)?;
            self.out.extend_from_slice(&number.to_le_bytes());
        }
        Ok(())
    }
}
