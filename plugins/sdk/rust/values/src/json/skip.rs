//! Finds where a value ends in JSON that is known to be valid. On other text the answer is wrong, but in bounds.

use super::block::{Block, WIDTH, block_at};
use super::window::{SPAN, Strings, Window, bits, parity};

#[inline(always)]
pub fn byte_at(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub fn spaces(bytes: &[u8], at: usize) -> usize {
    // Most JSON has none, and in WASM even a loop that is not entered costs a look at the clock.
    if bytes.get(at).is_none_or(|byte| *byte > b' ') {
        at
    } else {
        some_spaces(bytes, at)
    }
}

#[inline(never)]
fn some_spaces(bytes: &[u8], mut at: usize) -> usize {
    while matches!(byte_at(bytes, at), b' ' | b'\t' | b'\r' | b'\n') {
        at += 1;
    }
    at
}

/// As the slice's own method, with no call for a start of up to 16 bytes.
#[inline(always)]
pub fn starts_with(bytes: &[u8], start: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        bytes.first_chunk().zip(bytes.last_chunk())
    }
    let Some(bytes) = bytes.get(..start.len()) else {
        return false;
    };
    match start.len() {
        0 => true,
        1 => bytes[0] == start[0],
        2..4 => ends::<2>(bytes) == ends(start),
        4..8 => ends::<4>(bytes) == ends(start),
        8..=16 => ends::<8>(bytes) == ends(start),
        _ => bytes == start,
    }
}

/// The position after the value that starts at `at`.
#[inline(always)]
pub fn value(bytes: &[u8], at: usize) -> usize {
    match byte_at(bytes, at) {
        b'"' => string(bytes, at),
        b'{' | b'[' => container(bytes, at),
        _ => scalar(bytes, at),
    }
}

#[inline(always)]
fn scalar(bytes: &[u8], at: usize) -> usize {
    match bytes
        .get(at..)
        .and_then(<[u8]>::first_chunk)
        .map_or(0, |block| scalar_ends(Block::load(block)))
    {
        0 => long_scalar(bytes, at),
        ends => at + ends.trailing_zeros() as usize,
    }
}

#[inline(always)]
fn scalar_ends(block: Block) -> u32 {
    block.either(b',', b' ') | block.with_bits(0x20).equal(b'}') | block.control()
}

#[inline(never)]
fn long_scalar(bytes: &[u8], mut at: usize) -> usize {
    while at < bytes.len() {
        let ends = scalar_ends(block_at(bytes, at));
        if ends != 0 {
            return at + ends.trailing_zeros() as usize;
        }
        at += WIDTH;
    }
    bytes.len()
}

#[inline(always)]
pub fn string(bytes: &[u8], open: usize) -> usize {
    if let Some(block) = bytes.get(open + 1..).and_then(<[u8]>::first_chunk) {
        let length = Block::load(block).either(b'"', b'\\').trailing_zeros() as usize;
        if block.get(length) == Some(&b'"') {
            return open + length + 2;
        }
    }
    long_string(bytes, open + 1)
}

#[inline(never)]
fn long_string(bytes: &[u8], mut at: usize) -> usize {
    let mut strings = Strings::default();
    while at < bytes.len() {
        let window = Window::at(bytes, at);
        let quotes = window.equal(b'"') & !strings.escaped(window.equal(b'\\'));
        if quotes != 0 {
            return at + quotes.trailing_zeros() as usize + 1;
        }
        at += SPAN;
    }
    bytes.len()
}

/// Calls `visit` with each bracket from `at` on that is outside strings, until it gives an answer.
#[inline(always)]
fn brackets<T>(
    bytes: &[u8],
    mut at: usize,
    mut visit: impl FnMut(usize, bool) -> Option<T>,
) -> Option<T> {
    let mut strings = Strings::default();
    while at < bytes.len() {
        let window = Window::at(bytes, at);
        let quotes = window.equal(b'"') & !strings.escaped(window.equal(b'\\'));
        // Bit 0x20 is all that tells square brackets from curly ones, and bit 2 opening ones from closing ones.
        let brackets = window.mask(|block| block.with_bits(0x20).either(b'{', b'}'));
        if brackets == 0 {
            strings.pass(quotes);
        } else {
            for bit in bits(brackets & !strings.inside(parity(quotes))) {
                if let Some(answer) = visit(at + bit, byte_at(bytes, at + bit) & 2 != 0) {
                    return Some(answer);
                }
            }
        }
        at += SPAN;
    }
    None
}

fn container(bytes: &[u8], at: usize) -> usize {
    let mut depth = 1_usize;
    let end = brackets(bytes, at + 1, |at, opens| {
        depth = if opens { depth + 1 } else { depth - 1 };
        (depth == 0).then_some(at + 1)
    });
    end.unwrap_or(bytes.len())
}

/// Whether there is an object anywhere inside the container that `bytes` is.
pub fn has_inner_object(bytes: &[u8]) -> bool {
    brackets(bytes, 1, |at, _| (byte_at(bytes, at) == b'{').then_some(())).is_some()
}

/// The position of the next U+000A, or the end.
#[inline]
pub fn line(bytes: &[u8], mut at: usize) -> usize {
    while at < bytes.len() {
        let ends = Window::at(bytes, at).equal(b'\n');
        if ends != 0 {
            return at + ends.trailing_zeros() as usize;
        }
        at += SPAN;
    }
    bytes.len()
}

/// Whether `needle`, of two bytes or more, occurs in `text`. In WASM this is several times faster than `str::contains`.
#[inline]
pub fn contains(text: &str, needle: &str) -> bool {
    let (bytes, needle) = (text.as_bytes(), needle.as_bytes());
    // Windows overlap by a byte, so that each pair of bytes is whole in one of them.
    (0..bytes.len()).step_by(SPAN - 1).any(|at| {
        let window = Window::at(bytes, at);
        let mut starts = bits(window.equal(needle[0]) & window.equal(needle[1]) >> 1);
        starts.any(|bit| {
            bytes
                .get(at + bit..)
                .is_some_and(|rest| starts_with(rest, needle))
        })
    })
}
