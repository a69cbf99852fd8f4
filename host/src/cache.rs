//! The folder of compiled plugins. It holds machine code that is run as it is, so only this user may write to it.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const ONLY_OWNER: u32 = 0o700;
const OTHERS_WRITE: u32 = 0o022;
/// In a folder with this bit, such as /tmp, only an entry's owner can rename it.
const STICKY: u32 = 0o1000;

/// `None` if there is no safe folder. Plugins are then compiled at every start.
pub fn compiled() -> Option<PathBuf> {
    let folder = wasmhouse_cache::folder()?.join("compiled");
    match make_private(&folder) {
        Ok(private) => Some(private),
        Err(error) => {
            tracing::warn!(
                "compiled plugins are not cached in {}: {error}",
                folder.display()
            );
            None
        }
    }
}

/// Makes the folder if need be, and returns its path without symbolic links. Fails if another user could put code in it.
fn make_private(folder: &Path) -> io::Result<PathBuf> {
    DirBuilder::new()
        .recursive(true)
        .mode(ONLY_OWNER)
        .create(folder)?;
    let folder = folder.canonicalize()?;
    let user = rustix::process::geteuid().as_raw();
    for place in folder.ancestors() {
        let metadata = place.metadata()?;
        let is_open = metadata.mode() & OTHERS_WRITE != 0;
        // Whoever can write to a folder above can put another in its place.
        let is_guarded = place != folder && metadata.mode() & STICKY != 0;
        if ![0, user].contains(&metadata.uid()) || is_open && !is_guarded {
            return Err(io::Error::other(format!(
                "other users can write to {}, and could make wasmhouse run their code\n  \
                 help: set WASMHOUSE_CACHE to a new folder that only this user can write to",
                place.display()
            )));
        }
    }
    // What is inside may have been made under a loose umask.
    fs::set_permissions(&folder, Permissions::from_mode(ONLY_OWNER))?;
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn home() -> tempfile::TempDir {
        let mut builder = tempfile::Builder::new();
        builder
            .permissions(Permissions::from_mode(ONLY_OWNER))
            .tempdir()
            .unwrap()
    }

    #[test]
    fn a_new_cache_is_private() {
        let home = home();
        let folder = make_private(&home.path().join("cache/compiled")).unwrap();
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn a_cache_that_others_can_write_or_replace_is_not_used() {
        for open in ["cache", "cache/compiled"] {
            let home = home();
            let folder = make_private(&home.path().join("cache/compiled")).unwrap();
            fs::set_permissions(home.path().join(open), Permissions::from_mode(0o775)).unwrap();
            let error = make_private(&folder).unwrap_err().to_string();
            assert!(
                error.contains(&format!("/{open}, and could make")),
                "{error}"
            );
        }
    }
}
