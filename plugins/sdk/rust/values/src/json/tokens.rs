//! Validates JSON one token at a time. It takes any spacing, and says where the first error is.

use super::block::{WIDTH, block_at};
use super::skip::{byte_at, spaces};
use super::text::unicode_escape;
use std::fmt;

pub const MAX_DEPTH: u32 = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SyntaxError {
    /// The byte at fault, from 0.
    pub at: usize,
    pub problem: &'static str,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}", self.problem, self.at)
    }
}

impl std::error::Error for SyntaxError {}

#[cold]
fn fault<T>(bytes: &[u8], at: usize, problem: &'static str) -> Result<T, SyntaxError> {
    Err(if at < bytes.len() {
        SyntaxError { at, problem }
    } else {
        SyntaxError {
            at: bytes.len(),
            problem: "the text ends too early",
        }
    })
}

pub fn token_by_token(bytes: &[u8]) -> Result<(), SyntaxError> {
    // One bit for each open container, set for an object.
    let mut objects = 0_u128;
    let mut depth = 0;
    let mut at = 0;
    loop {
        at = match byte_at(bytes, at) {
            b'"' => string(bytes, at)?,
            b' ' | b'\t' | b'\r' | b'\n' => {
                at += 1;
                continue;
            }
            open @ (b'{' | b'[') => {
                if depth == MAX_DEPTH {
                    return fault(bytes, at, "nesting deeper than 128 levels");
                }
                at = spaces(bytes, at + 1);
                // In ASCII a closing bracket is two after its opening one.
                if byte_at(bytes, at) != open + 2 {
                    depth += 1;
                    objects = objects << 1 | u128::from(open == b'{');
                    if open == b'{' {
                        at = name(bytes, at)?;
                    }
                    continue;
                }
                at + 1
            }
            _ => scalar(bytes, at)?,
        };
        loop {
            let in_object = objects & 1 == 1;
            match byte_at(bytes, at) {
                b',' if depth > 0 => {
                    at = if in_object {
                        name(bytes, at + 1)?
                    } else {
                        at + 1
                    };
                    break;
                }
                b' ' | b'\t' | b'\r' | b'\n' => {}
                _ if depth == 0 && at == bytes.len() => return Ok(()),
                _ if depth == 0 => return fault(bytes, at, "text after the value"),
                close if close == if in_object { b'}' } else { b']' } => {
                    depth -= 1;
                    objects >>= 1;
                }
                _ => return fault(bytes, at, "expected a comma or a closing bracket"),
            }
            at += 1;
        }
    }
}

/// Passes a field's name and its colon.
#[inline(always)]
fn name(bytes: &[u8], at: usize) -> Result<usize, SyntaxError> {
    let at = punctuation(bytes, at, b'"', "expected a name in quotes")?;
    Ok(punctuation(bytes, string(bytes, at)?, b':', "expected a colon")? + 1)
}

#[inline(always)]
fn punctuation(
    bytes: &[u8],
    at: usize,
    wanted: u8,
    problem: &'static str,
) -> Result<usize, SyntaxError> {
    if byte_at(bytes, at) == wanted {
        return Ok(at);
    }
    let at = spaces(bytes, at);
    if byte_at(bytes, at) == wanted {
        Ok(at)
    } else {
        fault(bytes, at, problem)
    }
}

#[inline(always)]
pub fn scalar(bytes: &[u8], at: usize) -> Result<usize, SyntaxError> {
    match byte_at(bytes, at) {
        b'n' => literal(bytes, at, b"null"),
        b'-' | b'0'..=b'9' => number(bytes, at),
        b't' => literal(bytes, at, b"true"),
        b'f' => literal(bytes, at, b"false"),
        _ => fault(bytes, at, "expected a value"),
    }
}

#[inline(always)]
fn literal<const N: usize>(bytes: &[u8], at: usize, word: &[u8; N]) -> Result<usize, SyntaxError> {
    if bytes[at..].first_chunk() == Some(word) {
        Ok(at + N)
    } else {
        fault(bytes, at, "expected a value")
    }
}

#[inline(always)]
fn string(bytes: &[u8], open: usize) -> Result<usize, SyntaxError> {
    let mut at = open + 1;
    while at < bytes.len() {
        let block = block_at(bytes, at);
        let quotes = block.equal(b'"');
        let marks = quotes | block.equal(b'\\') | block.control();
        if marks == 0 {
            at += WIDTH;
            continue;
        }
        let bit = marks.trailing_zeros();
        at += bit as usize;
        if quotes >> bit & 1 == 1 {
            return Ok(at + 1);
        }
        at += match (bytes[at], byte_at(bytes, at + 1)) {
            (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
            (b'\\', b'u') => match unicode_escape(&bytes[at..]) {
                Some((_, length)) => length,
                None => return fault(bytes, at, "a \\u escape that is no character"),
            },
            (b'\\', _) => return fault(bytes, at + 1, "an unknown escape"),
            _ => return fault(bytes, at, "a control character in a string"),
        };
    }
    fault(bytes, at, "")
}

#[inline(always)]
fn number(bytes: &[u8], mut at: usize) -> Result<usize, SyntaxError> {
    at += usize::from(bytes[at] == b'-');
    after_digits(
        bytes,
        if byte_at(bytes, at) == b'0' {
            at + 1
        } else {
            digits(bytes, at)?
        },
    )
}

/// Passes a number's fraction and exponent, if it has them.
#[inline(always)]
pub fn after_digits(bytes: &[u8], mut at: usize) -> Result<usize, SyntaxError> {
    if byte_at(bytes, at) == b'.' {
        at = digits(bytes, at + 1)?;
    }
    if byte_at(bytes, at) | 0x20 == b'e' {
        at = digits(
            bytes,
            at + 1 + usize::from(matches!(byte_at(bytes, at + 1), b'+' | b'-')),
        )?;
    }
    Ok(at)
}

#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Result<usize, SyntaxError> {
    let mut at = start;
    loop {
        let run = block_at(bytes, at).digits().trailing_ones() as usize;
        at += run;
        if run < WIDTH {
            return if at > start {
                Ok(at)
            } else {
                fault(bytes, at, "expected a digit")
            };
        }
    }
}
