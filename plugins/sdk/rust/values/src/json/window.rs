//! Sixty-four bytes looked at together. Bit N of each mask stands for byte N.

use super::block::{Block, WIDTH, block_at};

pub const SPAN: usize = 4 * WIDTH;

#[derive(Clone, Copy)]
pub struct Window {
    blocks: [Block; 4],
    /// How many bytes it starts early, so as to end with the text.
    early: u32,
}

impl Window {
    /// The window at `at`, which is inside the text. What lies past the end is spaces, or matches nothing.
    #[inline(always)]
    pub fn at(bytes: &[u8], at: usize) -> Self {
        let Some((whole, early)) = span_at(bytes, at) else {
            return Self::short(bytes, at);
        };
        let blocks = whole.as_chunks().0;
        Self {
            blocks: [0, 1, 2, 3].map(|index| Block::load(&blocks[index])),
            early,
        }
    }

    #[inline(always)]
    fn short(bytes: &[u8], at: usize) -> Self {
        let spaces = Block::load(&[b' '; WIDTH]);
        let block = |index: usize| {
            if at + index * WIDTH < bytes.len() {
                block_at(bytes, at + index * WIDTH)
            } else {
                spaces
            }
        };
        Self {
            blocks: [block(0), block(1), block(2), block(3)],
            early: 0,
        }
    }

    #[inline(always)]
    pub fn mask(self, test: impl Fn(Block) -> u32) -> u64 {
        let [a, b, c, d] = self.blocks;
        (u64::from(test(a) | test(b) << 16) | u64::from(test(c) | test(d) << 16) << 32)
            >> self.early
    }

    #[inline(always)]
    pub fn equal(self, byte: u8) -> u64 {
        self.mask(|block| block.equal(byte))
    }
}

/// The 64 bytes from `at`, or else the text's last 64 and how many of them come before `at`. None for a shorter text.
#[inline(always)]
pub fn span_at(bytes: &[u8], at: usize) -> Option<(&[u8; SPAN], u32)> {
    let start = at.min(bytes.len().checked_sub(SPAN)?);
    Some((bytes[start..].first_chunk()?, (at - start) as u32))
}

/// Follows strings and their escapes from one window to the next.
#[derive(Default)]
pub struct Strings {
    /// 1 if the next byte is escaped.
    escape: u64,
    /// All ones if the next byte is inside a string.
    inside: u64,
}

impl Strings {
    /// The bytes that follow an odd number of backslashes, other than those which are backslashes themselves.
    #[inline(always)]
    pub fn escaped(&mut self, backslashes: u64) -> u64 {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let (first, runs) = (self.escape, backslashes & !self.escape);
        let starts = runs & !(runs << 1);
        // Adding its first bit to a run leaves one bit, just after it. The run was odd if that bit's parity differs.
        let after_even = runs.wrapping_add(starts & EVEN) & !runs;
        let (after_odd, is_cut) = runs.overflowing_add(starts & !EVEN);
        self.escape = is_cut.into();
        after_even & !EVEN | after_odd & !runs & EVEN | first & !backslashes
    }

    /// The bytes of strings, each with its opening quote and without its closing one, from the [`parity`] of the
    /// quotes that are not escaped.
    #[inline(always)]
    pub fn inside(&mut self, parity: u64) -> u64 {
        let inside = parity ^ self.inside;
        self.inside = (inside.cast_signed() >> 63).cast_unsigned();
        inside
    }

    /// Like [`Self::inside`], for a window where the answer is not needed.
    #[inline(always)]
    pub fn pass(&mut self, quotes: u64) {
        self.inside ^= u64::from(quotes.count_ones() & 1).wrapping_neg();
    }
}

/// Each bit says whether an odd number of the mask's bits are set up to it.
#[inline(always)]
pub fn parity(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(mask, |parity, step| parity ^ parity << step)
}

/// The positions of a mask's bits, from the lowest.
#[inline(always)]
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}
