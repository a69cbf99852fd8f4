//! Runs the whole suite on the newest ClickHouse, and the tests that depend on the server on each long-term release.

use crate::shell::{self, root};
use anyhow::{Result, ensure};
use std::process::Command;
use std::time::Instant;

const VARIABLE: &str = "WASMHOUSE_TEST_RELEASE";
const NEWEST: &str = "26.7";
const RELEASES: [&str; 3] = [NEWEST, "25.8", "24.8"];

/// The modules of tests/e2e that run on every release.
const ON_EVERY_RELEASE: [&str; 11] = [
    "chaos",
    "column_types",
    "dead_letters",
    "exactly_once",
    "mirror",
    "native",
    "replay",
    "scenarios",
    "tables",
    "upgrade",
    "values",
];

/// The tests in those modules that another release would add nothing to.
const ON_THE_NEWEST_ONLY: [&str; 2] = [
    // It shows that the chaos run can fail.
    "chaos::without_its_tokens_the_same_run_stores_some_twice",
    // It starts an unreplicated server of its own, and takes a part off its disk.
    "exactly_once::a_token_that_outlives_its_part_loses_no_rows",
];

/// `provider` is a cargo whose environment says where the servers are. A release that fails does not stop the next.
pub fn run(provider: &Command, arguments: &[String]) -> Result<()> {
    let chosen = std::env::var(VARIABLE).ok();
    let mut releases = RELEASES.to_vec();
    if let Some(chosen) = &chosen {
        releases.retain(|release| release == chosen);
        ensure!(!releases.is_empty(), "{VARIABLE} is {chosen}: make it one of {}", RELEASES.join(", "));
    }
    let mut failed = Vec::new();
    for release in releases {
        eprintln!("Testing on ClickHouse {release}");
        let started = Instant::now();
        if let Err(error) = shell::run(&mut cargo_test(provider, release, arguments)?) {
            eprintln!("error: {error:#}");
            failed.push(release);
        }
        eprintln!("ClickHouse {release} took {} s", started.elapsed().as_secs());
    }
    ensure!(failed.is_empty(), "the tests failed on ClickHouse {}", failed.join(" and "));
    Ok(())
}

fn cargo_test(provider: &Command, release: &str, arguments: &[String]) -> Result<Command> {
    let mut cargo = shell::cargo();
    cargo.envs(provider.get_envs().filter_map(|(name, value)| Some((name, value?))));
    cargo.env(VARIABLE, release);
    // The tests mostly wait for servers, so even two cores have room for four.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        cargo.env("RUST_TEST_THREADS", "4");
    }
    // The binary under test is optimised. Optimising the tests themselves takes longer than it saves.
    for package in ["wasmhouse", "wasmhouse-tests"] {
        cargo.args(["--config", &format!("profile.release.package.{package}.opt-level=0")]);
    }
    cargo.args(["test", "--release", "--workspace"]);
    if release == NEWEST {
        cargo.args(arguments);
        return Ok(cargo);
    }
    cargo.args(["--test", "e2e"]).args(arguments);
    if !arguments.iter().any(|argument| argument == "--") {
        cargo.arg("--");
    }
    // Naming the wanted modules would widen the user's own filter. Skipping the others narrows it.
    for name in other_modules()?.iter().map(String::as_str).chain(ON_THE_NEWEST_ONLY) {
        cargo.args(["--skip", name]);
    }
    Ok(cargo)
}

/// Each as the start of its tests' names.
fn other_modules() -> Result<Vec<String>> {
    let main = std::fs::read_to_string(root().join("tests/e2e/main.rs"))?;
    let modules = main.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    Ok(modules.filter(|module| !ON_EVERY_RELEASE.contains(module)).map(|module| format!("{module}::")).collect())
}
