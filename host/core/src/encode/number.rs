//! Integers, decimals, floats and booleans. Only floats round.

use super::value::Writer;
use super::{ConversionError, Fit};
use crate::config::Decimals;
use crate::decode::decimal;
use crate::schema::logical_type::LogicalType;
use crate::schema::types::{Int, Type, decimal_bytes};
use base64::prelude::*;
use ethnum::U256;
use wasmhouse_values::json::{Kind, Value, short_digits};

const NOT_A_NUMBER: ConversionError = ConversionError {
    why: "is no number for",
    help: ConversionError::KIND.help,
};
const TOO_FINE: ConversionError = ConversionError {
    why: "has more decimal places than",
    help: "give the column a larger scale",
};
const NOT_FINITE: ConversionError = ConversionError {
    why: "cannot be held by",
    help: "make the column a Float64 or a String",
};
const NEGATIVE: ConversionError = ConversionError {
    why: "is below the range of",
    help: "make the column signed; if the source is BIGINT UNSIGNED, set bigint.unsigned.handling.mode=precise or \
           datatype.propagate.source.type on the connector",
};
const MAYBE_BASE64: ConversionError = ConversionError {
    why: "is no number for",
    help: "if it is Connect's base64, set decimals = \"base64\" on the topic's [[route]], or turn schemas on",
};
const READS_BOTH_WAYS: ConversionError = ConversionError {
    why: "may be digits or Connect's base64, and so is not guessed at for",
    help: "set decimals = \"base64\" or \"text\" on the topic's [[route]], or turn schemas on",
};
const NOT_BASE64: ConversionError = ConversionError {
    why: "is not base64 for",
    help: "check `decimals` on the topic's [[route]] against the connector's mode",
};

/// `digits` times ten to the power of `exponent`.
#[derive(Debug, Clone, Copy)]
pub struct Number {
    pub negative: bool,
    pub digits: U256,
    pub exponent: i64,
}

impl Number {
    pub fn whole(negative: bool, size: u128) -> Self {
        Self {
            negative,
            digits: size.into(),
            exponent: 0,
        }
    }

    #[inline]
    pub fn parse(text: &str) -> Result<Self, ConversionError> {
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        Self::short(negative, unsigned.as_bytes())
            .map_or_else(|| Self::long(negative, unsigned), Ok)
    }

    #[inline]
    fn short(negative: bool, text: &[u8]) -> Option<Self> {
        let (mut digits, mut point) = (0_u64, None);
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' if at < 19 => digits = digits * 10 + u64::from(byte - b'0'),
                b'.' if point.is_none() => point = Some(at + 1),
                _ => return None,
            }
        }
        let exponent = point.map_or(0, |point| point as i64 - text.len() as i64);
        (text.len() > usize::from(point.is_some())).then_some(Self {
            negative,
            digits: digits.into(),
            exponent,
        })
    }

    fn long(negative: bool, text: &str) -> Result<Self, ConversionError> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let exponent = exponent
            .parse::<i32>()
            .ok()
            .filter(|_| !all.is_empty() && all.bytes().all(|it| it.is_ascii_digit()));
        let exponent = exponent.ok_or(if special(text).is_some() {
            NOT_FINITE
        } else {
            NOT_A_NUMBER
        })?;
        let significant = all.trim_end_matches('0');
        let exponent =
            i64::from(exponent) + (all.len() - significant.len()) as i64 - fraction.len() as i64;
        let digits = if significant.is_empty() {
            Ok(U256::ZERO)
        } else {
            significant.parse()
        };
        Ok(Self {
            negative,
            digits: digits.map_err(|_| ConversionError::RANGE)?,
            exponent,
        })
    }

    /// Its size in units of ten to the power of minus `scale`.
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
            power
                .and_then(|power| self.digits.checked_mul(power))
                .ok_or(ConversionError::RANGE)
        } else {
            power
                .filter(|power| self.digits % power == 0)
                .map(|power| self.digits / power)
                .ok_or(TOO_FINE)
        }
    }
}

