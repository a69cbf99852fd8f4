//! For each language, the commands that make WebAssembly of a plugin's folder.

use super::project::{GENERATED, Language, Project, shell_word};
use super::tools;
use super::tools::{Need, fetched, printed};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use wasmhouse_core::problem::Problem;

const RUST_TARGET: &str = "wasm32-unknown-unknown";
/// The Rust that is looked for in the cache, for those who have no rustup.
const CONDA_RUST: &str = "1.96.0";
const COMPONENTIZE_PY: &str = "0.25.1";
const COMPONENTIZE_QJS: &str = "0.5.0";
const ESBUILD: &str = "0.28.2";

const RUST: Need = Need {
    what: "Rust",
    apt: "rustup",
    brew: "rustup",
};
const GO: Need = Need {
    what: "Go 1.24 or later",
    apt: "golang-go",
    brew: "go",
};
const PYTHON: Need = Need {
    what: "Python 3 with pip",
    apt: "python3-pip",
    brew: "python",
};
const NODE: Need = Need {
    what: "Node.js 18 or later, with npm",
    apt: "npm",
    brew: "node",
};
const CLANG: Need = Need {
    what: "clang with WASI's C library (or WASI_SDK_PATH set to wasi-sdk's folder)",
    apt: "clang lld wasi-libc libclang-rt-dev-wasm32",
    brew: "llvm lld wasi-libc wasi-runtimes",
};

pub fn compile(project: &Project, output: &Path) -> Result<()> {
    match project.language {
        Language::Rust => rust(project, output),
        Language::Go => go(project, output),
        Language::Python => python(project, output),
        Language::Js => javascript(project, output),
        Language::C => c(project, output),
    }
}

fn inside(project: &Project, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(&project.folder);
    command
}

fn rust(project: &Project, output: &Path) -> Result<()> {
    let conda = tools::cache()?.join(format!("rust-{CONDA_RUST}"));
    let has_target = |rustc: &PathBuf| {
        let libraries = printed(inside(project, rustc).args([
            "--print",
            "target-libdir",
            "--target",
            RUST_TARGET,
        ]));
        libraries.is_some_and(|folder| Path::new(&folder).exists())
    };
    let own = PathBuf::from(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    let installed = |program: &str| printed(Command::new(program).arg("--version")).is_some();
    let Some(rustc) = [own, conda.join("bin/rustc")].into_iter().find(has_target) else {
        let first = if installed("rustup") {
            format!("install it: rustup target add {RUST_TARGET}")
        } else {
            RUST.missing().help
        };
        let packages = format!("rust={CONDA_RUST} rust-std-{RUST_TARGET}={CONDA_RUST}");
        let help = format!(
            "{first}\nor: micromamba create -y -c conda-forge -p {} {packages}",
            shell_word(&conda)
        );
        return Err(Problem::new(
            format!("this plugin needs Rust with the target {RUST_TARGET}"),
            help,
        )
        .into());
    };
    let mut cargo = inside(
        project,
        if installed("cargo") {
            "cargo".into()
        } else {
            conda.join("bin/cargo")
        },
    );
    cargo.env("RUSTC", rustc).args([
        "build",
        "--lib",
        "--profile=plugin",
        "--target",
        RUST_TARGET,
    ]);
    for setting in [
        "inherits='release'",
        "codegen-units=1",
        "lto=true",
        "panic='abort'",
        "strip=true",
    ] {
        cargo.arg(format!("--config=profile.plugin.{setting}"));
    }
    cargo.arg(format!(
        "--config=target.{RUST_TARGET}.rustflags=['-Ctarget-feature=+simd128']"
    ));
    let built = cargo
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output();
    let built = built.map_err(|_| RUST.missing())?;
    if !built.status.success() {
        return Err(tools::failed("cargo").into());
    }
    let messages = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<serde_json::Value>()
        .flatten();
    let files = messages
        .filter_map(|message| message["filenames"].as_array().cloned())
        .flatten();
    let file = files
        .filter_map(|file| {
            file.as_str()
                .filter(|file| file.ends_with(".wasm"))
                .map(String::from)
        })
        .last();
    std::fs::copy(
        file.context("cargo made no .wasm file: set crate-type = [\"cdylib\"] under [lib]")?,
        output,
    )?;
    Ok(())
}

fn go(project: &Project, output: &Path) -> Result<()> {
    let version = printed(Command::new("go").args(["env", "GOVERSION"])).unwrap_or_default();
    let minor = version
        .strip_prefix("go1.")
        .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    // From 1.21 on, Go fetches by itself the version that go.mod asks for.
    if minor.is_some_and(|minor| minor < 21) {
        let text = format!("this plugin needs {}, and `go` is {version}", GO.what);
        return Err(Problem::new(text, "install a later one from https://go.dev/dl").into());
    }
    let mut go = inside(project, "go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOWORK", "off")]);
    GO.run(
        go.args([
            "build",
            "-buildmode=c-shared",
            "-trimpath",
            "-buildvcs=false",
            "-ldflags=-s",
            "-o",
        ])
        .arg(output),
    )
}

