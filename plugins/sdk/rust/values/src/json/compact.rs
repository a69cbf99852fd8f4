//! Checks an object or an array that has no spacing, 64 bytes at a time. It never passes broken JSON, but it does not
//! say what is wrong, and it turns down some that is valid. `validate` has the last word on those.
//!
//! Each kind of token is a mask. Shifted by one byte it marks what follows that token, which has to be of a kind that
//! the grammar allows there.

use super::classes::{self, Classes};
use super::skip::byte_at;
use super::text::unicode_escape;
use super::tokens::{MAX_DEPTH, after_digits, scalar};
use super::window::{SPAN, Strings, bits};

fn has_bit_instructions() -> bool {
    is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("pclmulqdq")
}

pub fn is_valid(bytes: &[u8]) -> bool {
    if !has_bit_instructions() || !matches!(byte_at(bytes, 0), b'{' | b'[') {
        return false;
    }
    // SAFETY: the processor has what each function is compiled for.
    unsafe {
        match is_x86_feature_detected!("avx512bw") {
            true => with_avx512(bytes),
            false => is_x86_feature_detected!("avx2") && with_avx2(bytes),
        }
    }
}

#[target_feature(enable = "avx512bw,bmi1,bmi2,pclmulqdq")]
fn with_avx512(bytes: &[u8]) -> bool {
    check(
        bytes,
        |at, text| Some(classes::with_avx512(bytes, at, text)),
        |mask| parity(mask),
    )
    .is_some()
}

#[target_feature(enable = "avx2,bmi1,bmi2,pclmulqdq")]
fn with_avx2(bytes: &[u8]) -> bool {
    check(
        bytes,
        |at, _| classes::with_avx2(bytes, at),
        |mask| parity(mask),
    )
    .is_some()
}

/// Does what `window::parity` does, in one multiplication.
#[inline]
#[target_feature(enable = "pclmulqdq")]
fn parity(mask: u64) -> u64 {
    use std::arch::x86_64::*;
    _mm_cvtsi128_si64(_mm_clmulepi64_si128(
        _mm_cvtsi64_si128(mask.cast_signed()),
        _mm_set1_epi8(-1),
        0,
    ))
    .cast_unsigned()
}

/// A mask of the window before, so that what follows its last byte is found too.
#[derive(Default)]
struct Follower(u64);

impl Follower {
    #[inline(always)]
    fn after(&mut self, mask: u64) -> u64 {
        mask << 1 | std::mem::replace(&mut self.0, mask >> 63)
    }
}

/// Finds the byte after each run that has a mark at its start.
#[derive(Default)]
struct Runner(u64);

impl Runner {
    #[inline(always)]
    fn after(&mut self, runs: u64, marks: u64) -> u64 {
        // A run that goes on from the window before has no mark of its own in this one.
        let (sum, goes_on) = runs.overflowing_add(marks | self.0);
        self.0 = goes_on.into();
        sum & !runs
    }
}

/// The containers that are open.
#[derive(Default)]
struct Nesting {
    /// One bit for each, set for an array.
    arrays: u64,
    depth: u32,
}

/// What a window's brackets come to.
#[derive(Default)]
struct Brackets {
    /// The bytes whose innermost container is an array.
    in_array: u64,
    /// Those that open a container with something in it.
    opening: u64,
    closing: u64,
}

impl Nesting {
    /// None unless they match, and the outermost closes at the text's end.
    #[inline(always)]
    fn follow(&mut self, bytes: &[u8], at: usize, brackets: u64) -> Option<Brackets> {
        let mut found = Brackets {
            in_array: (self.arrays & 1).wrapping_neg(),
            ..Brackets::default()
        };
        for bit in bits(brackets) {
            let (byte, was_array) = (bytes[at + bit], self.arrays & 1);
            let is_array = u64::from(byte & 0x20 == 0);
            if byte & 2 != 0 {
                (self.arrays, self.depth) = (self.arrays << 1 | is_array, self.depth + 1);
                // In ASCII a closing bracket is two after its opening one.
                found.opening |= u64::from(byte_at(bytes, at + bit + 1) != byte + 2) << bit;
                (self.depth <= u64::BITS.min(MAX_DEPTH)).then_some(())?;
            } else {
                (self.arrays, self.depth) = (self.arrays >> 1, self.depth - 1);
                found.closing |= 1 << bit;
                (is_array == was_array && (self.depth > 0 || at + bit + 1 == bytes.len()))
                    .then_some(())?;
            }
            found.in_array ^= (was_array ^ self.arrays & 1).wrapping_neg() << bit;
        }
        Some(found)
    }
}

