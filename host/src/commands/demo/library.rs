//! The hidden command that runs ClickHouse's own library (chDB) as a server. The demo starts it as a child process.

use super::download;
use anyhow::{Result, bail};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

pub const COMMAND: &str = "clickhouse-library";
/// The library listens only while a query runs, so the second statement never ends.
const LISTEN_FOREVER: &str = "SYSTEM START LISTEN HTTP; \
    SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null";

// These two are declared in chdb.h.
type QueryCmdline = unsafe extern "C" fn(c_int, *const *const c_char) -> *mut c_void;
type ResultError = unsafe extern "C" fn(*mut c_void) -> *const c_char;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for its data
    #[arg(long)]
    path: PathBuf,
    #[arg(long)]
    http_port: u16,
    /// ClickHouse's own config
    #[arg(long)]
    config: Option<PathBuf>,
}

/// Serves on 127.0.0.1 until standard input closes, which it does when the parent ends. Returns only with an error.
pub fn serve(arguments: &Arguments) -> Result<()> {
    let file = download::library()?;
    std::thread::spawn(exit_when_stdin_closes);
    let mut command_line = vec![
        "clickhouse".to_owned(),
        format!("--path={}", arguments.path.display()),
        "--listen_host=127.0.0.1".to_owned(),
        format!("--http_port={}", arguments.http_port),
    ];
    if let Some(config) = &arguments.config {
        command_line.push(format!("--config-file={}", config.display()));
    }
    command_line.push(format!("--query={LISTEN_FOREVER}"));
    let error = run(&file, command_line)?;
    let reason = error.as_deref().unwrap_or("it gave no reason");
    bail!("ClickHouse stopped: {reason}")
}

fn exit_when_stdin_closes() {
    // A failed read also means that the parent is gone.
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    // SAFETY: it ends the process, without the destructors that would wait for ClickHouse's threads.
    unsafe { libc::_exit(0) }
}

/// Blocks until the library's query ends, and gives its error message if it has one.
fn run(file: &Path, command_line: Vec<String>) -> Result<Option<String>> {
    let words = command_line.into_iter().map(CString::new);
    let words = words.collect::<Result<Vec<_>, _>>()?;
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    // SAFETY: the file was checked against its hash, the signatures are those of chdb.h, and `words` outlives the call.
    unsafe {
        // It is never unloaded, since its threads may still be running.
        let library = ManuallyDrop::new(libloading::Library::new(file)?);
        let query = library.get::<QueryCmdline>(b"chdb_query_cmdline")?;
        let error_of = library.get::<ResultError>(b"chdb_result_error")?;
        let result = query(pointers.len() as c_int, pointers.as_ptr());
        if result.is_null() {
            return Ok(None);
        }
        let error = error_of(result);
        if error.is_null() {
            return Ok(None);
        }
        Ok(Some(CStr::from_ptr(error).to_string_lossy().into_owned()))
    }
}
