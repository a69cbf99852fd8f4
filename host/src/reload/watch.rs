//! Notices when files change, whether they are written in place, renamed over, or swapped behind a symlink.

use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Enough of a file's state to tell that it may have changed. Its content decides whether it did.
type Stamp = Option<(u64, u64, u64, i64, i64)>;

pub struct Watcher {
    /// None where the system has none to give. Callers look every so often in any case, for network file systems.
    notify: Option<RecommendedWatcher>,
    folders: BTreeSet<PathBuf>,
    seen: Vec<(PathBuf, Stamp)>,
}

impl Watcher {
    /// `wake` is called on any write in a watched folder.
    pub fn new(wake: impl Fn() + Send + 'static) -> Self {
        let notify = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                wake();
            }
        });
        Self {
            notify: notify.ok(),
            folders: BTreeSet::new(),
            seen: Vec::new(),
        }
    }

    /// Whether any of `files` differs from the last call. They are watched from now on.
    pub fn has_changed(&mut self, files: &[PathBuf]) -> bool {
        // A rename or a symlink swap replaces the file itself, so it is the folders that are watched.
        let places = files
            .iter()
            .flat_map(|file| [std::path::absolute(file), file.canonicalize()])
            .flatten();
        let folders: BTreeSet<_> = places
            .filter_map(|place| place.parent().map(Path::to_owned))
            .collect();
        if let Some(notify) = &mut self.notify {
            self.folders
                .difference(&folders)
                .for_each(|gone| drop(notify.unwatch(gone)));
            folders
                .difference(&self.folders)
                .for_each(|new| drop(notify.watch(new, RecursiveMode::NonRecursive)));
        }
        self.folders = folders;
        let stamp = |file: &PathBuf| {
            file.metadata()
                .ok()
                .map(|it| (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
        };
        let now: Vec<_> = files
            .iter()
            .map(|file| (file.clone(), stamp(file)))
            .collect();
        std::mem::replace(&mut self.seen, now) != self.seen
    }
}