#[inline(always)]
fn check(
    bytes: &[u8],
    classify: impl Fn(usize, u64) -> Option<Classes>,
    parity: impl Fn(u64) -> u64,
) -> Option<()> {
    let (mut strings, mut nesting) = (Strings::default(), Nesting::default());
    let [
        mut before_name,
        mut before_value,
        mut name_ends,
        mut value_ends,
        mut scalar_bytes,
    ]: [Follower; 5] = Default::default();
    let [mut names, mut numbers]: [Runner; 2] = Default::default();
    let mut next_escape = 0;
    for at in (0..bytes.len()).step_by(SPAN) {
        let text = u64::MAX >> (at + SPAN).saturating_sub(bytes.len());
        let is = classify(at, text)?;
        let escaped = strings.escaped(is.backslashes);
        let quotes = is.quotes & !escaped;
        let inside = strings.inside(parity(quotes));
        let outside = text & !inside & !quotes;
        let (commas, colons, brackets) = (
            is.commas & outside,
            is.colons & outside,
            is.brackets & outside,
        );
        let Brackets {
            in_array,
            opening,
            closing,
        } = nesting.follow(bytes, at, brackets)?;

        let scalars = outside & !(commas | colons | brackets);
        let after_scalar = scalar_bytes.after(scalars);
        let name_starts = before_name.after((opening | commas) & !in_array);
        let value_starts = before_value.after((opening | commas) & in_array | colons);
        let (opening_quotes, closing_quotes) = (quotes & inside, quotes & !inside);
        let closing_names = names.after(inside, name_starts);
        let after_value =
            value_ends.after(closing_quotes & !closing_names | closing) | after_scalar & !scalars;
        let faults = is.controls
            | name_starts & !opening_quotes
            | name_ends.after(closing_names) & !colons
            | value_starts & !(opening_quotes | scalars | brackets & !closing)
            | after_value & !(commas | closing);
        (faults & text == 0).then_some(())?;

        // Most scalars are whole numbers, which the masks settle. The others are read one by one.
        let starts = scalars & !after_scalar;
        let whole = starts & is.digits & !is.zeros;
        let is_end = |at: usize| matches!(byte_at(bytes, at), b',' | b'}' | b']');
        for bit in bits(starts & !whole) {
            scalar(bytes, at + bit).ok().filter(|end| is_end(*end))?;
        }
        for bit in bits(numbers.after(is.digits, whole) & scalars) {
            after_digits(bytes, at + bit)
                .ok()
                .filter(|end| is_end(*end))?;
        }
        for at in bits(escaped & text & !is.quotes).map(|bit| at + bit) {
            match bytes[at] {
                b'/' | b'b' | b'f' | b'n' | b'r' | b't' => {}
                // The second half of a surrogate pair.
                b'u' if at < next_escape => {}
                b'u' => next_escape = at - 1 + unicode_escape(&bytes[at - 1..])?.1,
                _ => return None,
            }
        }
    }
    (nesting.depth == 0).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::tokens::token_by_token;

    /// With each kind of token, escape and nesting.
    const SAMPLE: &str = r#"{"a":[0,-1.5e+3,10,{},[],[[true]],{"b\"":null},"]"],"é\ud83d\ude42\n":"\\\\\"{,:","n":{"f":false,"z":0,"m":123456789012345678901234.5E1}}"#;
    const BYTES: &[u8] = b"{}[]\",:\\01-.eEnul \n\0x";

    /// What each form that this processor can run says. The one with AVX2 takes only long texts.
    fn verdicts(bytes: &[u8]) -> Vec<bool> {
        let has_avx2 = is_x86_feature_detected!("avx2") && has_bit_instructions();
        assert!(has_avx2, "this test needs a processor with AVX2");
        // SAFETY: that was checked above.
        let avx2 = (bytes.len() >= SPAN && matches!(bytes[0], b'{' | b'['))
            .then(|| unsafe { with_avx2(bytes) });
        [is_valid(bytes)].into_iter().chain(avx2).collect()
    }

    fn check_against_tokens(text: &[u8]) {
        let is_valid = token_by_token(text).is_ok();
        for verdict in verdicts(text) {
            let may_decline = text.contains(&b' ') || text.contains(&b'\n');
            assert!(
                verdict == is_valid || !verdict && may_decline,
                "{verdict} for {}",
                text.escape_ascii()
            );
        }
    }

    #[test]
    fn every_change_of_one_byte_is_judged_rightly_wherever_the_windows_end() {
        for padding in 0..SPAN {
            let whole = format!(r#"["{}",{SAMPLE}]"#, "x".repeat(padding)).into_bytes();
            assert!(verdicts(&whole).iter().all(|verdict| *verdict));
            for at in padding + 1..whole.len() {
                let (before, after) = whole.split_at(at);
                check_against_tokens(before);
                check_against_tokens(&[before, &after[1..]].concat());
                for byte in BYTES.chunks(1) {
                    check_against_tokens(&[before, byte, after].concat());
                    check_against_tokens(&[before, byte, &after[1..]].concat());
                }
            }
        }
    }

    #[test]
    fn every_short_run_of_tokens_is_judged_rightly() {
        const TOKENS: [&str; 8] = ["{", "}", "[", "]", ",", ":", "\"\"", "1"];
        for length in 0..=6 {
            for number in 0..TOKENS.len().pow(length) {
                let tokens: String = (0..length)
                    .map(|place| TOKENS[number >> (3 * place) & 7])
                    .collect();
                check_against_tokens(
                    format!(r#"{{"{}":{tokens}}}"#, "x".repeat(57 + number % 3)).as_bytes(),
                );
            }
        }
    }
}
