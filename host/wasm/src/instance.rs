//! One running copy of a plugin, and what can go wrong in a call to it.

use crate::bindings::Plugin;
use crate::engine::TICK;
use crate::generation::Step;
use crate::sandbox::{OutOfMemory, Sandbox, one_line};
use crate::wit;
use bytesize::ByteSize;
use std::time::Duration;
use tokio::runtime::Runtime;
use wasmhouse_core::problem::Problem;
use wasmtime::{Store, Trap};

/// A call that gave no usable answer. The instance is dead after it.
#[derive(Debug)]
pub struct Fault {
    /// Reads on from the plugin's name.
    pub problem: Problem,
    pub timed_out: bool,
}

impl Fault {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            problem: Problem::new(text, "fix the plugin and replace its file"),
            timed_out: false,
        }
    }

    pub fn too_much(limit: usize) -> Self {
        let text = format!("returned more than the limit of {}", ByteSize(limit as u64));
        Self {
            problem: Problem::new(
                text,
                "fix the plugin, or raise `plugin_output` under [limits]",
            ),
            timed_out: false,
        }
    }

    fn timeout(limit: Duration) -> Self {
        let text = format!(
            "ran longer than its limit of {}",
            humantime::format_duration(limit)
        );
        Self {
            problem: Problem::new(text, "fix the plugin, or raise `timeout` on its [[plugin]]"),
            timed_out: true,
        }
    }

    fn of(error: &wasmtime::Error, last_words: &str, step: &Step) -> Self {
        if let Some(memory) = error.downcast_ref::<OutOfMemory>() {
            let help = "fix the plugin, or raise `memory` on its [[plugin]]";
            return Self {
                problem: Problem::new(format!("ran out of memory: {memory}"), help),
                timed_out: false,
            };
        }
        let cause = error.root_cause().to_string();
        match error.downcast_ref::<Trap>() {
            Some(Trap::Interrupt) => Self::timeout(step.spec.timeout),
            None if cause.contains("fuel") => Self::too_much(step.max_output),
            Some(Trap::UnreachableCodeReached) if !last_words.is_empty() => {
                Self::new(format!("trapped: {last_words}"))
            }
            _ => Self::new(
                format!(
                    "trapped: {} {last_words}",
                    cause.trim_start_matches("wasm trap: ")
                )
                .trim_end(),
            ),
        }
    }
}

pub struct Instance {
    store: Store<Sandbox>,
    plugin: Plugin,
    pub needs_headers: bool,
    pub calls: u64,
}

/// A runtime for the thread that calls plugins. It is what stops a plugin that sleeps: epochs only stop running code.
pub fn runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

fn limited<T>(
    runtime: &Runtime,
    step: &Step,
    store: &mut Store<Sandbox>,
    call: impl AsyncFnOnce(&mut Store<Sandbox>) -> wasmtime::Result<T>,
) -> Result<T, Fault> {
    let limit = step.spec.timeout;
    store.set_epoch_deadline(limit.div_duration_f64(TICK).ceil() as u64 + 1);
    store.set_hostcall_fuel(step.max_output);
    match runtime.block_on(async { tokio::time::timeout(limit, call(store)).await }) {
        Ok(Ok(answer)) => {
            step.usage.saw_memory(store.data().memory);
            store.data_mut().end_call();
            Ok(answer)
        }
        Ok(Err(error)) => Err(Fault::of(&error, &store.data_mut().last_words(), step)),
        Err(_) => Err(Fault::timeout(limit)),
    }
}

impl Instance {
    pub fn start(runtime: &Runtime, step: &Step) -> Result<Self, Fault> {
        let mut store = Store::new(
            step.code.engine(),
            Sandbox::new(step.name.clone(), step.log.clone(), step.spec.memory),
        );
        store.limiter(|sandbox| sandbox);
        let (plugin, needs) = limited(runtime, step, &mut store, async |store| {
            let plugin = step.code.instantiate_async(&mut *store).await?;
            let needs = plugin
                .wasmhouse_plugin_transform()
                .call_configure(store, &step.spec.config)
                .await?;
            Ok((plugin, needs))
        })?;
        let needs = needs.map_err(|reason| Fault {
            problem: Problem::new(
                format!("refuses its config: {}", one_line(&reason)),
                "correct its options in the config",
            ),
            timed_out: false,
        })?;
        Ok(Self {
            store,
            plugin,
            needs_headers: needs.headers,
            calls: 0,
        })
    }

    pub fn apply(
        &mut self,
        runtime: &Runtime,
        step: &Step,
        chunk: &wit::Chunk,
    ) -> Result<wit::Output, Fault> {
        self.calls += 1;
        let transform = self.plugin.wasmhouse_plugin_transform();
        limited(runtime, step, &mut self.store, async |store| {
            transform.call_apply(store, chunk).await
        })?
        .map_err(|reason| Fault::new(format!("gave up: {}", one_line(&reason))))
    }
}
