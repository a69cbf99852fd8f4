//! Runs one of the host's fuzz targets under libFuzzer, on stable Rust.

use crate::shell::{cargo, run, target_folder};
use anyhow::{Result, bail};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// As cargo's wrapper for workspace members this instruments our crates alone, so the others need no new build.
const WRAPPER: &str = r#"#!/bin/sh
case "$*" in *"--crate-name wasmhouse "* | *"--crate-name wasmhouse_values "*) ;; *) exec "$@" ;; esac
exec "$@" -Copt-level=1 -Coverflow-checks=on -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares
"#;

pub fn fuzz(arguments: &[String]) -> Result<()> {
    let [target, seconds] = arguments else {
        bail!("name a target of host/core/src/fuzz.rs, and the seconds to run it for")
    };
    let (folder, wrapper) = (
        target_folder().join("fuzz").join(target),
        target_folder().join("fuzz/instrument"),
    );
    std::fs::create_dir_all(folder.join("corpus"))?;
    std::fs::write(&wrapper, WRAPPER)?;
    std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755))?;
    let build = [
        "build",
        "--release",
        "--workspace",
        "--bin",
        "wasmhouse",
        "--features",
        "wasmhouse/fuzz",
    ];
    run(cargo().args(build).env("RUSTC_WORKSPACE_WRAPPER", wrapper))?;
    std::fs::rename(
        target_folder().join("release/wasmhouse"),
        folder.join("fuzzer"),
    )?;
    let limits = [
        format!("-max_total_time={seconds}"),
        "-timeout=5".into(),
        "-rss_limit_mb=1024".into(),
    ];
    run(Command::new(folder.join("fuzzer"))
        .arg("corpus")
        .args(limits)
        .env("WASMHOUSE_FUZZ", target)
        .current_dir(&folder))
}
