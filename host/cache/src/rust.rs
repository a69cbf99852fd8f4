//! Finds a Rust compiler that can build plugins: the user's own, or conda-forge's in the cache.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const TARGET: &str = "wasm32-unknown-unknown";
const CONDA_VERSION: &str = "1.96.0";

/// Where conda-forge's Rust is installed, for users who cannot add [`TARGET`] with rustup.
pub fn conda_prefix(cache: &Path) -> PathBuf {
    cache.join(format!("rust-{CONDA_VERSION}"))
}

/// The conda-forge packages that belong in [`conda_prefix`].
pub fn conda_packages() -> [String; 2] {
    [
        format!("rust={CONDA_VERSION}"),
        format!("rust-std-{TARGET}={CONDA_VERSION}"),
    ]
}

/// The first `rustc` that has [`TARGET`]. Each is run in `project`, since rustup chooses a toolchain by folder.
pub fn find(cache: &Path, project: &Path) -> Option<PathBuf> {
    let own = PathBuf::from(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    let fetched = conda_prefix(cache).join("bin/rustc");
    [own, fetched]
        .into_iter()
        .find(|rustc| has_target(rustc, project))
}

/// rustc prints a folder for any target that it knows. The folder exists only if the target is installed.
fn has_target(rustc: &Path, project: &Path) -> bool {
    let output = Command::new(rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .current_dir(project)
        .stdin(Stdio::null())
        .output();
    let Ok(output) = output else { return false };
    let folder = String::from_utf8_lossy(&output.stdout);
    output.status.success() && Path::new(folder.trim()).exists()
}
