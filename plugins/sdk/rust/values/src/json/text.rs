//! The escapes of JSON strings, both ways.

use super::block::{Block, WIDTH};
use super::skip::byte_at;
use super::window::{SPAN, Window, bits};
use std::ops::Range;

/// Whether there is a backslash in `text`, which is mostly short.
#[inline(always)]
pub fn has_escape(text: &str) -> bool {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let in_word = |word: u64| {
        let differences = word ^ (ONES * u64::from(b'\\'));
        differences.wrapping_sub(ONES) & !differences & ONES << 7 != 0
    };
    let bytes = text.as_bytes();
    // The last load overlaps the one before it.
    if let Some(last) = bytes.last_chunk() {
        Block::load(last).equal(b'\\') != 0
            || bytes
                .as_chunks()
                .0
                .iter()
                .any(|it| Block::load(it).equal(b'\\') != 0)
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        in_word(u64::from_le_bytes(*first)) | in_word(u64::from_le_bytes(*last))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        in_word(u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last)))
    } else {
        [bytes.first(), bytes.get(1), bytes.last()].contains(&Some(&b'\\'))
    }
}

/// The character that `\uXXXX`, or a surrogate pair of them, stands for, and the escape's length.
pub fn unicode_escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)?)
        })
    };
    match unit(0)? {
        high @ 0xd800..0xdc00 => {
            let low = unit(6).filter(|low| (0xdc00..0xe000).contains(low))?;
            Some((
                char::from_u32(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))?,
                12,
            ))
        }
        single => Some((char::from_u32(single)?, 6)),
    }
}

/// Appends part of `text`. A short part is copied with a fixed length, since any other copy is a call, and in WASM a
/// call to the host.
#[inline(always)]
fn push_part(out: &mut String, text: &str, part: Range<usize>) {
    let block = text
        .as_bytes()
        .get(part.start..)
        .and_then(<[u8]>::first_chunk::<WIDTH>);
    let part = text.get(part).unwrap_or_default();
    let Some(block) = block.filter(|_| part.len() <= WIDTH) else {
        return out.push_str(part);
    };
    let end = out.len() + part.len();
    // SAFETY: only `part`, with which the block starts, stays. Nothing between the two calls can panic.
    let bytes = unsafe { out.as_mut_vec() };
    bytes.extend_from_slice(block);
    bytes.truncate(end);
}

/// Appends the text that `escaped`, the inside of a valid JSON string, stands for.
pub fn unescape_into(out: &mut String, escaped: &str) {
    let bytes = escaped.as_bytes();
    // Up to `copied` the text is written, and up to `read` it has no escape left.
    let (mut copied, mut read) = (0, 0);
    for start in (0..bytes.len()).step_by(SPAN) {
        for escape in bits(Window::at(bytes, start).equal(b'\\')).map(|bit| start + bit) {
            if escape < read {
                continue;
            }
            push_part(out, escaped, copied..escape);
            let (character, length) = match byte_at(bytes, escape + 1) {
                b'"' | b'\\' | b'/' => {
                    (copied, read) = (escape + 1, escape + 2);
                    continue;
                }
                b'b' => ('\u{8}', 2),
                b'f' => ('\u{c}', 2),
                b'n' => ('\n', 2),
                b'r' => ('\r', 2),
                b't' => ('\t', 2),
                _ => unicode_escape(&bytes[escape..]).unwrap_or((char::REPLACEMENT_CHARACTER, 2)),
            };
            out.push(character);
            (copied, read) = (escape + length, escape + length);
        }
    }
    out.push_str(escaped.get(copied..).unwrap_or_default());
}

/// Appends `text` as a JSON string.
pub fn push_quoted(out: &mut String, text: &str) {
    out.push('"');
    let mut written = 0;
    let marks = |start: usize| {
        let marks = Window::at(text.as_bytes(), start)
            .mask(|block| block.either(b'"', b'\\') | block.control());
        bits(marks).map(move |bit| start + bit)
    };
    for at in (0..text.len()).step_by(SPAN).flat_map(marks) {
        let byte = text.as_bytes()[at];
        push_part(out, text, written..at);
        written = at + 1;
        match byte {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\t' => out.push_str("\\t"),
            _ => {
                out.push_str("\\u00");
                out.extend(
                    [byte >> 4, byte & 0xf]
                        .iter()
                        .filter_map(|&digit| char::from_digit(digit.into(), 16)),
                );
            }
        }
    }
    out.push_str(&text[written..]);
    out.push('"');
}

pub fn quoted(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    push_quoted(&mut out, text);
    out
}
