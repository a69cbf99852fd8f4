//! Writes one value as one type.

use super::{Fit, Misfit, Rules, push_length, time};
use crate::config::OutOfRange;
use crate::schema::logical_type::Meaning;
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

pub const NULL: Misfit = Misfit {
    why: "cannot be held by",
    help: "make the column Nullable, or remove the field in a plugin to get its DEFAULT",
};

impl Writer<'_> {
    #[inline(always)]
    pub fn value(&mut self, kind: &Type, meaning: &Meaning, value: Value<'_>) -> Fit {
        if value.is_null() {
            return self.null(kind);
        }
        match kind {
            Type::Nullable(inner) => self.nullable(inner, meaning, value),
            _ => self.present(kind, meaning, value),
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

    fn nullable(&mut self, inner: &Type, meaning: &Meaning, value: Value<'_>) -> Fit {
        let mark = self.out.len();
        self.out.push(0);
        match self.present(inner, meaning, value) {
            Err(misfit)
                if self.rules.out_of_range == OutOfRange::Null && misfit == time::OUT_OF_RANGE =>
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
    fn present(&mut self, kind: &Type, meaning: &Meaning, value: Value<'_>) -> Fit {
        match kind {
            Type::Int(int) => self.integer(*int, meaning, value),
            Type::String => self.string(None, meaning, value),
            _ => self.any(kind, meaning, value),
        }
    }

    /// Writes the lowest `bytes` of a number. A copy of a fixed length is much quicker than one of those alone.
    #[inline(always)]
    pub fn low_bytes<const N: usize>(&mut self, number: [u8; N], bytes: usize) {
        self.out.extend_from_slice(&number);
        self.out.truncate(self.out.len() - N + bytes);
    }

    fn any(&mut self, kind: &Type, meaning: &Meaning, value: Value<'_>) -> Fit {
        match kind {
            Type::Int(int) => self.integer(*int, meaning, value),
            Type::Float32 | Type::Float64 | Type::BFloat16 => self.float(kind, meaning, value),
            Type::Bool => self.boolean(meaning, value),
            Type::Decimal { precision, scale } => self.decimal(*precision, *scale, meaning, value),
            Type::String => self.string(None, meaning, value),
            Type::FixedString(length) => self.string(Some(*length), meaning, value),
            Type::Uuid => self.uuid(meaning, value),
            Type::Ipv4 | Type::Ipv6 => self.address(kind, value),
            Type::Enum { bytes, labels } => self.label(*bytes, labels, value),
            Type::Date | Type::Date32 => self.date(kind, meaning, value),
            Type::DateTime { digits, zone } => {
                self.date_time(*digits, zone.as_ref(), meaning, value)
            }
            Type::Time { digits } => self.time(*digits, meaning, value),
            Type::Nullable(inner) => self.nullable(inner, meaning, value),
            Type::Array(items) => self.array(items, meaning, value),
            Type::Vector { items, length } => self.vector(items, *length, meaning, value),
            Type::Map(keys, values) => self.map(keys, values, meaning, value),
            Type::Tuple(elements) => self.tuple(elements, meaning, value),
            Type::Json => self.json(value),
            Type::Variant(choices) => self.variant(choices, meaning, value),
            Type::Dynamic => self.dynamic(meaning, value),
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
