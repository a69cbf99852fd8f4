//! The cache: one folder for fetched tools, servers and compiled plugins, which wasmhouse and xtask share.

pub mod rust;

use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

/// `WASMHOUSE_CACHE`, or else `wasmhouse` in the user's cache folder. `None` if the user has no home.
pub fn folder() -> Option<PathBuf> {
    match std::env::var_os("WASMHOUSE_CACHE") {
        Some(chosen) => Some(chosen.into()),
        None => Some(dirs::cache_dir()?.join("wasmhouse")),
    }
}

/// Makes `folder` unless it exists. Blocks while `fill` runs.
///
/// `fill` writes into a temporary folder, which is renamed when it is complete. So an interrupted download is never
/// mistaken for a finished one, and several processes may fetch the same thing at once.
pub fn fetch_once(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let partial = create_partial(folder)?;
    let fetched = fill(&partial).and_then(|()| match fs::rename(&partial, folder) {
        // Another process finished first, and its copy is as good as ours.
        Err(_) if folder.exists() => Ok(()),
        renamed => Ok(renamed?),
    });
    // After a rename there is nothing left to remove.
    let _ = fs::remove_dir_all(&partial);
    fetched
}

/// A new, empty folder beside `folder`.
fn create_partial(folder: &Path) -> Result<PathBuf> {
    let cache = folder.parent().context("the cache has no folder")?;
    // Not the process ID, which is the same in containers that share a cache.
    let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), folder);
    let partial = cache.join(format!("partial-{random:016x}"));
    fs::create_dir_all(&partial).with_context(|| format!("cannot create {}", cache.display()))?;
    Ok(partial)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_version(folder: &Path, version: &str) -> Result<()> {
        Ok(fs::write(folder.join("version"), version)?)
    }

    #[test]
    fn a_failed_fetch_leaves_nothing_and_a_finished_one_is_not_repeated() {
        let cache = tempfile::tempdir().unwrap();
        let tool = cache.path().join("tool");
        let failed = fetch_once(&tool, |partial| {
            write_version(partial, "half")?;
            anyhow::bail!("the network went away")
        });
        assert_eq!(failed.unwrap_err().to_string(), "the network went away");
        assert_eq!(cache.path().read_dir().unwrap().count(), 0);

        fetch_once(&tool, |partial| write_version(partial, "first")).unwrap();
        fetch_once(&tool, |partial| write_version(partial, "second")).unwrap();
        assert_eq!(fs::read_to_string(tool.join("version")).unwrap(), "first");
    }

    #[test]
    fn of_two_fetches_at_once_both_succeed_and_the_first_to_finish_is_kept() {
        let cache = tempfile::tempdir().unwrap();
        let tool = cache.path().join("tool");
        fetch_once(&tool, |slow| {
            fetch_once(&tool, |quick| write_version(quick, "quick"))?;
            write_version(slow, "slow")
        })
        .unwrap();
        assert_eq!(fs::read_to_string(tool.join("version")).unwrap(), "quick");
        assert_eq!(cache.path().read_dir().unwrap().count(), 1);
    }
}
