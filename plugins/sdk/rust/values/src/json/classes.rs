//! Sorts 64 bytes into the classes that JSON's grammar knows, with AVX-512 or with AVX2.

use super::window::{SPAN, span_at};
use std::arch::x86_64::*;

/// Bit N of each stands for byte N. Bytes past the text's end are in none but `controls`.
pub struct Classes {
    pub quotes: u64,
    pub backslashes: u64,
    pub controls: u64,
    pub commas: u64,
    pub colons: u64,
    /// Square and curly, which only bit 0x20 tells apart.
    pub brackets: u64,
    pub digits: u64,
    pub zeros: u64,
}

/// `text` has a bit for each byte from `at` that is to be read.
#[inline]
#[target_feature(enable = "avx512bw")]
pub fn with_avx512(bytes: &[u8], at: usize, text: u64) -> Classes {
    let rest = &bytes[at..];
    assert!(text.leading_zeros() as usize >= SPAN.saturating_sub(rest.len()));
    // SAFETY: only the bytes in the mask are read, and those are in `rest`.
    let span = unsafe { _mm512_maskz_loadu_epi8(text, rest.as_ptr().cast()) };
    let all = |byte: u8| _mm512_set1_epi8(byte.cast_signed());
    let equal = |span, byte| _mm512_cmpeq_epi8_mask(span, all(byte));
    let folded = _mm512_or_si512(span, all(0x20));
    Classes {
        quotes: equal(span, b'"'),
        backslashes: equal(span, b'\\'),
        controls: _mm512_cmplt_epu8_mask(span, all(0x20)),
        commas: equal(span, b','),
        colons: equal(span, b':'),
        brackets: equal(folded, b'{') | equal(folded, b'}'),
        digits: _mm512_cmplt_epu8_mask(_mm512_sub_epi8(span, all(b'0')), all(10)),
        zeros: equal(span, b'0'),
    }
}

/// None for a text of less than 64 bytes.
#[inline]
#[target_feature(enable = "avx2")]
pub fn with_avx2(bytes: &[u8], at: usize) -> Option<Classes> {
    let (span, early) = span_at(bytes, at)?;
    // SAFETY: these are unaligned loads of the array's two halves.
    let [low, high] = unsafe { [0, 32].map(|at| _mm256_loadu_si256(span.as_ptr().add(at).cast())) };
    let all = |byte: u8| _mm256_set1_epi8(byte.cast_signed());
    let equal = |half, byte| _mm256_cmpeq_epi8(half, all(byte));
    let at_most = |half, byte| _mm256_cmpeq_epi8(half, _mm256_min_epu8(half, all(byte)));
    let brackets = |half| {
        let folded = _mm256_or_si256(half, all(0x20));
        _mm256_or_si256(equal(folded, b'{'), equal(folded, b'}'))
    };
    let digits = |half| at_most(_mm256_sub_epi8(half, all(b'0')), 9);
    let mask = |low, high| {
        let bits = |half| u64::from(_mm256_movemask_epi8(half).cast_unsigned());
        (bits(low) | bits(high) << 32) >> early
    };
    let both = |byte| mask(equal(low, byte), equal(high, byte));
    Some(Classes {
        quotes: both(b'"'),
        backslashes: both(b'\\'),
        controls: mask(at_most(low, 0x1f), at_most(high, 0x1f)),
        commas: both(b','),
        colons: both(b':'),
        brackets: mask(brackets(low), brackets(high)),
        digits: mask(digits(low), digits(high)),
        zeros: both(b'0'),
    })
}
