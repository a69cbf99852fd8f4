//! Lints and type-checks the SDKs, templates, examples and test plugins that are not Rust, and the status page.

use crate::shell::{cache, root, run, target_folder};
use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::process::Command;

/// componentize-py is the version that host/src/commands/plugin/compilers.rs fetches.
const FROM_PYPI: [&str; 3] = ["componentize-py==0.25.1", "mypy==2.5.0", "ruff==0.17.8"];
const FROM_NPM: [&str; 4] = [
    "@eslint/js@9.39.5",
    "eslint@9.39.5",
    "typescript@5.9.3",
    "typescript-eslint@8.77.0",
];
/// Each folder in these holds one plugin.
const PLUGINS: [&str; 3] = [
    "plugins/templates",
    "plugins/examples",
    "tests/plugins/conformance",
];
const PYTHON: [&str; 3] = ["plugins", "tests/clickhouse", "tests/plugins"];

pub fn lint() -> Result<()> {
    python()?;
    javascript()?;
    go()?;
    c()
}

fn tool(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

/// The cache's folder of these packages, which `installer` is given, followed by them, the first time.
fn fetched(packages: &[&str], installer: &mut Command) -> Result<PathBuf> {
    let pin = Sha256::digest(packages.concat());
    let folder = cache()?.join(format!(
        "linters-{:02x}{:02x}{:02x}{:02x}",
        pin[0], pin[1], pin[2], pin[3]
    ));
    if !folder.exists() {
        eprintln!("Fetching {} into {}", packages.join(", "), folder.display());
        let partial = folder.with_extension("partial");
        let _ = std::fs::remove_dir_all(&partial);
        run(installer.arg(&partial).args(packages))?;
        std::fs::rename(partial, &folder)?;
    }
    Ok(folder)
}

/// The plugins' files of this name under `folders`.
fn plugins(folders: &[&str], file: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for folder in folders {
        found.extend(
            root()
                .join(folder)
                .read_dir()?
                .flatten()
                .map(|entry| entry.path().join(file)),
        );
    }
    found.retain(|file| file.exists());
    Ok(found)
}

fn python() -> Result<()> {
    let tools = fetched(
        &FROM_PYPI,
        tool("python3").args(["-m", "pip", "install", "--quiet", "--target"]),
    )?;
    let script = |name: &str| {
        let mut python = tool("python3");
        python
            .env("PYTHONPATH", &tools)
            .arg(tools.join("bin").join(name));
        python
    };
    for task in [&["check"][..], &["format", "--check"]] {
        run(tool(tools.join("bin/ruff"))
            .args(task)
            .args(["--quiet", "--no-cache"])
            .args(PYTHON))?;
    }
    let bindings = target_folder().join("python-bindings");
    let _ = std::fs::remove_dir_all(&bindings);
    run(script("componentize-py")
        .args(["--quiet", "-d", "wit/0.1.0", "-w", "plugin", "bindings"])
        .arg(&bindings))?;
    let path = std::env::join_paths([&bindings, Path::new("plugins/sdk/python")])?;
    // Every plugin's module has the same name, so each needs a run of its own.
    for source in plugins(&PLUGINS[..2], "plugin.py")? {
        let mut mypy = script("mypy");
        mypy.env("MYPYPATH", &path)
            .args(["--strict", "--follow-imports=silent", "--cache-dir"]);
        run(mypy
            .arg(target_folder().join("mypy"))
            .arg("plugins/sdk/python")
            .arg(source))?;
    }
    Ok(())
}

fn javascript() -> Result<()> {
    let mut npm = tool("npm");
    npm.args([
        "install",
        "--loglevel=error",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--prefix",
    ]);
    let modules = fetched(&FROM_NPM, &mut npm)?.join("node_modules");
    for project in ["xtask/lint", "xtask/lint/page.tsconfig.json"] {
        run(tool(modules.join(".bin/tsc")).args(["--project", project]))?;
    }
    let mut eslint = tool(modules.join(".bin/eslint"));
    eslint.env("NODE_PATH", modules).args([
        "--config",
        "xtask/lint/eslint.config.cjs",
        "--max-warnings=0",
    ]);
    run(eslint.args([
        "host/src/status/http/page",
        "plugins",
        "tests/plugins",
        "xtask/lint",
    ]))
}

fn go() -> Result<()> {
    let sdk = root().join("plugins/sdk/go");
    for source in plugins(&PLUGINS, "plugin.go")?
        .into_iter()
        .chain([sdk.clone()])
    {
        // From inside the SDK's module, a lone file finds it without a copy of its own.
        run(tool("go")
            .current_dir(&sdk)
            .envs([("GOOS", "wasip1"), ("GOARCH", "wasm")])
            .arg("vet")
            .arg(&source))?;
        let unformatted = tool("gofmt").arg("-l").arg(&source).output()?.stdout;
        ensure!(
            unformatted.is_empty(),
            "run gofmt -w on {}",
            String::from_utf8_lossy(&unformatted)
        );
    }
    Ok(())
}

fn c() -> Result<()> {
    let sdk = root()
        .join("plugins/sdk/c")
        .read_dir()?
        .flatten()
        .map(|entry| entry.path());
    let sources = sdk.filter(|file| file.extension().is_some_and(|ending| ending == "c"));
    let mut clang = tool("clang");
    clang.args([
        "--target=wasm32-wasi",
        "-msimd128",
        "-fsyntax-only",
        "-Iplugins/sdk/c",
    ]);
    run(clang
        .args(["-Wall", "-Wextra", "-Wconversion", "-Werror"])
        .args(sources)
        .args(plugins(&PLUGINS, "plugin.c")?))
}
