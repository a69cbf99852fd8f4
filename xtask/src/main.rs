//! `cargo xtask`: everything that building and testing needs beyond cargo itself.

mod dist;
mod fuzz;
mod guests;
mod plugins;
mod servers;
mod shell;
mod suite;
mod wasm;

use anyhow::{Context, Result, bail};
use shell::{cargo, root, run};

const USAGE: &str = "\
cargo xtask test [ARG…]    fetch what the tests need and run them; arguments go to `cargo test`
                           WASMHOUSE_TEST_RELEASE=24.8, 25.8 or 26.7 runs that release of ClickHouse alone
cargo xtask lint           every language's linters, cargo-deny, and whether the committed plugins match their sources
cargo xtask plugins        rebuild the committed plugins
cargo xtask dist           build the release archive, in target/dist
cargo xtask fuzz NAME SECS run a fuzz target under libFuzzer
cargo xtask bench [ARG…]   measure CPU, rate and memory; `--help` lists the arguments";

fn main() {
    if let Err(error) = task() {
        eprintln!("error: {error:#}");
        std::process::exit(1);
    }
}

fn task() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((task, rest)) = arguments.split_first() else {
        bail!("say what to do:\n{USAGE}")
    };
    match task.as_str() {
        "test" => {
            plugins::check()?;
            suite::run(&with_sources(with_servers()?)?, rest)
        }
        "lint" => {
            guests::lint()?;
            run(cargo().args(["fmt", "--all", "--check"]))?;
            // The release profile shares its builds of librdkafka and OpenSSL with the tests.
            run(cargo().args([
                "clippy",
                "--release",
                "--workspace",
                "--all-targets",
                "--",
                "-D",
                "warnings",
            ]))?;
            licences()?;
            plugins::check()
        }
        "dist" => dist::build(),
        "fuzz" => fuzz::fuzz(rest),
        "plugins" => plugins::rebuild(),
        "bench" => {
            let mut cargo = with_servers()?;
            cargo.env("WASMHOUSE_TEST_DEBEZIUM_LIBS", servers::jars("debezium")?);
            run(cargo
                .args(["bench", "--workspace", "--bench", "orders", "--"])
                .args(rest))
        }
        _ => bail!("there is no task `{task}`:\n{USAGE}"),
    }
}

fn licences() -> Result<()> {
    let fetched = servers::programs(
        "WASMHOUSE_TEST_CARGO_DENY",
        "cargo-deny-0.19",
        "cargo-deny",
        &["cargo-deny=0.19"],
    )?;
    let mut deny = std::process::Command::new(fetched.unwrap_or_default().join("cargo-deny"));
    run(deny
        .args(["--workspace", "--locked", "check", "licenses", "sources"])
        .current_dir(root()))
    .context("the check of licences and sources, which needs cargo-deny or micromamba")
}

/// Builds and fetches all that the tests drive, and gives a cargo whose environment says where it is.
fn with_servers() -> Result<std::process::Command> {
    let kafka = servers::jars("kafka")?;
    let probe = wasm::build(&["probe"])?.join("probe.wasm");
    run(cargo().args(["build", "--release", "--workspace", "--bins"]))?;
    let binary = shell::target_folder().join("release/wasmhouse");
    run(std::process::Command::new(&binary)
        .args(["demo", "--fetch"])
        .current_dir(root()))?;
    let mut cargo = cargo();
    cargo
        .env("WASMHOUSE_TEST_BINARY", binary)
        .env("WASMHOUSE_TEST_PROBE", probe);
    cargo
        .env("WASMHOUSE_TEST_KAFKA_LIBS", kafka)
        .env("WASMHOUSE_TEST_XTASK", std::env::current_exe()?);
    cargo.env("WASMHOUSE_TEST_ZOOKEEPER_LIBS", servers::jars("zookeeper")?);
    cargo.env("WASMHOUSE_TEST_CHDB_24_8", servers::chdb("3.2.0")?);
    cargo.env("WASMHOUSE_TEST_CHDB_25_8", servers::chdb("3.7.2")?);
    Ok(cargo)
}

/// Adds the source databases, and the connectors that read them.
fn with_sources(mut cargo: std::process::Command) -> Result<std::process::Command> {
    cargo.env("WASMHOUSE_TEST_DEBEZIUM_LIBS", servers::jars("debezium")?);
    for (variable, folder, server, packages) in [
        (
            "WASMHOUSE_TEST_MYSQL",
            "mysql-8.4",
            "mysqld",
            &["mysql-server=8.4", "mysql-client=8.4"][..],
        ),
        (
            "WASMHOUSE_TEST_POSTGRES",
            "postgresql-17",
            "postgres",
            &["postgresql=17"],
        ),
    ] {
        cargo.envs(
            servers::programs(variable, folder, server, packages)?
                .map(|programs| (variable, programs)),
        );
    }
    Ok(cargo)
}
