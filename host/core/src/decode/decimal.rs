//! Writes Connect's decimals as exact text. Each is a scale, and a big-endian two's complement integer in base64.
//!
//! The `push_` functions return None for what is no decimal, or has an absurd number of digits.

use base64::prelude::*;
use std::fmt::Write;
use wasmhouse_values::json::Value;

/// PostgreSQL's widest numeric has this many digits. More would only cost time.
const MAX_DIGITS: usize = 131_072 + 16_383;

/// Appends the number that Debezium's VariableScaleDecimal stands for: `{"scale":3,"value":"MDk="}`.
pub fn push_variable(out: &mut String, value: Value<'_>) -> Option<()> {
    let base64 = value.get("value")?.as_str()?;
    let scale = value.get("scale")?.as_i64()?;
    push_base64(out, &base64, scale.try_into().ok()?)
}

/// The six bits that each base64 digit stands for, and 255 for any other byte.
const SEXTETS: [u8; 256] = {
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut sextets = [u8::MAX; 256];
    let mut at = 0;
    while at < alphabet.len() {
        sextets[alphabet[at] as usize] = at as u8;
        at += 1;
    }
    sextets
};

/// Decodes an integer of one to six bytes from padded base64. None for anything else.
///
/// Nearly all decimals are this short, and for them the `base64` crate's set-up costs several times as much as the
/// decoding.
#[inline]
pub fn short_base64(text: &str) -> Option<i64> {
    let padded = text.as_bytes();
    if !matches!(padded.len(), 4 | 8) {
        return None;
    }
    let digits = padded
        .strip_suffix(b"==")
        .or(padded.strip_suffix(b"="))
        .unwrap_or(padded);
    let mut bits = 0_i64;
    // All the sextets ORed together, so that one test after the loop finds any bad digit.
    let mut union = 0;
    for &digit in digits {
        let sextet = SEXTETS[usize::from(digit)];
        bits = bits << 6 | i64::from(sextet);
        union |= sextet;
    }
    let bit_count = 6 * digits.len();
    // The bits after the last whole byte have to be zero.
    let spare = bit_count % 8;
    if union >= 64 || bits & ((1 << spare) - 1) != 0 {
        return None;
    }
    // Shifting to the top and back extends the sign.
    let unused = 64 - bit_count;
    Some(bits << unused >> (unused + spare))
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
        let mut units = if negative { -1 } else { 0 };
        for &byte in bytes {
            units = units << 8 | i64::from(byte);
        }
        return push_units(out, units, scale);
    }
    // A byte makes more than two digits.
    if bytes.len() > MAX_DIGITS / 2 {
        return None;
    }
    push_digits(out, negative, &long_digits(bytes, negative), scale)
}

fn push_units(out: &mut String, units: i64, scale: i32) -> Option<()> {
    let mut buffer = itoa::Buffer::new();
    push_digits(out, units < 0, buffer.format(units.unsigned_abs()), scale)
}

/// Appends `digits` with the point `scale` places from their end. A negative scale adds zeros.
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

/// The digits of the number's magnitude, worked out in limbs of 16 decimal digits with the lowest first.
fn long_digits(bytes: &[u8], negative: bool) -> String {
    const LIMB: u64 = 10_u64.pow(16);
    let mut limbs = vec![0_u64];
    let mut multiply_and_add = |factor: u64, mut carry: u64| {
        for limb in &mut limbs {
            let sum = *limb * factor + carry;
            *limb = sum % LIMB;
            carry = sum / LIMB;
        }
        if carry > 0 {
            limbs.push(carry);
        }
    };
    // The magnitude of a negative number is its inverted bits plus one.
    for &byte in bytes {
        let byte = if negative { !byte } else { byte };
        multiply_and_add(256, byte.into());
    }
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
                    .fold(i64::from(bytes[0].cast_signed()), |sum, byte| {
                        sum * 256 + i64::from(*byte)
                    })
            });
            assert_eq!(short_base64(&text), expected, "{text}");
        }
    }
}
