//! The folders that the tasks read and write.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// The top of the repository.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is inside the workspace")
}

/// Cargo's target folder.
pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Where fetched things are kept, outside the checkout.
pub fn cache() -> Result<PathBuf> {
    let cache = wasmhouse_cache::folder().context("no cache folder: set WASMHOUSE_CACHE")?;
    Ok(std::path::absolute(cache)?)
}

/// The folders in which cargo unpacks crates, one for each registry.
pub fn cargo_sources() -> Result<Vec<PathBuf>> {
    let cargo_home = match std::env::var_os("CARGO_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => dirs::home_dir().context("set CARGO_HOME")?.join(".cargo"),
    };
    entries(&cargo_home.join("registry/src"))
}

/// The paths of what a folder holds, sorted.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let failure = || format!("cannot read {}", folder.display());
    let mut paths = Vec::new();
    for entry in folder.read_dir().with_context(failure)? {
        paths.push(entry.with_context(failure)?.path());
    }
    paths.sort();
    Ok(paths)
}

/// The files at any depth under `path` that have one of these extensions, sorted. `path` may be a file itself.
/// Hidden folders and those that tools fill are left out.
pub fn files(path: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if path.is_dir() {
        for entry in entries(path)? {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            if !name.starts_with('.') && name != "target" && name != "node_modules" {
                found.extend(files(&entry, extensions)?);
            }
        }
    } else if let Some(extension) = path.extension()
        && extensions.iter().any(|wanted| extension == *wanted)
    {
        found.push(path.to_owned());
    }
    Ok(found)
}
