//! Where fetched tools and compiled plugins are kept.

use std::path::PathBuf;

pub fn folder() -> Option<PathBuf> {
    std::env::var_os("WASMHOUSE_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("wasmhouse")))
}

pub fn compiled() -> Option<PathBuf> {
    Some(folder()?.join("compiled"))
}