fn python(project: &Project, output: &Path) -> Result<()> {
    let tool = fetched(&format!("componentize-py-{COMPONENTIZE_PY}"), |folder| {
        printed(Command::new("python3").args(["-m", "pip", "--version"]))
            .ok_or_else(|| PYTHON.missing())?;
        let mut pip = Command::new("python3");
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--only-binary=:all:",
            "--target",
        ])
        .arg(folder);
        pip.envs([
            ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
            ("PIP_ROOT_USER_ACTION", "ignore"),
        ]);
        PYTHON.run(pip.arg(format!("componentize-py=={COMPONENTIZE_PY}")))
    })?;
    let mut python = inside(project, "python3");
    python
        .env("PYTHONPATH", &tool)
        .arg(tool.join("bin/componentize-py"));
    python.args([
        "--quiet",
        "-d",
        &format!("{GENERATED}/wit"),
        "-w",
        "plugin",
        "componentize",
        "wasmhouse_entry",
    ]);
    python
        .args(["-p", &format!("{GENERATED}/sdk"), "-p", ".", "-o"])
        .arg(output);
    // It mounts those two folders as /0 and /1.
    PYTHON.run_quietly("componentize-py", &mut python, |said| {
        let own = &said[said.find("  File \"/1/").unwrap_or(0)..];
        let traceback = own
            .split_once("Caused by:")
            .filter(|_| own.len() < said.len())
            .map_or(own, |parts| parts.0);
        traceback.replace(
            "File \"/1/",
            &format!("File \"{}/", project.shown.display()),
        )
    })
}

fn javascript(project: &Project, output: &Path) -> Result<()> {
    printed(Command::new("node").arg("--version")).ok_or_else(|| NODE.missing())?;
    let tools = fetched(
        &format!("componentize-qjs-{COMPONENTIZE_QJS}-esbuild-{ESBUILD}"),
        |folder| {
            let mut npm = Command::new("npm");
            npm.args([
                "install",
                "--loglevel=error",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--prefix",
            ])
            .arg(folder);
            NODE.run(npm.args([
                format!("componentize-qjs@{COMPONENTIZE_QJS}"),
                format!("esbuild@{ESBUILD}"),
            ]))
        },
    )?
    .join("node_modules/.bin");
    let bundle = output.with_file_name("plugin.js");
    let mut esbuild = inside(project, tools.join("esbuild"));
    esbuild.args([
        "--bundle",
        "--format=esm",
        "--platform=neutral",
        "--main-fields=module,main",
        "--log-level=warning",
    ]);
    esbuild.args([
        format!("{GENERATED}/sdk/entry.js"),
        format!("--alias:wasmhouse=./{GENERATED}/sdk/index.ts"),
        format!("--alias:wasmhouse-plugin=./{}", project.marker),
        format!("--outfile={}", bundle.display()),
    ]);
    NODE.run(esbuild.arg("--external:wasmhouse:*"))?;
    let mut componentize = inside(project, tools.join("componentize-qjs"));
    componentize
        .args([
            "--sync",
            "--wit",
            &format!("{GENERATED}/wit"),
            "--world",
            "plugin",
            "--js",
        ])
        .arg(bundle);
    NODE.run_quietly(
        "componentize-qjs",
        componentize.arg("--output").arg(output),
        str::to_owned,
    )
}

fn c(project: &Project, output: &Path) -> Result<()> {
    let clang = || {
        let sdk =
            std::env::var_os("WASI_SDK_PATH").map(|folder| Path::new(&folder).join("bin/clang"));
        let mut clang = inside(project, sdk.unwrap_or("clang".into()));
        clang
            .args(["--target=wasm32-wasi", "-mexec-model=reactor", "-o"])
            .arg(output);
        clang
    };
    printed(clang().args(["-x", "c", "-include", "stdlib.h", "-"]))
        .ok_or_else(|| CLANG.missing())?;
    let sdk = project.folder.join(GENERATED).join("sdk");
    let mut files: Vec<_> = sdk
        .read_dir()?
        .flatten()
        .map(|entry| entry.path())
        .chain(project.sources())
        .collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == "c"));
    files.sort();
    let mut clang = clang();
    clang
        .args([
            "-O2",
            "-flto",
            "-Wall",
            "-msimd128",
            "-mbulk-memory",
            "-ftls-model=local-exec",
            "-I",
        ])
        .arg(sdk);
    // With the stack below the data, overflowing it traps instead of overwriting them.
    clang.args(["-Wl,--stack-first,-z,stack-size=1048576,--strip-all"]);
    CLANG.run(
        clang.args(
            files.iter().map(|file| {
                Path::new(".").join(file.strip_prefix(&project.folder).unwrap_or(file))
            }),
        ),
    )
}
