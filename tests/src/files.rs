//! Finds the files that the tests use: the repository's own, and those that `cargo xtask` builds or fetches.

use std::path::PathBuf;

/// The path that `cargo xtask` puts in this environment variable. Without it the test fails, and names `what` it needs.
pub fn provided(variable: &str, what: &str) -> PathBuf {
    let Some(path) = std::env::var_os(variable) else {
        panic!("this needs {what}: run it with `cargo xtask test`, or set {variable}");
    };
    path.into()
}

/// A file or a folder of the repository.
pub fn source(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// The wasmhouse that is under test.
pub fn binary() -> PathBuf {
    provided("WASMHOUSE_TEST_BINARY", "the built wasmhouse")
}

/// The plugin of `tests/plugins/probe`, patched so that it writes this mark of four letters into each row.
///
/// Each mark gives other bytes, so wasmhouse takes it for a new build.
pub fn probe(mark: &str) -> Vec<u8> {
    const PLACEHOLDER: &[u8] = b"MARK-0000";
    let path = provided("WASMHOUSE_TEST_PROBE", "the plugin `probe`");
    let mut code = std::fs::read(path).unwrap();
    let start = code
        .windows(PLACEHOLDER.len())
        .position(|bytes| bytes == PLACEHOLDER)
        .expect("the probe has its mark");
    let end = start + PLACEHOLDER.len();
    code[end - 4..end].copy_from_slice(mark.as_bytes());
    code
}
