//! Where in the cache compiled plugins are kept.

use std::path::PathBuf;

/// `None` if there is no cache folder. Plugins are then compiled at every start.
pub fn compiled() -> Option<PathBuf> {
    Some(wasmhouse_cache::folder()?.join("compiled"))
}
