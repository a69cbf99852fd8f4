//! What a running plugin can reach: bounded memory, a bounded log, and a WASI with nothing in it.

use crate::bindings::wasmhouse::plugin::host::{Host, Level};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use tokio::io::AsyncWrite;
use wasmhouse_core::problem::excerpt;
use wasmhouse_core::throttle::Throttle;
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

const MAX_TEXT: usize = 2000;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// Streams, timers and random bytes are the host's memory, which the plugin's own limit does not cover.
const MAX_RESOURCES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("it asked for {} of memory, and its limit is {}", bytesize::ByteSize(*.wanted as u64), bytesize::ByteSize(*.limit as u64))]
pub struct OutOfMemory {
    wanted: usize,
    limit: usize,
}

pub struct Sandbox {
    name: Arc<str>,
    log: Arc<Throttle>,
    wasi: WasiCtx,
    resources: ResourceTable,
    pub memory: usize,
    memory_limit: usize,
    printed: Printed,
    last_error: String,
}

impl Sandbox {
    pub fn new(name: Arc<str>, log: Arc<Throttle>, memory_limit: usize) -> Self {
        let printed = Printed::default();
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone())
            .stderr(printed.clone())
            .max_random_size(MAX_RANDOM_BYTES)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false);
        let (wasi, mut resources) = (wasi.build(), ResourceTable::new());
        resources.set_max_capacity(MAX_RESOURCES);
        Self {
            name,
            log,
            wasi,
            resources,
            memory: 0,
            memory_limit,
            printed,
            last_error: String::new(),
        }
    }

    /// What the plugin said last before it trapped.
    pub fn last_words(&mut self) -> String {
        let printed = self.printed.take();
        // Python's runtime follows each traceback with a panic of its own, which says nothing.
        let printed = printed
            .split("thread '<unnamed>'")
            .next()
            .unwrap_or_default();
        format!("{} {printed}", std::mem::take(&mut self.last_error))
            .trim()
            .to_owned()
    }

    /// Ends a call that returned: what it printed goes to the log.
    pub fn end_call(&mut self) {
        self.last_error.clear();
        let printed = self.printed.take();
        if !printed.is_empty() {
            self.log(Level::Info, printed);
        }
    }
}

/// On one line, so that it cannot pose as another line of the log.
pub fn one_line(text: &str) -> String {
    excerpt(text.trim(), MAX_TEXT).replace(char::is_control, " ")
}

impl Host for Sandbox {
    fn log(&mut self, level: Level, text: String) {
        let (name, text) = (&self.name, one_line(&text));
        match level {
            Level::Debug if !tracing::enabled!(tracing::Level::DEBUG) => {}
            _ if !self.log.allows(&format!("lines from plugin {name}")) => {}
            Level::Debug => tracing::debug!("plugin {name}: {text}"),
            Level::Info => tracing::info!("plugin {name}: {text}"),
            Level::Warn => tracing::warn!("plugin {name}: {text}"),
            Level::Error => tracing::error!("plugin {name}: {text}"),
        }
        if level == Level::Error {
            self.last_error = text;
        }
    }
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.resources,
        }
    }
}

impl ResourceLimiter for Sandbox {
    /// The limit is on all of an instance's memories together.
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let wanted = self.memory.saturating_add(desired - current);
        if wanted > self.memory_limit {
            return Err(wasmtime::Error::new(OutOfMemory {
                wanted,
                limit: self.memory_limit,
            }));
        }
        self.memory = wanted;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }

    fn tables(&self) -> usize {
        16
    }
}

/// The end of what a plugin has written to standard output and standard error.
#[derive(Clone, Default)]
struct Printed(Arc<Mutex<Vec<u8>>>);

impl Printed {
    fn take(&self) -> String {
        one_line(&String::from_utf8_lossy(&std::mem::take(
            &mut *self.0.lock().unwrap(),
        )))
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
