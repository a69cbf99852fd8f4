//! Collects a body's bytes without copying the long runs.

use crate::encode::binary::{push_length, push_string};
use bytes::Bytes;

/// A shorter run is cheaper to copy than to send by itself.
const LONG: usize = 4096;

/// In a Variant's prefix: each row's discriminator is one byte.
pub const PLAIN_CHOICES: u64 = 0;

#[derive(Default)]
pub struct Output {
    finished: Vec<Bytes>,
    /// Short runs since the last long one.
    open: Vec<u8>,
}

impl Output {
    pub fn length(&mut self, length: usize) {
        push_length(&mut self.open, length);
    }

    pub fn text(&mut self, text: &str) {
        push_string(&mut self.open, text.as_bytes());
    }

    pub fn word(&mut self, word: u64) {
        self.open.extend(word.to_le_bytes());
    }

    pub fn append(&mut self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        if bytes.len() < LONG {
            self.open.extend_from_slice(&bytes);
            return;
        }
        self.finished.push(std::mem::take(&mut self.open).into());
        self.finished.push(bytes);
    }

    pub fn finish(mut self) -> Vec<Bytes> {
        self.finished.push(self.open.into());
        self.finished
    }
}
