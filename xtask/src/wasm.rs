//! Compiles the workspace's plugins, with a Rust that can target WASM.

use crate::shell::{cache, cargo, cargo_sources, is_installed, printed, root, run, target_folder};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "wasm32-unknown-unknown";
/// As in host/src/commands/plugin/compilers.rs, which shares the folder.
const CONDA_RUST: &str = "1.96.0";

/// Builds these packages, and gives the folder of their `.wasm` files.
pub fn build(packages: &[&str]) -> Result<PathBuf> {
    let folder = target_folder().join("plugins");
    let rustc = rustc()?;
    let mut flags = vec!["-Ctarget-feature=+simd128".to_owned()];
    // Panic messages name source files. The committed plugins must not say where they were built.
    let toolchain = folder_of(&rustc, &["--print", "sysroot"]);
    for prefix in cargo_sources()
        .into_iter()
        .chain(toolchain)
        .chain([root().to_owned()])
    {
        flags.push(format!("--remap-path-prefix={}=", prefix.display()));
    }
    let mut cargo = cargo();
    cargo
        .env("RUSTC", rustc)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo
        .args([
            "build",
            "--profile",
            "plugin",
            "--target",
            TARGET,
            "--target-dir",
        ])
        .arg(&folder);
    run(cargo.args(packages.iter().flat_map(|package| ["--package", package])))?;
    Ok(folder.join(TARGET).join("plugin"))
}

/// The user's own compiler if it has the target; else conda-forge's, in our cache; else the user's, given the target.
fn rustc() -> Result<PathBuf> {
    let own = PathBuf::from("rustc");
    let conda = cache()?.join(format!("rust-{CONDA_RUST}"));
    let fetched = conda.join("bin/rustc");
    if let Some(ready) = [&own, &fetched].into_iter().find(|rustc| has_target(rustc)) {
        return Ok(ready.clone());
    }
    if is_installed("micromamba") {
        eprintln!("Fetching Rust for WASM into {}", conda.display());
        let mut create = Command::new("micromamba");
        create
            .args([
                "create",
                "--yes",
                "--quiet",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(&conda);
        run(create
            .arg(format!("rust={CONDA_RUST}"))
            .arg(format!("rust-std-{TARGET}={CONDA_RUST}")))?;
        return Ok(fetched);
    }
    run(Command::new("rustup").args(["target", "add", TARGET])).with_context(|| {
        format!("plugins need Rust's {TARGET} target; install it, or rustup or micromamba")
    })?;
    Ok(own)
}

fn has_target(rustc: &Path) -> bool {
    folder_of(rustc, &["--print", "target-libdir", "--target", TARGET])
        .is_some_and(|folder| folder.exists())
}

fn folder_of(rustc: &Path, arguments: &[&str]) -> Option<PathBuf> {
    printed(Command::new(rustc).args(arguments))
        .ok()
        .map(|text| text.trim().into())
}
