//! Compiles plugins, and keeps the clock that interrupts them.

use crate::bindings::{Plugin, PluginPre};
use crate::component;
use crate::sandbox::Sandbox;
use anyhow::{Context, Result};
use std::path::Path;
use std::time::{Duration, Instant};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Cache, CacheConfig};

/// How often running plugins are checked against their time limit.
pub const TICK: Duration = Duration::from_millis(50);

/// How far a compilation beside a running chain stands back: it gets about a quarter of a busy core.
const NICENESS: i32 = 5;

pub struct Engine {
    linker: Linker<Sandbox>,
    cache: Option<Cache>,
    /// The bytes that one call may return.
    pub max_output: usize,
}

impl Engine {
    /// Compiled code is kept in `cache`, by content and engine. Without that folder it still works.
    pub fn new(cache: Option<&Path>, max_output: usize) -> Result<Self> {
        let mut config = wasmtime::Config::new();
        config
            .epoch_interruption(true)
            .wasm_backtrace_max_frames(None);
        if std::env::var_os("WASMHOUSE_PERF_MAP").is_some() {
            config.profiler(wasmtime::ProfilingStrategy::PerfMap);
        }
        let cache = cache.and_then(|folder| {
            let mut cache = CacheConfig::new();
            cache.with_directory(folder);
            Cache::new(cache)
                .inspect_err(|error| tracing::warn!("compiled plugins are not cached: {error:#}"))
                .ok()
        });
        config.cache(cache.clone());
        let engine = wasmtime::Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        // Go, Python and JavaScript import all of WASI. They get it, with no files, network or environment.
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
        let weak = engine.weak();
        std::thread::Builder::new()
            .name("plugin-clock".into())
            .spawn(move || {
                while weak
                    .upgrade()
                    .inspect(wasmtime::Engine::increment_epoch)
                    .is_some()
                {
                    std::thread::sleep(TICK);
                }
            })?;
        Ok(Self {
            linker,
            cache,
            max_output,
        })
    }

    /// Whether this file is a plugin. Its compiled code is in the cache afterwards.
    pub fn check(&self, file: &[u8]) -> Result<()> {
        self.load(file).map(drop)
    }

    /// Compiles a plugin or takes it from the cache, and says which. `is_aside` leaves the workers their cores.
    pub(super) fn compile(
        &self,
        file: &[u8],
        is_aside: bool,
    ) -> Result<(PluginPre<Sandbox>, String)> {
        let hits = || self.cache.as_ref().map_or(0, Cache::cache_hits);
        let (started, hits_before) = (Instant::now(), hits());
        let code = if is_aside {
            // On every core it would hold up rows, unless it were so nice that a busy chain starved it.
            let half =
                std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
            let threads = rayon::ThreadPoolBuilder::new()
                .num_threads(half)
                .thread_name(|_| "compiler".into());
            threads
                .start_handler(|_| stand_back())
                .build()?
                .install(|| self.load(file))?
        } else {
            self.load(file)?
        };
        let how = if hits() > hits_before {
            "came from the cache"
        } else {
            "was compiled"
        };
        Ok((
            code,
            format!("{how} in {} ms", started.elapsed().as_millis()),
        ))
    }

    fn load(&self, file: &[u8]) -> Result<PluginPre<Sandbox>> {
        let component = Component::new(self.linker.engine(), component::from_file(file)?)
            .or_else(|error| component::diagnose(file).and(Err(error.into())))?;
        let linked = self
            .linker
            .instantiate_pre(&component)
            .and_then(PluginPre::new);
        linked
            .map_err(anyhow::Error::from)
            .context("it does not implement wasmhouse:plugin@0.1.0")
    }
}

/// Lowers this thread's priority. Elsewhere than on Linux the call would lower the whole process's.
fn stand_back() {
    if cfg!(target_os = "linux") {
        // SAFETY: it touches no memory.
        unsafe { libc::nice(NICENESS) };
    }
}
