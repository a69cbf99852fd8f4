//! Sixteen bytes compared at once. Bit N of each result stands for byte N.

pub const WIDTH: usize = 16;

pub use arch::Block;

/// The block at `at`, padded with spaces where the text ends.
#[inline(always)]
pub fn block_at(bytes: &[u8], at: usize) -> Block {
    match bytes.get(at..at + WIDTH).and_then(<[u8]>::first_chunk) {
        Some(whole) => Block::load(whole),
        None => padded(bytes, at),
    }
}

/// Made of loads that overlap: a copy of a length that varies is a call, and in WASM a call to the host.
#[inline(never)]
fn padded(bytes: &[u8], at: usize) -> Block {
    const SPACES: u128 = u128::from_le_bytes([b' '; WIDTH]);
    let rest = bytes.get(at..).unwrap_or_default();
    let text = if let (Some(first), Some(last)) = (rest.first_chunk(), rest.last_chunk()) {
        u128::from(u64::from_le_bytes(*first))
            | u128::from(u64::from_le_bytes(*last) >> 8 >> (120 - 8 * rest.len())) << 64
    } else if let (Some(first), Some(last)) = (rest.first_chunk(), rest.last_chunk()) {
        (u64::from(u32::from_le_bytes(*first))
            | u64::from(u32::from_le_bytes(*last)) << (8 * rest.len() - 32))
            .into()
    } else {
        rest.iter()
            .rev()
            .fold(0_u32, |text, byte| text << 8 | u32::from(*byte))
            .into()
    };
    let padding = match rest.len() {
        ..8 => u128::from(u64::MAX << (8 * rest.len())) | u128::from(u64::MAX) << 64,
        length => u128::from(u64::MAX << (8 * length - 64)) << 64,
    };
    Block::load(&(text | SPACES & padding).to_le_bytes())
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::x86_64::*;

    #[derive(Clone, Copy)]
    pub struct Block(__m128i);

    impl Block {
        #[inline(always)]
        pub fn load(bytes: &[u8; 16]) -> Self {
            // SAFETY: every x86-64 has SSE2, and the load is an unaligned one of the array's 16 bytes.
            Self(unsafe { _mm_loadu_si128(bytes.as_ptr().cast()) })
        }

        #[inline(always)]
        pub fn equal(self, byte: u8) -> u32 {
            // SAFETY: every x86-64 has SSE2.
            unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(self.0, _mm_set1_epi8(byte as i8))) as u32 }
        }

        #[inline(always)]
        pub fn control(self) -> u32 {
            // SAFETY: every x86-64 has SSE2.
            unsafe {
                _mm_movemask_epi8(_mm_cmpeq_epi8(
                    self.0,
                    _mm_min_epu8(self.0, _mm_set1_epi8(0x1f)),
                )) as u32
            }
        }

        #[inline(always)]
        pub fn digits(self) -> u32 {
            // SAFETY: every x86-64 has SSE2.
            unsafe {
                let value = _mm_sub_epi8(self.0, _mm_set1_epi8(b'0' as i8));
                _mm_movemask_epi8(_mm_cmpeq_epi8(value, _mm_min_epu8(value, _mm_set1_epi8(9))))
                    as u32
            }
        }

        #[inline(always)]
        pub fn either(self, one: u8, other: u8) -> u32 {
            // SAFETY: every x86-64 has SSE2.
            unsafe {
                let equal = |byte: u8| _mm_cmpeq_epi8(self.0, _mm_set1_epi8(byte as i8));
                _mm_movemask_epi8(_mm_or_si128(equal(one), equal(other))) as u32
            }
        }

        #[inline(always)]
        pub fn with_bits(self, bits: u8) -> Self {
            // SAFETY: every x86-64 has SSE2.
            Self(unsafe { _mm_or_si128(self.0, _mm_set1_epi8(bits as i8)) })
        }
    }
}

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod arch {
    use std::arch::wasm32::*;

    #[derive(Clone, Copy)]
    pub struct Block(v128);

    impl Block {
        #[inline(always)]
        pub fn load(bytes: &[u8; 16]) -> Self {
            // SAFETY: the load is an unaligned one of the array's 16 bytes.
            Self(unsafe { v128_load(bytes.as_ptr().cast()) })
        }

        #[inline(always)]
        pub fn equal(self, byte: u8) -> u32 {
            u8x16_bitmask(u8x16_eq(self.0, u8x16_splat(byte))).into()
        }

        #[inline(always)]
        pub fn control(self) -> u32 {
            u8x16_bitmask(u8x16_lt(self.0, u8x16_splat(0x20))).into()
        }

        #[inline(always)]
        pub fn digits(self) -> u32 {
            u8x16_bitmask(u8x16_lt(
                u8x16_sub(self.0, u8x16_splat(b'0')),
                u8x16_splat(10),
            ))
            .into()
        }

        #[inline(always)]
        pub fn either(self, one: u8, other: u8) -> u32 {
            u8x16_bitmask(v128_or(
                u8x16_eq(self.0, u8x16_splat(one)),
                u8x16_eq(self.0, u8x16_splat(other)),
            ))
            .into()
        }

        #[inline(always)]
        pub fn with_bits(self, bits: u8) -> Self {
            Self(v128_or(self.0, u8x16_splat(bits)))
        }
    }
}

#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "wasm32", target_feature = "simd128")
)))]
mod arch {
    #[derive(Clone, Copy)]
    pub struct Block([u8; 16]);

    impl Block {
        pub fn load(bytes: &[u8; 16]) -> Self {
            Self(*bytes)
        }

        pub fn equal(self, byte: u8) -> u32 {
            self.mask(|found| found == byte)
        }

        pub fn control(self) -> u32 {
            self.mask(|found| found < 0x20)
        }

        pub fn digits(self) -> u32 {
            self.mask(|found| found.is_ascii_digit())
        }

        pub fn either(self, one: u8, other: u8) -> u32 {
            self.mask(|found| found == one || found == other)
        }

        pub fn with_bits(self, bits: u8) -> Self {
            Self(self.0.map(|byte| byte | bits))
        }

        fn mask(self, test: impl Fn(u8) -> bool) -> u32 {
            self.0
                .iter()
                .enumerate()
                .fold(0, |mask, (bit, &byte)| mask | u32::from(test(byte)) << bit)
        }
    }
}
