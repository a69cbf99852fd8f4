//! Runs compilers, fetches componentizers, and says how to install what is missing.

use anyhow::{Context, Result, bail};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use wasmhouse_core::problem::Problem;

/// A program that the user has to install, and its packages.
pub struct Need {
    pub what: &'static str,
    pub apt: &'static str,
    pub brew: &'static str,
}

impl Need {
    /// The error that says how to install it.
    pub fn missing(&self) -> Problem {
        let command = if cfg!(target_os = "macos") {
            format!("brew install {}", self.brew)
        } else {
            format!("sudo apt-get install {}", self.apt)
        };
        Problem::new(
            format!("this plugin needs {}", self.what),
            format!("install it: {command}"),
        )
    }

    /// Runs `command` to its end. Its output goes to standard error, since standard output is for our own result.
    pub fn run(&self, command: &mut Command) -> Result<()> {
        let path = Path::new(command.get_program());
        let program = path.file_name().unwrap_or_default().display().to_string();
        command.stdin(Stdio::null()).stdout(std::io::stderr());
        match command.status() {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => bail!(failed(&program)),
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(self.missing()),
            Err(error) => Err(error).context(format!("cannot run {program}")),
        }
    }

    /// Runs `command` to its end, and shows its output only if it fails. `shorten` picks the part to show.
    pub fn run_quietly(
        &self,
        name: &str,
        command: &mut Command,
        shorten: impl FnOnce(&str) -> String,
    ) -> Result<()> {
        command.env("RUST_BACKTRACE", "0").stdin(Stdio::null());
        let output = command.output().map_err(|_| self.missing())?;
        if !output.status.success() {
            let log = shorten(&String::from_utf8_lossy(&output.stderr));
            eprintln!("{}", log.trim_end());
            bail!(failed(name));
        }
        Ok(())
    }
}

pub fn failed(program: &str) -> Problem {
    Problem::new(
        format!("{program} failed, and plugin.wasm is as it was"),
        "its own messages are above",
    )
}

/// What a command prints, if it runs and succeeds.
pub fn printed(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn succeeds(command: &mut Command) -> bool {
    printed(command).is_some()
}

pub fn is_installed(program: &str) -> bool {
    succeeds(Command::new(program).arg("--version"))
}

/// The cache as an absolute path, since compilers run in the plugin's folder.
pub fn cache() -> Result<PathBuf> {
    let folder = wasmhouse_cache::folder()
        .context("there is no cache folder for compilers: set WASMHOUSE_CACHE")?;
    Ok(std::path::absolute(folder)?)
}

/// The cache's folder of this name, which `install` fills the first time.
pub fn fetched(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache()?.join(name);
    wasmhouse_cache::fetch_once(&folder, |partial| {
        eprintln!("Fetching {name} once, into {}", folder.display());
        install(partial).with_context(|| format!("cannot fetch {name}"))
    })?;
    Ok(folder)
}
