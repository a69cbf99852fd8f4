//! Runs compilers, fetches componentizers, and says how to install what is missing.

use anyhow::{Context, Result};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use wasmhouse_core::problem::Problem;

/// A program that the user has to have.
pub struct Need {
    pub what: &'static str,
    pub apt: &'static str,
    pub brew: &'static str,
}

impl Need {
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

    /// Runs `command`, which leaves standard output to our own result.
    pub fn run(&self, command: &mut Command) -> Result<()> {
        let program = Path::new(command.get_program())
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        match command
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .status()
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.missing())?,
            Err(error) => Err(error).context(format!("cannot run {program}")),
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(failed(&program))?,
        }
    }

    /// Runs a componentizer. What it says matters only when it fails, and `tidy` cuts that down to the author's part.
    pub fn run_quietly(
        &self,
        name: &str,
        command: &mut Command,
        tidy: impl FnOnce(&str) -> String,
    ) -> Result<()> {
        let said = command
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::null())
            .output()
            .map_err(|_| self.missing())?;
        if !said.status.success() {
            eprintln!(
                "{}",
                tidy(&String::from_utf8_lossy(&said.stderr)).trim_end()
            );
            Err(failed(name))?;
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
    let output = command
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn cache() -> Result<PathBuf> {
    let folder = crate::cache::folder()
        .context("there is no cache folder for compilers: set WASMHOUSE_CACHE")?;
    Ok(std::path::absolute(folder)?)
}

/// The cache's folder of this name. The first time, `install` fills one that then takes its place whole.
pub fn fetched(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = cache()?;
    let folder = cache.join(name);
    if !folder.exists() {
        std::fs::create_dir_all(&cache)
            .with_context(|| format!("cannot create {}", cache.display()))?;
        let partial = tempfile::Builder::new()
            .prefix("partial-")
            .tempdir_in(&cache)?;
        eprintln!("Fetching {name} once, into {}", folder.display());
        install(partial.path()).with_context(|| format!("cannot fetch {name}"))?;
        // Another build may have got there first.
        std::fs::rename(partial.path(), &folder)
            .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(folder)
}
