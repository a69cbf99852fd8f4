//! Programs that come from conda-forge, because Debian lacks them or has another version. micromamba installs each in
//! a folder of its own, in the cache.

use super::apt::is_root;
use crate::folders::cache;
use crate::shell::{command, run, succeeds};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use wasmhouse_cache::rust;

pub struct Package {
    /// For messages, with the way to do without micromamba.
    name: &'static str,
    specs: Vec<String>,
    prefix: PathBuf,
    /// A path under `prefix` that shows that it is installed.
    marker: String,
}

impl Package {
    fn new(name: &'static str, specs: &[&str], prefix: PathBuf, program: &str) -> Self {
        Self {
            name,
            specs: specs.iter().map(|&spec| spec.into()).collect(),
            prefix,
            marker: format!("bin/{program}"),
        }
    }

    pub fn is_installed(&self) -> bool {
        self.prefix.join(&self.marker).exists()
    }

    /// Installs it unless it is there, and gives the folder of its programs.
    pub fn install(&self) -> Result<PathBuf> {
        if !self.is_installed() {
            let specs = self.specs.join(" ");
            eprintln!("Fetching {specs} into {}", self.prefix.display());
            // The files name their own folder, so it cannot be filled elsewhere and renamed as other downloads are.
            let mut create = command("micromamba");
            create.args(["create", "--yes", "--quiet"]);
            create.args(["--override-channels", "--channel", "conda-forge"]);
            create.arg("--prefix").arg(&self.prefix).args(&self.specs);
            run(&mut create).with_context(|| format!("cannot install {}", self.name))?;
        }
        Ok(self.prefix.join("bin"))
    }
}

pub fn mysql() -> Result<Package> {
    let name = "MySQL 8.4 (or set WASMHOUSE_TEST_MYSQL to the folder of mysqld)";
    let specs = ["mysql-server=8.4", "mysql-client=8.4"];
    Ok(Package::new(
        name,
        &specs,
        cache()?.join("mysql-8.4"),
        "mysqld",
    ))
}

pub fn postgres() -> Result<Package> {
    let name = "PostgreSQL 17 (or set WASMHOUSE_TEST_POSTGRES to the folder of postgres)";
    // PostgreSQL refuses to run as root. The tests then run it as nobody, who cannot read root's cache.
    let prefix = if is_root() {
        Path::new("/var/cache/wasmhouse").join("postgresql-17")
    } else {
        cache()?.join("postgresql-17")
    };
    Ok(Package::new(name, &["postgresql=17"], prefix, "postgres"))
}

pub fn go() -> Result<Package> {
    let name = "Go (or put Go 1.24 or later on PATH)";
    Ok(Package::new(
        name,
        &["go-nocgo=1.26"],
        cache()?.join("go-1.26"),
        "go",
    ))
}

pub fn cargo_deny() -> Result<Package> {
    let name = "cargo-deny (or put it on PATH)";
    let prefix = cache()?.join("cargo-deny-0.19");
    Ok(Package::new(
        name,
        &["cargo-deny=0.19"],
        prefix,
        "cargo-deny",
    ))
}

pub fn rust_for_wasm() -> Result<Package> {
    Ok(Package {
        name: "Rust's target wasm32-unknown-unknown (or install rustup)",
        specs: rust::conda_packages().into(),
        prefix: rust::conda_prefix(&cache()?),
        marker: format!("lib/rustlib/{}", rust::TARGET),
    })
}

pub fn has_micromamba() -> bool {
    succeeds("micromamba --version")
}

/// Why these packages cannot be installed here, and what to do. `None` if they can.
pub fn obstacle(missing: &[Package]) -> Option<String> {
    if missing.is_empty() || has_micromamba() {
        return None;
    }
    let names: Vec<_> = missing.iter().map(|package| package.name).collect();
    Some(format!(
        "{}\n    These come from conda-forge. Put micromamba on PATH: https://mamba.readthedocs.io",
        names.join("\n  ")
    ))
}
