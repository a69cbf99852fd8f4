//! `plugin build`: compiles aside, checks the result, and only then replaces plugin.wasm.

use super::compilers;
use super::project::{GENERATED, OUTPUT, Project};
use crate::reload::Watcher;
use anyhow::{Context, Result};
use bytesize::ByteSize;
use std::time::{Duration, Instant};
use wasmhouse_wasm::Engine;

/// Lets an editor finish saving.
const SETTLE: Duration = Duration::from_millis(50);
/// For file systems that send no notice.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub fn build(project: &Project) -> Result<()> {
    let started = Instant::now();
    project.write_sdk()?;
    let scratch = tempfile::Builder::new()
        .prefix("build-")
        .tempdir_in(project.folder.join(GENERATED))?;
    let built = scratch.path().join(OUTPUT);
    compilers::compile(project, &built)?;
    let code = std::fs::read(&built).context("the compiler wrote no file")?;
    // This also fills the cache of compiled code, so a run on this machine swaps to it at once.
    let spinner = crate::terminal::progress("{spinner} {elapsed} compiling it to machine code");
    let loaded = Engine::new(crate::cache::compiled().as_deref(), 0)?.check(&code);
    spinner.finish_and_clear();
    loaded.context("what was built does not load as a plugin")?;
    std::fs::rename(&built, project.folder.join(OUTPUT))
        .with_context(|| format!("cannot replace {OUTPUT}"))?;
    let (file, size) = (project.shown.join(OUTPUT), ByteSize(code.len() as u64));
    println!(
        "Built {} ({size}) in {:.1} s",
        file.display(),
        started.elapsed().as_secs_f64()
    );
    Ok(())
}

/// Builds now and after each change, until it is interrupted.
pub fn watch(project: &Project) -> Result<()> {
    let (wake, woken) = crossbeam_channel::bounded(1);
    let waker = wake.clone();
    let mut watcher = Watcher::new(move || _ = waker.try_send(()));
    loop {
        if watcher.has_changed(&project.sources()) {
            // Opened again, since plugin.js may have become plugin.ts.
            if let Err(error) = Project::open(&project.shown).and_then(|project| build(&project)) {
                eprintln!("error: {error:#}");
            }
            eprintln!("Watching {} for changes", project.shown.display());
        }
        if woken.recv_timeout(LOOK_EVERY).is_ok() {
            std::thread::sleep(SETTLE);
        }
    }
}
