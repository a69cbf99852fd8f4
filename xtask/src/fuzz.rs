//! Builds and runs the crate in `fuzz/`, on stable Rust and without cargo-fuzz.

use crate::build::host_platform;
use crate::folders::{self, root};
use crate::shell::{cargo, run};
use anyhow::Result;
use std::fs;
use std::process::Command;

/// The coverage counters that guide libFuzzer.
const INSTRUMENTATION: [&str; 5] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
];

/// Blocks for `seconds` after the build. An input that fails is saved in `fuzz/artifacts`.
pub fn fuzz(target: &str, seconds: &str) -> Result<()> {
    let mut cargo = cargo_for_fuzzing("run", &INSTRUMENTATION)?;
    cargo.env("CARGO_PROFILE_DEV_OPT_LEVEL", "1");
    // With a target named, build scripts are compiled without the counters, which they could not link.
    cargo.args(["--target", &host_platform()?, "--bin", target, "--"]);
    cargo.arg(format!("corpus/{target}"));
    cargo.arg(format!("-artifact_prefix=artifacts/{target}-"));
    cargo.arg(format!("-max_total_time={seconds}"));
    cargo.args(["-timeout=5", "-rss_limit_mb=1024"]);
    fs::create_dir_all(root().join("fuzz/artifacts"))?;
    run(&mut cargo)
}

pub fn clippy() -> Result<()> {
    let mut cargo = cargo_for_fuzzing("clippy", &[])?;
    // Nothing is linked, so libfuzzer-sys need not compile libFuzzer. It takes this for a library that is already built.
    cargo.env(
        "CUSTOM_LIBFUZZER_PATH",
        folders::target().join("libunused.a"),
    );
    run(cargo.args(["--", "-D", "warnings"]))
}

fn cargo_for_fuzzing(subcommand: &str, flags: &[&str]) -> Result<Command> {
    let folder = root().join("fuzz");
    // This gives it the workspace's versions. Cargo adds libfuzzer-sys, and removes what is not used.
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let mut cargo = cargo();
    cargo.current_dir(folder).arg(subcommand);
    cargo.env(
        "CARGO_TARGET_DIR",
        folders::target().join("fuzz").join(subcommand),
    );
    cargo.env("RUSTFLAGS", format!("--cfg=fuzzing {}", flags.join(" ")));
    Ok(cargo)
}
