//! Reads a JSON value as an exact number, with no rounding.

use super::error::ConversionError;
use crate::decode::decimal;
use crate::schema::logical_type::LogicalType;
use base64::prelude::*;
use ethnum::U256;
use wasmhouse_values::json::{Kind, Value};

pub const NOT_A_NUMBER: ConversionError = ConversionError {
    why: "is no number for",
    help: ConversionError::KIND.help,
};
pub const TOO_FINE: ConversionError = ConversionError {
    why: "has more decimal places than",
    help: "give the column a larger scale",
};
const NOT_FINITE: ConversionError = ConversionError {
    why: "cannot be held by",
    help: "make the column a Float64 or a String",
};

/// `digits` times ten to the power of `exponent`.
#[derive(Debug, Clone, Copy)]
pub struct Number {
    pub negative: bool,
    pub digits: U256,
    pub exponent: i64,
}

impl Number {
    pub fn whole(negative: bool, magnitude: u128) -> Self {
        Self {
            negative,
            digits: magnitude.into(),
            exponent: 0,
        }
    }

    /// Reads anything that stands for a number exactly: a number, a string of one, a boolean, or Debezium's Bits or
    /// VariableScaleDecimal.
    #[inline]
    pub fn read(logical_type: &LogicalType, value: Value<'_>) -> Result<Self, ConversionError> {
        match (value.kind(), logical_type) {
            (Kind::Number, LogicalType::Unsigned) if let Some(signed) = value.as_i64() => {
                Ok(Self::whole(false, signed.cast_unsigned().into()))
            }
            (Kind::Number, _) => Self::parse(value.json()),
            (Kind::String, LogicalType::Bits(_)) => {
                Self::from_le_bytes(&bits(value).ok_or(ConversionError::KIND)?)
            }
            (Kind::String, LogicalType::Bytes) => Err(ConversionError::KIND),
            (Kind::String | Kind::Bool, _) => match &*value.text() {
                "true" => Ok(Self::whole(false, 1)),
                "false" => Ok(Self::whole(false, 0)),
                text => Self::parse(text),
            },
            _ => {
                let mut text = String::new();
                decimal::push_variable(&mut text, value).ok_or(NOT_A_NUMBER)?;
                Self::parse(&text)
            }
        }
    }

    fn from_le_bytes(bytes: &[u8]) -> Result<Self, ConversionError> {
        let mut digits = U256::ZERO;
        for &byte in bytes.iter().rev() {
            let shifted = digits.checked_mul(U256::new(256));
            digits = shifted.ok_or(ConversionError::RANGE)? | U256::from(byte);
        }
        Ok(Self {
            negative: false,
            digits,
            exponent: 0,
        })
    }

    /// Parses text such as `-12.5` or `1e3`.
    #[inline]
    pub fn parse(text: &str) -> Result<Self, ConversionError> {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        match Self::parse_short(negative, unsigned.as_bytes()) {
            Some(number) => Ok(number),
            None => Self::parse_any(negative, unsigned),
        }
    }

    /// The fast path, for up to 19 digits, which fit a `u64`, with an optional point. None for anything else.
    #[inline]
    fn parse_short(negative: bool, text: &[u8]) -> Option<Self> {
        let mut digits = 0_u64;
        let mut fraction_start = None;
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' if at < 19 => digits = digits * 10 + u64::from(byte - b'0'),
                b'.' if fraction_start.is_none() => fraction_start = Some(at + 1),
                _ => return None,
            }
        }
        let has_digits = text.len() > usize::from(fraction_start.is_some());
        if !has_digits {
            return None;
        }
        let places = fraction_start.map_or(0, |start| text.len() - start);
        Some(Self {
            negative,
            digits: digits.into(),
            exponent: -(places as i64),
        })
    }

    fn parse_any(negative: bool, text: &str) -> Result<Self, ConversionError> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let is_digits = !all.is_empty() && all.bytes().all(|byte| byte.is_ascii_digit());
        let exponent = match exponent.parse::<i32>() {
            Ok(exponent) if is_digits => i64::from(exponent),
            _ if non_finite(text).is_some() => return Err(NOT_FINITE),
            _ => return Err(NOT_A_NUMBER),
        };
        // Trailing zeros go into the exponent, so that they cannot overflow the digits.
        let significant = all.trim_end_matches('0');
        let trailing_zeros = all.len() - significant.len();
        let digits = match significant {
            "" => U256::ZERO,
            _ => significant.parse().map_err(|_| ConversionError::RANGE)?,
        };
        Ok(Self {
            negative,
            digits,
            exponent: exponent + trailing_zeros as i64 - fraction.len() as i64,
        })
    }

    /// Its magnitude times ten to the power of `scale`. Fails unless that is a whole number of up to 256 bits.
    #[inline]
    pub fn scaled(self, scale: u32) -> Result<U256, ConversionError> {
        let shift = self.exponent + i64::from(scale);
        if shift == 0 || self.digits == 0 {
            return Ok(self.digits);
        }
        let power = u32::try_from(shift.unsigned_abs())
            .ok()
            .and_then(power_of_ten);
        if shift > 0 {
            let product = power.and_then(|power| self.digits.checked_mul(power));
            return product.ok_or(ConversionError::RANGE);
        }
        match power {
            Some(power) if self.digits % power == 0 => Ok(self.digits / power),
            _ => Err(TOO_FINE),
        }
    }
}

/// None if it does not fit 256 bits.
#[inline]
pub fn power_of_ten(exponent: u32) -> Option<U256> {
    /// All that fit a `u128`.
    const POWERS: [u128; 39] = {
        let mut powers = [1; 39];
        let mut at = 1;
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    match POWERS.get(exponent as usize) {
        Some(&power) => Some(U256::new(power)),
        None => U256::new(10).checked_pow(exponent),
    }
}

/// NaN and the infinities, as Java, Debezium, PostgreSQL and Rust spell them.
pub fn non_finite(text: &str) -> Option<f64> {
    match text.to_ascii_lowercase().as_str() {
        "nan" | "-nan" | "+nan" => Some(f64::NAN),
        "inf" | "+inf" | "infinity" | "+infinity" | "positive_infinity" => Some(f64::INFINITY),
        "-inf" | "-infinity" | "negative_infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// The bytes of one of Debezium's Bits values, lowest first.
pub fn bits(value: Value<'_>) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(&*value.as_str()?).ok()
}