#[inline]
fn power_of_ten(exponent: u32) -> Option<U256> {
    const POWERS: [u128; 39] = {
        let (mut powers, mut at) = ([1; 39], 1);
        while at < powers.len() {
            (powers[at], at) = (powers[at - 1] * 10, at + 1);
        }
        powers
    };
    POWERS
        .get(exponent as usize)
        .map(|power| U256::new(*power))
        .or_else(|| U256::new(10).checked_pow(exponent))
}

/// NaN and the infinities, as Java, Debezium, PostgreSQL and Rust spell them.
fn special(text: &str) -> Option<f64> {
    match text.to_ascii_lowercase().as_str() {
        "nan" | "-nan" | "+nan" => Some(f64::NAN),
        "inf" | "+inf" | "infinity" | "+infinity" | "positive_infinity" => Some(f64::INFINITY),
        "-inf" | "-infinity" | "negative_infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// The bytes of a Bits value, lowest first.
pub fn bits(value: Value<'_>) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(&*value.as_str()?).ok()
}

/// Reads anything that stands for a number exactly.
#[inline]
fn exact(logical_type: &LogicalType, value: Value<'_>) -> Result<Number, ConversionError> {
    match (value.kind(), logical_type) {
        (Kind::Number, LogicalType::Unsigned) if let Some(signed) = value.as_i64() => {
            Ok(Number::whole(false, signed.cast_unsigned().into()))
        }
        (Kind::Number, _) => Number::parse(value.json()),
        (Kind::String, LogicalType::Bits(_)) => {
            let bytes = bits(value).ok_or(ConversionError::KIND)?;
            let add =
                |size: U256, &byte: &u8| Some(size.checked_mul(U256::new(256))? | U256::from(byte));
            Ok(Number {
                negative: false,
                digits: bytes
                    .iter()
                    .rev()
                    .try_fold(U256::ZERO, add)
                    .ok_or(ConversionError::RANGE)?,
                exponent: 0,
            })
        }
        (Kind::String, LogicalType::Bytes) => Err(ConversionError::KIND),
        (Kind::String | Kind::Bool, _) => match &*value.text() {
            "true" => Ok(Number::whole(false, 1)),
            "false" => Ok(Number::whole(false, 0)),
            text => Number::parse(text),
        },
        _ => {
            let mut text = String::new();
            decimal::push_variable(&mut text, value).ok_or(NOT_A_NUMBER)?;
            Number::parse(&text)
        }
    }
}

impl Writer<'_> {
    fn signed(&mut self, negative: bool, size: U256, bytes: usize) {
        self.low_bytes(
            if negative { size.wrapping_neg() } else { size }.to_le_bytes(),
            bytes,
        );
    }

    #[inline(always)]
    pub fn integer(&mut self, int: Int, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        match short_digits(value.json().as_bytes()) {
            Some(size) => self.natural(int, size.into()),
            None => self.whole_number(int, exact(logical_type, value)?),
        }
    }

    #[inline(always)]
    pub fn natural(&mut self, int: Int, size: u128) -> Fit {
        if 128 - size.leading_zeros() as usize + usize::from(int.signed) > int.bytes * 8 {
            return Err(ConversionError::RANGE);
        }
        self.low_bytes(U256::new(size).to_le_bytes(), int.bytes);
        Ok(())
    }

    pub fn whole_number(&mut self, int: Int, number: Number) -> Fit {
        let size = number.scaled(0).map_err(|conversion_error| {
            if conversion_error == TOO_FINE {
                ConversionError::KIND
            } else {
                conversion_error
            }
        })?;
        let negative = number.negative && size != 0;
        if negative && !int.signed {
            return Err(NEGATIVE);
        }
        let bits =
            256 - (size - U256::from(negative)).leading_zeros() as usize + usize::from(int.signed);
        if bits > int.bytes * 8 {
            return Err(ConversionError::RANGE);
        }
        self.signed(negative, size, int.bytes);
        Ok(())
    }

    pub fn boolean(&mut self, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        let truth = exact(logical_type, value)
            .ok()
            .filter(|it| !it.negative)
            .and_then(|it| it.scaled(0).ok());
        self.out.push(
            truth
                .filter(|&truth| truth <= 1)
                .ok_or(ConversionError::KIND)?
                .as_u8(),
        );
        Ok(())
    }

    pub fn decimal(
        &mut self,
        precision: u32,
        scale: u32,
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        let is_unexplained = matches!(
            logical_type,
            LogicalType::Unknown | LogicalType::Decimal { .. }
        );
        let number = match is_unexplained.then(|| value.as_str()).flatten() {
            Some(text)
                if self.rules.decimals == Some(Decimals::Base64)
                    && let Some(units) = decimal::short_base64(&text) =>
            {
                self.seen.scale_assumed = true;
                Number {
                    negative: units < 0,
                    digits: units.unsigned_abs().into(),
                    exponent: -i64::from(scale),
                }
            }
            Some(text) => Number::parse(self.schemaless_decimal(&text, scale as i32)?)?,
            None => exact(logical_type, value)?,
        };
        let size = number.scaled(scale)?;
        if power_of_ten(precision).is_some_and(|limit| size >= limit) {
            return Err(ConversionError::RANGE);
        }
        self.signed(number.negative, size, decimal_bytes(precision));
        Ok(())
    }

    /// The digits of a string that no schema explains, which may be Connect's base64.
    pub fn schemaless_decimal<'s>(
        &'s mut self,
        text: &'s str,
        scale: i32,
    ) -> Result<&'s str, ConversionError> {
        match self.rules.decimals {
            Some(Decimals::Base64) => {
                self.seen.scale_assumed = true;
                self.scratch.clear();
                decimal::push_base64(self.scratch, text, scale).ok_or(NOT_BASE64)?;
                Ok(self.scratch)
            }
            _ if Number::parse(text)
                .is_err_and(|conversion_error| conversion_error == NOT_A_NUMBER) =>
            {
                Err(MAYBE_BASE64)
            }
            None if self.rules.debezium && BASE64_STANDARD.decode(text).is_ok() => {
                Err(READS_BOTH_WAYS)
            }
            _ => Ok(text),
        }
    }

    pub fn float(&mut self, kind: &Type, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        let mut text = value.text();
        if !matches!(
            (value.kind(), logical_type),
            (
                Kind::Number | Kind::String,
                LogicalType::Plain | LogicalType::Unknown
            )
        ) {
            let Number {
                negative,
                digits,
                exponent,
            } = exact(logical_type, value)?;
            text = format!("{}{digits}e{exponent}", if negative { "-" } else { "" }).into();
        } else if value.kind() == Kind::String
            && *logical_type == LogicalType::Unknown
            && special(&text).is_none()
        {
            // A Float column has no scale to read base64 by.
            let ambiguous = self.rules.debezium && self.rules.decimals != Some(Decimals::Text);
            if ambiguous && BASE64_STANDARD.decode(&*text).is_ok() {
                return Err(ConversionError {
                    why: "may be a decimal in base64, which has no scale in",
                    help: MAYBE_BASE64.help,
                });
            }
        }
        let named = if value.kind() == Kind::String {
            special(&text)
        } else {
            None
        };
        let double = named.or_else(|| text.parse().ok()).ok_or(NOT_A_NUMBER)?;
        // Parsed on its own, since rounding twice can miss the nearest.
        let single = || {
            named
                .map(|it| it as f32)
                .or_else(|| text.parse().ok())
                .unwrap_or(f32::NAN)
        };
        let finite = match kind {
            Type::Float64 => {
                self.out.extend_from_slice(&double.to_le_bytes());
                double.is_finite()
            }
            Type::Float32 => {
                self.out.extend_from_slice(&single().to_le_bytes());
                single().is_finite()
            }
            _ => {
                // ClickHouse makes a BFloat16 by cutting a Float32.
                self.out.extend_from_slice(&single().to_le_bytes()[2..]);
                single().is_finite()
            }
        };
        if finite || named.is_some() {
            Ok(())
        } else {
            Err(ConversionError::RANGE)
        }
    }
}
