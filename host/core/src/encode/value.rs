//! Writes one value as one type.

use super::{ConversionError, Fit, Rules, push_length, time};
use crate::config::OutOfRange;
use crate::schema::logical_type::LogicalType;
use crate::schema::types::{Geo, Type};
use wasmhouse_values::json::Value;

pub struct Writer<'a> {
    pub out: &'a mut Vec<u8>,
    pub rules: &'a Rules<'a>,
    /// For unescaped text.
    pub scratch: &'a mut String,
    pub seen: Seen,
}

/// What writing a value gave cause to say.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Seen {
    pub dates_replaced: u32,
    pub scale_assumed: bool,
    pub wall_clock_in_zone: bool,
    pub srid_left_out: bool,
}

pub const NULL: ConversionError = ConversionError {
    why: "cannot be held by",
    help: "make the column Nullable, or remove the field in a plugin to get its DEFAULT",
};

impl Writer<'_> {
    #[inline(always)]
    pub fn value(&mut self, kind: &Type, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        if value.is_null() {
            return self.null(kind);
        }
        match kind {
            Type::Nullable(inner) => self.nullable(inner, logical_type, value),
            _ => self.present(kind, logical_type, value),
        }
    }

    #[inline]
    fn null(&mut self, kind: &Type) -> Fit {
        match kind {
            Type::Nullable(_) => self.out.push(1),
            Type::Array(_) | Type::Map(..) | Type::Variant(_) | Type::Dynamic => self.zero(kind),
            _ => return Err(NULL),
        }
        Ok(())
    }

    fn nullable(&mut self, inner: &Type, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        let mark = self.out.len();
        self.out.push(0);
        match self.present(inner, logical_type, value) {
            Err(conversion_error)
                if self.rules.out_of_range == OutOfRange::Null
                    && conversion_error == time::OUT_OF_RANGE =>
            {
                self.out.truncate(mark);
                self.out.push(1);
                self.seen.dates_replaced += 1;
                Ok(())
            }
            result => result,
        }
    }

    /// The commonest types are kept out of the large frame that the others need.
    #[inline(always)]
    fn present(&mut self, kind: &Type, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        match kind {
            Type::Int(int) => self.integer(*int, logical_type, value),
            Type::String => self.string(None, logical_type, value),
            _ => self.any(kind, logical_type, value),
        }
    }

    /// Writes the lowest `bytes` of a number. A copy of a fixed length is much quicker than one of those alone.
    #[inline(always)]
    pub fn low_bytes<const N: usize>(&mut self, number: [u8; N], bytes: usize) {
        self.out.extend_from_slice(&number);
        self.out.truncate(self.out.len() - N + bytes);
    }

    fn any(&mut self, kind: &Type, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        match kind {
            Type::Int(int) => self.integer(*int, logical_type, value),
            Type::Float32 | Type::Float64 | Type::BFloat16 => self.float(kind, logical_type, value),
            Type::Bool => self.boolean(logical_type, value),
            Type::Decimal { precision, scale } => {
                self.decimal(*precision, *scale, logical_type, value)
            }
            Type::String => self.string(None, logical_type, value),
            Type::FixedString(length) => self.string(Some(*length), logical_type, value),
            Type::Uuid => self.uuid(logical_type, value),
            Type::Ipv4 | Type::Ipv6 => self.address(kind, value),
            Type::Enum { bytes, labels } => self.label(*bytes, labels, value),
            Type::Date | Type::Date32 => self.date(kind, logical_type, value),
            Type::DateTime { digits, zone } => {
                self.date_time(*digits, zone.as_ref(), logical_type, value)
            }
            Type::Time { digits } => self.time(*digits, logical_type, value),
            Type::Nullable(inner) => self.nullable(inner, logical_type, value),
            Type::Array(items) => self.array(items, logical_type, value),
            Type::Vector { items, length } => self.vector(items, *length, logical_type, value),
            Type::Map(keys, values) => self.map(keys, values, logical_type, value),
            Type::Tuple(elements) => self.tuple(elements, logical_type, value),
            Type::Json => self.json(value),
            Type::Variant(choices) => self.variant(choices, logical_type, value),
            Type::Dynamic => self.dynamic(logical_type, value),
            Type::Geo(geo) => self.geo(*geo, value),
        }
    }

    /// Writes what a column holds when it is given nothing.
    pub fn zero(&mut self, kind: &Type) {
        let zeros = match kind {
            Type::Nullable(_) => return self.out.push(1),
            Type::Variant(_) => return self.out.push(u8::MAX),
            Type::Json => return self.out.extend_from_slice(b"\x02{}"),
            Type::Tuple(elements) => return elements.iter().for_each(|(_, kind)| self.zero(kind)),
            Type::Vector { items, length } => {
                push_length(self.out, *length);
                length * items.width().unwrap_or(1)
            }
            // Zero may be no label, and one such row makes every SELECT of the column fail.
            Type::Enum { bytes, labels } => {
                let first = labels.first().map_or(0, |(_, number)| *number);
                return self.out.extend_from_slice(&first.to_le_bytes()[..*bytes]);
            }
            Type::Geo(Geo::Point) => 16,
            // The others start with their length.
            other => other.width().unwrap_or(1),
        };
        self.out.resize(self.out.len() + zeros, 0);
    }
}
