//! One immutable build of the chain.

use crate::bindings::PluginPre;
use crate::engine::Engine;
use crate::instance::Instance;
use crate::sandbox::Sandbox;
use crate::usage::Spent;
use crate::{Meter, instance};
use bytesize::ByteSize;
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use wasmhouse_core::config::{Code, PluginSpec};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::throttle::Throttle;

/// A compiled and configured plugin.
pub struct Step {
    pub name: Arc<str>,
    pub spec: PluginSpec,
    pub meter: Arc<Meter>,
    file_hash: [u8; 32],
    pub(super) code: PluginPre<Sandbox>,
    pub(super) max_output: usize,
    pub(super) log: Arc<Throttle>,
    pub(super) restarts: Throttle,
    pub(super) usage: Spent,
}

/// A user's plugin with the start of its file's SHA-256, which says what code it is.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Code::File(_) = self.spec.code {
            f.write_str(" sha256:")?;
            self.file_hash[..6]
                .iter()
                .try_for_each(|byte| write!(f, "{byte:02x}"))?;
        }
        Ok(())
    }
}

impl Step {
    /// Logs what a user's plugin has cost.
    pub fn report(&self) {
        if matches!(self.spec.code, Code::File(_)) && !self.usage.is_idle() {
            tracing::info!("plugin {self} took {}", self.usage);
        }
    }
}

pub struct Generation {
    /// A hash of the chain's code and config.
    pub id: u64,
    pub steps: Vec<Arc<Step>>,
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.steps.iter().map(|step| step.to_string()).collect();
        write!(
            f,
            "generation {:016x} ({})",
            self.id,
            if names.is_empty() {
                "no plugins".into()
            } else {
                names.join(", ")
            }
        )
    }
}

impl Generation {
    /// Reads, compiles and configures each plugin. What is unchanged since `old` is shared with it.
    pub fn build(
        engine: &Engine,
        specs: &[PluginSpec],
        old: Option<&Self>,
    ) -> Result<Self, Problem> {
        let steps = specs
            .iter()
            .map(|spec| step(engine, spec, old))
            .collect::<Result<Vec<_>, _>>()?;
        let mut hash = Sha256::new();
        for Step {
            file_hash, spec, ..
        } in steps.iter().map(|step| &**step)
        {
            hash.update(file_hash);
            let topics = spec.topics.iter().flatten().map(|topic| topic.as_str());
            topics
                .chain([spec.config.as_str()])
                .for_each(|text| hash.update([text, "\0"].concat()));
        }
        Ok(Self {
            id: hash.finalize()[..8]
                .iter()
                .fold(0, |id, &byte| id << 8 | u64::from(byte)),
            steps,
        })
    }

    pub fn step(&self, name: &str) -> Option<&Arc<Step>> {
        self.steps.iter().find(|step| *step.name == *name)
    }

    /// Whether it has the same code, config and limits.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.id == other.id
            && self
                .steps
                .iter()
                .map(|step| &step.spec)
                .eq(other.steps.iter().map(|step| &step.spec))
    }
}

fn step(
    engine: &Engine,
    spec: &PluginSpec,
    old: Option<&Generation>,
) -> Result<Arc<Step>, Problem> {
    let name = &spec.name;
    let file = read(spec)?;
    let file_hash: [u8; 32] = Sha256::digest(&file).into();
    let same_code = || {
        old.iter()
            .flat_map(|old| &old.steps)
            .filter(|step| step.file_hash == file_hash)
    };
    if let Some(same) = same_code().find(|step| step.spec == *spec) {
        return Ok(same.clone());
    }
    let compile = || {
        let is_users = matches!(spec.code, Code::File(_));
        if is_users && old.is_some() {
            tracing::info!(
                "loading plugin {name} ({}) beside the running chain",
                ByteSize(file.len() as u64)
            );
        }
        let (code, how) = engine.compile(&file, old.is_some()).map_err(|error| {
            Problem::new(
                format!("plugin {name} does not load: {error:#}"),
                "build it with `wasmhouse plugin build`, or as docs/plugin-interface.md says, and write the whole file",
            )
        })?;
        if is_users {
            tracing::info!("plugin {name} {how}");
        }
        Ok(code)
    };
    let step = Step {
        name: name.as_str().into(),
        spec: spec.clone(),
        meter: Arc::default(),
        file_hash,
        code: same_code()
            .next()
            .map_or_else(compile, |step| Ok(step.code.clone()))?,
        max_output: engine.max_output,
        log: Arc::default(),
        restarts: Throttle::default(),
        usage: Spent::default(),
    };
    let runtime = instance::runtime().map_err(|error| Problem::new(error.to_string(), ""))?;
    match Instance::start(&runtime, &step) {
        Ok(_) => Ok(Arc::new(step)),
        Err(fault) => Err(Problem::new(
            format!("plugin {name} {}", fault.problem.text),
            fault.problem.help,
        )),
    }
}

fn read(spec: &PluginSpec) -> Result<Cow<'static, [u8]>, Problem> {
    Ok(match &spec.code {
        Code::BuiltIn("unwrap") => include_bytes!("../../../plugins/unwrap/unwrap.wasm").into(),
        Code::BuiltIn("flatten") => include_bytes!("../../../plugins/flatten/flatten.wasm").into(),
        Code::BuiltIn(_) => include_bytes!("../../../plugins/datetime/datetime.wasm").into(),
        Code::File(path) => std::fs::read(path).map(Cow::from).map_err(|error| {
            Problem::new(
                format!("plugin {} cannot be read from {}: {error}", spec.name, path.display()),
                "`use` names a .wasm file, relative to the config, or one of unwrap, flatten and datetime",
            )
        })?,
    })
}
