//! Checks that text is one JSON value, by RFC 8259, with no lone surrogate and no endless nesting.

use super::tokens::{SyntaxError, token_by_token};

pub fn validate(text: &str) -> Result<(), SyntaxError> {
    #[cfg(target_arch = "x86_64")]
    if super::compact::is_valid(text.as_bytes()) {
        return Ok(());
    }
    token_by_token(text.as_bytes())
}
