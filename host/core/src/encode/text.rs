//! Strings, and the types that are written as strings: UUIDs, addresses, labels and JSON.

use super::number::bits;
use super::value::Writer;
use super::{ConversionError, Fit, push_string, time};
use crate::decode::decimal;
use crate::schema::logical_type::LogicalType;
use crate::schema::types::Type;
use base64::prelude::*;
use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr};
use wasmhouse_values::json::{self, Kind, Value};

const NOT_BASE64: ConversionError = ConversionError {
    why: "is declared to be bytes, but is not base64, for",
    help: "set the field through the SDK, which keeps the schema true, or fix the producer",
};
const NO_LABEL: ConversionError = ConversionError {
    why: "is no label of",
    help: "add the label to the column's Enum",
};

/// The bytes that a string in base64 stands for.
pub fn decoded(value: Value<'_>) -> Result<Vec<u8>, ConversionError> {
    BASE64_STANDARD
        .decode(&*value.text())
        .map_err(|_| NOT_BASE64)
}

impl Writer<'_> {
    pub fn string(
        &mut self,
        fixed: Option<usize>,
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        let converted = match logical_type {
            LogicalType::Plain | LogicalType::Unknown | LogicalType::Json => None,
            _ => self.converted(logical_type, value)?,
        };
        let bytes = match (&converted, value.escaped()) {
            (Some(bytes), _) => bytes,
            (None, Some(escaped)) if json::has_escape(escaped) => {
                self.scratch.clear();
                json::unescape_into(self.scratch, escaped);
                self.scratch.as_bytes()
            }
            (None, text) => text.unwrap_or(value.json()).as_bytes(),
        };
        match fixed {
            None => push_string(self.out, bytes),
            Some(length) if bytes.len() > length => return Err(ConversionError::RANGE),
            Some(length) => self.out.extend(
                bytes
                    .iter()
                    .copied()
                    .chain(std::iter::repeat(0))
                    .take(length),
            ),
        }
        Ok(())
    }

    /// What a String column gets where that is not the value's own text.
    #[inline(never)]
    fn converted(
        &mut self,
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Result<Option<Vec<u8>>, ConversionError> {
        Ok(Some(match (logical_type, value.kind()) {
            (LogicalType::Bytes, Kind::String) => decoded(value)?,
            (LogicalType::Bits(length), Kind::String) => {
                bit_text(&bits(value).ok_or(NOT_BASE64)?, *length)
            }
            (LogicalType::Unsigned, _) if let Some(number) = value.as_i64() => {
                number.cast_unsigned().to_string().into()
            }
            (LogicalType::Decimal { scale: Some(scale) }, Kind::String) => {
                self.schemaless_decimal(&value.text(), *scale)?.into()
            }
            (LogicalType::Decimal { .. }, Kind::Object) => {
                let mut text = String::new();
                decimal::push_variable(&mut text, value).ok_or(ConversionError::KIND)?;
                text.into()
            }
            (LogicalType::Point, _)
                if let [Some(x), Some(y)] = ["x", "y"].map(|axis| value.get(axis)?.as_f64()) =>
            {
                format!("({x},{y})").into()
            }
            (LogicalType::Geometry, _)
                if let Some(wkb) = value.get("wkb").filter(|wkb| !wkb.is_null()) =>
            {
                self.seen.srid_left_out |= value
                    .get("srid")
                    .and_then(Value::as_i64)
                    .is_some_and(|srid| srid != 0);
                decoded(wkb)?
            }
            _ => return Ok(time::as_text(logical_type, value).map(String::into_bytes)),
        }))
    }

    pub fn uuid(&mut self, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        let text = value.as_str().ok_or(ConversionError::KIND)?;
        let number = if *logical_type == LogicalType::Bytes {
            decoded(value)?.try_into().ok().map(u128::from_be_bytes)
        } else {
            let dashed = text.len() == 36
                && [8, 13, 18, 23]
                    .iter()
                    .all(|&at| text.as_bytes()[at] == b'-');
            let hex = if dashed {
                Cow::from(text.replace('-', ""))
            } else {
                text
            };
            u128::from_str_radix(&hex, 16)
                .ok()
                .filter(|_| hex.len() == 32 && !hex.starts_with('+'))
        };
        self.out.extend_from_slice(
            &number
                .ok_or(ConversionError::KIND)?
                .rotate_left(64)
                .to_le_bytes(),
        );
        Ok(())
    }

    pub fn address(&mut self, kind: &Type, value: Value<'_>) -> Fit {
        let text = value.text();
        // PostgreSQL writes a host's address with or without its full mask.
        let host = text
            .strip_suffix(if text.contains(':') { "/128" } else { "/32" })
            .unwrap_or(&text);
        let numbered = || Some(Ipv4Addr::from_bits(text.parse().ok()?).into());
        match (
            kind,
            host.parse::<IpAddr>()
                .ok()
                .or_else(numbered)
                .ok_or(ConversionError::KIND)?
                .to_canonical(),
        ) {
            (Type::Ipv4, IpAddr::V4(address)) => {
                self.out.extend_from_slice(&address.to_bits().to_le_bytes())
            }
            (Type::Ipv4, IpAddr::V6(_)) => return Err(ConversionError::RANGE),
            (_, IpAddr::V4(address)) => self
                .out
                .extend_from_slice(&address.to_ipv6_mapped().octets()),
            (_, IpAddr::V6(address)) => self.out.extend_from_slice(&address.octets()),
        }
        Ok(())
    }

    pub fn label(&mut self, bytes: usize, labels: &[(String, i16)], value: Value<'_>) -> Fit {
        let text = value.text();
        let by_number = || {
            labels
                .iter()
                .find(|(_, number)| value.as_i64() == Some((*number).into()))
        };
        let (_, number) = labels
            .iter()
            .find(|(label, _)| *label == text)
            .or_else(by_number)
            .ok_or(NO_LABEL)?;
        self.out.extend_from_slice(&number.to_le_bytes()[..bytes]);
        Ok(())
    }

    pub fn json(&mut self, value: Value<'_>) -> Fit {
        let text = value.text();
        if !Value::parse(&text).is_ok_and(Value::is_object) {
            return Err(ConversionError {
                why: "is no object for",
                help: "make the column a String, which holds any JSON",
            });
        }
        push_string(self.out, text.as_bytes());
        Ok(())
    }
}

/// Ones and zeros, highest first. A varying bit string comes without its own length, so it has no leading zeros.
fn bit_text(bytes: &[u8], length: usize) -> Vec<u8> {
    let bit = |at: usize| bytes.get(at / 8).map_or(0, |byte| byte >> (at % 8) & 1);
    let used = (0..bytes.len() * 8)
        .rfind(|&at| bit(at) == 1)
        .map_or(bytes.len().min(1), |at| at + 1);
    let is_fixed = length.div_ceil(8) == bytes.len();
    (0..if is_fixed { length.max(used) } else { used })
        .rev()
        .map(|at| b'0' + bit(at))
        .collect()
}
