//! Connect's decimals, which are base64 of a big-endian two's complement integer, as exact text.

use crate::problem::{Problem, excerpt};
use base64::prelude::*;
use std::fmt::Write;
use wasmhouse_values::json::{Splice, Value};
use wasmhouse_values::schema::{Layout, Logical, Schema};

/// PostgreSQL's widest numeric has this many digits. More would only cost time.
const MAX_DIGITS: usize = 131_072 + 16_383;

/// Where the decimals are in a value.
pub enum Decimals {
    Fixed {
        scale: i32,
    },
    /// `{"scale":3,"value":"MDk="}`.
    Variable,
    /// In each item of an array, or each value of a map.
    Each(Box<Decimals>),
    /// In a map that is written as an array of pairs.
    Pairs(Box<[Option<Decimals>; 2]>),
    Fields(Vec<(String, Decimals)>),
}

impl Decimals {
    pub fn find(schema: &Schema) -> Result<Option<Self>, String> {
        Ok(match (schema.logical(), &schema.layout) {
            (Some(Logical::Decimal), _) => {
                let scale = schema
                    .parameter("scale")
                    .and_then(|scale| scale.parse().ok());
                Some(Self::Fixed {
                    scale: scale.ok_or("a Decimal has no scale")?,
                })
            }
            (Some(Logical::VariableDecimal), _) => Some(Self::Variable),
            (_, Layout::Map(keys, values)) if keys.layout != Layout::String => {
                let pair = [Self::find(keys)?, Self::find(values)?];
                pair.iter()
                    .any(Option::is_some)
                    .then(|| Self::Pairs(Box::new(pair)))
            }
            (_, Layout::Array(each) | Layout::Map(_, each)) => {
                Self::find(each)?.map(Box::new).map(Self::Each)
            }
            _ => {
                let mut fields = Vec::new();
                for (name, field) in schema.fields() {
                    fields.extend(Self::find(field)?.map(|found| (name.clone(), found)));
                }
                (!fields.is_empty()).then_some(Self::Fields(fields))
            }
        })
    }

    /// The JSON of `value` with each decimal as a string of its digits.
    pub fn as_text(&self, value: Value<'_>) -> Result<String, Problem> {
        let mut out = String::with_capacity(value.json().len() + 32);
        let mut splice = Splice::new(value, &mut out);
        self.rewrite(value, &mut splice).map_err(|bad| {
            let text = format!(
                "the schema declares a decimal where the record has {}",
                excerpt(bad.json(), 60)
            );
            Problem::new(text, "fix the producer: a decimal is base64, or a number")
        })?;
        splice.finish();
        Ok(out)
    }

    fn rewrite<'a>(&self, value: Value<'a>, splice: &mut Splice<'a, '_>) -> Result<(), Value<'a>> {
        match self {
            _ if value.is_null() => Ok(()),
            Self::Fixed { .. } | Self::Variable => {
                let out = splice.replace(value);
                out.push('"');
                match (self, value.as_str()) {
                    (Self::Fixed { scale }, Some(base64)) => push_base64(out, &base64, *scale),
                    (Self::Variable, _) if value.is_object() => push_variable(out, value),
                    // The converter's `decimal.format=NUMERIC`.
                    _ => value.as_f64().map(|_| out.push_str(value.json())),
                }
                .ok_or(value)?;
                out.push('"');
                Ok(())
            }
            Self::Each(each) => value
                .items()
                .chain(value.fields().map(|field| field.value))
                .try_for_each(|it| each.rewrite(it, splice)),
            Self::Pairs(sides) => value
                .items()
                .flat_map(|pair| pair.items().zip(&**sides))
                .try_for_each(|(it, side)| {
                    side.as_ref()
                        .map_or(Ok(()), |side| side.rewrite(it, splice))
                }),
            Self::Fields(fields) => {
                let mut left = fields.len();
                for field in value.fields() {
                    let name = field.name();
                    if let Some((_, decimals)) = fields.iter().find(|(other, _)| *other == name) {
                        decimals.rewrite(field.value, splice)?;
                        left -= 1;
                    }
                    if left == 0 {
                        break;
                    }
                }
                Ok(())
            }
        }
    }
}

/// Appends the number that a VariableScaleDecimal stands for.
pub fn push_variable(out: &mut String, value: Value<'_>) -> Option<()> {
    push_base64(
        out,
        &value.get("value")?.as_str()?,
        value.get("scale")?.as_i64()?.try_into().ok()?,
    )
}

