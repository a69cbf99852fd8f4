//! Plugins in the five languages, made as their authors make them: with the built binary, outside the checkout.

use crate::process::Ended;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

pub const LANGUAGES: [&str; 5] = ["rust", "go", "python", "js", "c"];

/// A file or a folder of the repository.
pub fn checked_in(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Runs `wasmhouse plugin …` on a folder, for as long as its compiler takes.
pub fn plugin(arguments: &[&str], folder: &Path) -> Ended {
    // Rust plugins share the folder in which the probe's dependencies are built, and all have one name there.
    static CARGO: Mutex<()> = Mutex::new(());
    let _alone =
        (arguments == ["build"] && folder.join("Cargo.toml").exists()).then(|| CARGO.lock());
    let probe = crate::provided("WASMHOUSE_TEST_PROBE", "the plugin `probe`");
    let mut command = Command::new(crate::binary());
    command
        .arg("plugin")
        .args(arguments)
        .arg(folder)
        .env("CARGO_TARGET_DIR", probe.ancestors().nth(3).unwrap());
    let output = command
        .current_dir(std::env::temp_dir())
        .env_remove("RUST_BACKTRACE")
        .output()
        .unwrap();
    let [out, log] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ended {
        status: output.status.code(),
        out,
        log,
    }
}

/// Copies what `from` holds into `to`, less what a build has left there.
pub fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from
        .read_dir()
        .unwrap()
        .flatten()
        .filter(|entry| entry.file_name() != ".wasmhouse")
    {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// A new plugin, built after `edit` has changed its folder.
pub fn built(language: &str, edit: impl FnOnce(&Path)) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    plugin(&["new", "--lang", language], folder.path()).ok();
    edit(folder.path());
    plugin(&["build"], folder.path()).ok();
    std::fs::read(folder.path().join("plugin.wasm")).unwrap()
}

/// The plugin of `tests/plugins/conformance`, built once.
pub fn conformance(language: &str) -> &'static [u8] {
    static BUILT: [OnceLock<Vec<u8>>; 5] = [const { OnceLock::new() }; 5];
    let source = checked_in(&format!("tests/plugins/conformance/{language}"));
    let slot = &BUILT[LANGUAGES
        .iter()
        .position(|known| *known == language)
        .unwrap()];
    slot.get_or_init(|| built(language, |folder| copy(&source, folder)))
}
