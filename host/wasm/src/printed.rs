//! Captures what a plugin prints, and makes a plugin's text safe to log.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use tokio::io::AsyncWrite;
use wasmhouse_core::problem::excerpt;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};

/// How much of a plugin's text is kept for one message.
const MAX_TEXT: usize = 2000;

/// Shortens a plugin's text and puts it on one line, so that it cannot pose as another log line.
pub fn one_line(text: &str) -> String {
    excerpt(text.trim(), MAX_TEXT).replace(char::is_control, " ")
}

/// The last [`MAX_TEXT`] bytes that a plugin wrote to standard output and standard error.
#[derive(Clone, Default)]
pub struct Printed(Arc<Mutex<Vec<u8>>>);

impl Printed {
    /// Empties it, and gives its text on one line.
    pub fn take(&self) -> String {
        let bytes = std::mem::take(&mut *self.0.lock().unwrap());
        one_line(&String::from_utf8_lossy(&bytes))
    }
}

impl IsTerminal for Printed {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printed {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl AsyncWrite for Printed {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<std::io::Result<usize>> {
        let mut tail = self.0.lock().unwrap();
        tail.extend_from_slice(bytes);
        let excess = tail.len().saturating_sub(MAX_TEXT);
        tail.drain(..excess);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