/// The integer in padded base64 of one to six bytes, which nearly all are. For those the library's set-up costs
/// several times as much as the work.
#[inline]
pub fn short_base64(text: &str) -> Option<i64> {
    const SIXES: [u8; 256] = {
        let (alphabet, mut sixes, mut at) = (
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
            [u8::MAX; 256],
            0,
        );
        while at < alphabet.len() {
            (sixes[alphabet[at] as usize], at) = (at as u8, at + 1);
        }
        sixes
    };
    let digits = Some(text.as_bytes()).filter(|text| matches!(text.len(), 4 | 8))?;
    let digits = digits
        .strip_suffix(b"==")
        .or(digits.strip_suffix(b"="))
        .unwrap_or(digits);
    let (bits, all) = digits
        .iter()
        .map(|digit| SIXES[usize::from(*digit)])
        .fold((0, 0), |(bits, all), six| {
            (bits << 6 | i64::from(six), all | six)
        });
    let (count, spare) = (6 * digits.len(), 6 * digits.len() % 8);
    (all < 64 && bits & ((1 << spare) - 1) == 0)
        .then(|| bits << (64 - count) >> (64 - count + spare))
}

pub fn push_base64(out: &mut String, base64: &str, scale: i32) -> Option<()> {
    match short_base64(base64) {
        Some(units) => push_units(out, units, scale),
        None => push_bytes(out, &BASE64_STANDARD.decode(base64).ok()?, scale),
    }
}

pub fn push_bytes(out: &mut String, bytes: &[u8], scale: i32) -> Option<()> {
    let negative = *bytes.first()? >= 0x80;
    if bytes.len() <= 8 {
        return push_units(
            out,
            bytes
                .iter()
                .fold(-i64::from(negative), |it, &byte| it << 8 | i64::from(byte)),
            scale,
        );
    }
    (bytes.len() <= MAX_DIGITS / 2)
        .then(|| push_digits(out, negative, &long_digits(bytes, negative), scale))?
}

fn push_units(out: &mut String, units: i64, scale: i32) -> Option<()> {
    push_digits(
        out,
        units < 0,
        itoa::Buffer::new().format(units.unsigned_abs()),
        scale,
    )
}

#[inline]
fn push_digits(out: &mut String, negative: bool, digits: &str, scale: i32) -> Option<()> {
    if scale.unsigned_abs() as usize > MAX_DIGITS {
        return None;
    }
    if negative {
        out.push('-');
    }
    let zeros = |count: usize| std::iter::repeat_n('0', count);
    let places = scale.unsigned_abs() as usize;
    if scale <= 0 {
        out.push_str(digits);
        out.extend(zeros(if digits == "0" { 0 } else { places }));
    } else {
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
        out.push_str(if whole.is_empty() { "0" } else { whole });
        out.push('.');
        out.extend(zeros(places - fraction.len()));
        out.push_str(fraction);
    }
    Some(())
}

/// The digits of the number's size, worked out in limbs of 16 decimal digits with the lowest first.
fn long_digits(bytes: &[u8], negative: bool) -> String {
    const LIMB: u64 = 10_u64.pow(16);
    let mut limbs = vec![0_u64];
    let mut multiply_and_add = |factor: u64, mut carry: u64| {
        for limb in &mut limbs {
            let sum = *limb * factor + carry;
            (*limb, carry) = (sum % LIMB, sum / LIMB);
        }
        limbs.extend(Some(carry).filter(|&carry| carry > 0));
    };
    bytes
        .iter()
        .for_each(|&byte| multiply_and_add(256, if negative { !byte } else { byte }.into()));
    multiply_and_add(1, negative.into());
    let mut digits = limbs.pop().unwrap_or_default().to_string();
    for limb in limbs.iter().rev() {
        let _ = write!(digits, "{limb:016}");
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_base64_is_read_as_the_library_reads_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let bytes: Vec<_> = (0..random.usize(..8)).map(|_| random.u8(..)).collect();
            let mut text = BASE64_STANDARD.encode(bytes);
            if random.bool() && !text.is_empty() {
                let at = random.usize(..text.len());
                text.replace_range(at..=at, random.choice(["=", "A", "B", "-", ""]).unwrap());
            }
            let bytes = BASE64_STANDARD
                .decode(&text)
                .ok()
                .filter(|bytes| (1..=6).contains(&bytes.len()));
            let expected = bytes.map(|bytes| {
                bytes[1..]
                    .iter()
                    .fold(i64::from(bytes[0].cast_signed()), |it, byte| {
                        it * 256 + i64::from(*byte)
                    })
            });
            assert_eq!(short_base64(&text), expected, "{text}");
        }
    }
}
