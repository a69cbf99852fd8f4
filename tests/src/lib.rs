//! Real servers, the built binary, and the captured events, for the end-to-end tests and the benchmark.

pub mod broker;
pub mod case;
pub mod cdc;
pub mod chaos;
pub mod clickhouse;
pub mod cluster;
pub mod database;
pub mod guests;
pub mod http;
pub mod kafka;
pub mod load;
pub mod printed;
pub mod process;
pub mod proxy;
pub mod registry;
pub mod release;
pub mod sources;
pub mod web;
mod zookeeper;

use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Generous, since it only ever decides how long a failing test takes.
const PATIENCE: Duration = Duration::from_secs(120);

/// A path that `cargo xtask` puts in the environment.
pub fn provided(variable: &str, what: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| {
        panic!("this needs {what}: run it with `cargo xtask test`, or set {variable}")
    })
    .into()
}

/// A file of the repository.
pub fn source(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

pub fn binary() -> PathBuf {
    provided("WASMHOUSE_TEST_BINARY", "the built wasmhouse")
}

/// Whether `condition` came true in time.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(25));
    }
    true
}

#[track_caller]
pub fn wait_for(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "waited in vain for {what}");
}

/// The test plugin, as a build of its own with this mark of four letters.
pub fn probe(mark: &str) -> Vec<u8> {
    let mut code = std::fs::read(provided("WASMHOUSE_TEST_PROBE", "the plugin `probe`")).unwrap();
    let at = code
        .windows(9)
        .position(|window| window == b"MARK-0000")
        .expect("the probe has its mark");
    code[at + 5..at + 9].copy_from_slice(mark.as_bytes());
    code
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
