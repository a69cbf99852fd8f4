//! Runs the whole suite on the newest ClickHouse, and the tests that depend on the server on each long-term release.

use crate::shell::{self, root};
use anyhow::{Result, ensure};
use std::process::Command;
use std::time::Instant;

const VARIABLE: &str = "WASMHOUSE_TEST_RELEASE";
const PASSES: [Pass; 4] = [
    Pass {
        release: "26.7",
        scope: Scope::AllButClusters,
    },
    Pass {
        release: "25.8",
        scope: Scope::ReleaseDependent,
    },
    Pass {
        release: "24.8",
        scope: Scope::ReleaseDependent,
    },
    Pass {
        release: "25.8",
        scope: Scope::Clusters,
    },
];

/// One run of `cargo test`.
struct Pass {
    release: &'static str,
    scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    AllButClusters,
    ReleaseDependent,
    /// These share eight servers until their process ends, which would slow all the tests after them.
    Clusters,
}

const CLUSTERS: &str = "clusters";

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

/// `provider` is a cargo whose environment says where the servers are. A pass that fails does not stop the next.
pub fn run(provider: &Command, arguments: &[String]) -> Result<()> {
    let chosen = std::env::var(VARIABLE).ok();
    let is_chosen = |pass: &&Pass| chosen.as_ref().is_none_or(|chosen| chosen == pass.release);
    let passes: Vec<_> = PASSES.iter().filter(is_chosen).collect();
    ensure!(
        !passes.is_empty(),
        "{VARIABLE} has to be 24.8, 25.8 or 26.7"
    );
    let mut failed = Vec::new();
    for pass in passes {
        let name = match pass.scope {
            Scope::Clusters => "replicas and shards".to_owned(),
            _ => format!("ClickHouse {}", pass.release),
        };
        eprintln!("Testing on {name}");
        let started = Instant::now();
        let result = shell::run(&mut cargo_test(provider, pass, arguments)?);
        eprintln!("Testing on {name} took {} s", started.elapsed().as_secs());
        if let Err(error) = result {
            eprintln!("error: {error:#}");
            failed.push(name);
        }
    }
    ensure!(
        failed.is_empty(),
        "the tests failed on {}",
        failed.join(" and ")
    );
    Ok(())
}

fn cargo_test(provider: &Command, pass: &Pass, arguments: &[String]) -> Result<Command> {
    let mut cargo = shell::cargo();
    cargo.envs(
        provider
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    cargo.env(VARIABLE, pass.release);
    // The tests mostly wait for servers, so even two cores have room for four.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        cargo.env("RUST_TEST_THREADS", "4");
    }
    // The binary under test is optimised. Optimising the tests themselves takes longer than it saves.
    for package in [
        "wasmhouse",
        "wasmhouse-core",
        "wasmhouse-wasm",
        "wasmhouse-tests",
    ] {
        cargo.args([
            "--config",
            &format!("profile.release.package.{package}.opt-level=0"),
        ]);
    }
    cargo.args(["test", "--release", "--workspace"]);
    if pass.scope != Scope::AllButClusters {
        cargo.args(["--test", "e2e"]);
    }
    cargo.args(arguments);
    if !arguments.iter().any(|argument| argument == "--") {
        cargo.arg("--");
    }
    // Naming the wanted modules would widen the user's own filter. Skipping the others narrows it.
    for name in skipped(pass.scope)? {
        cargo.args(["--skip", &name]);
    }
    Ok(cargo)
}

/// The starts of the names of the tests that are not in this scope.
fn skipped(scope: Scope) -> Result<Vec<String>> {
    let main = std::fs::read_to_string(root().join("tests/e2e/main.rs"))?;
    let modules = main
        .lines()
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let is_skipped = |module: &&str| match scope {
        Scope::AllButClusters => *module == CLUSTERS,
        Scope::ReleaseDependent => !ON_EVERY_RELEASE.contains(module),
        Scope::Clusters => *module != CLUSTERS,
    };
    let mut names: Vec<_> = modules
        .filter(is_skipped)
        .map(|module| format!("{module}::"))
        .collect();
    if scope == Scope::ReleaseDependent {
        names.extend(ON_THE_NEWEST_ONLY.map(String::from));
    }
    Ok(names)
}
