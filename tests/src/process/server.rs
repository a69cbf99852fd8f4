//! Servers and their folders, which go when the tests end, however they end.
//!
//! A shared server lives in a static, which is never dropped. So each server has a shell beside it that reads a pipe
//! from this process, and cleans up when the pipe closes.

use crate::eventually;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// `$0` is the log, `$1` is a folder to remove or empty, and the rest is the server's command.
const SUPERVISOR: &str = r#"
    scratch=$1; shift
    exec 3<&0
    "$@" <&3 &
    server=$!
    echo $server > "$0.pid"
    read -r _ <&3
    kill -KILL $server
    wait
    [ -z "$scratch" ] || rm -rf "$scratch"
"#;

/// It is killed when this is dropped, or when the process ends.
pub struct Server {
    supervisor: Child,
    pub log: PathBuf,
}

impl Server {
    /// Takes only the program and the arguments from `command`. The folder `scratch` is removed after the server.
    pub fn start(command: &Command, log: PathBuf, scratch: Option<&Path>) -> Self {
        let output = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        let supervisor = Command::new("sh")
            .args(["-c", SUPERVISOR])
            .arg(&log)
            .arg(scratch.unwrap_or(Path::new("")))
            .arg(command.get_program())
            .args(command.get_args())
            .env("TZ", "UTC")
            .stdin(Stdio::piped())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        Self { supervisor, log }
    }

    pub fn pid(&self) -> i32 {
        let file = format!("{}.pid", self.log.display());
        let text = std::fs::read_to_string(file).unwrap();
        text.trim().parse().unwrap()
    }

    /// Fails the test with the server's log if it does not get ready.
    #[track_caller]
    pub fn wait_until(&self, name: &str, is_ready: impl FnMut() -> bool) {
        assert!(
            eventually(is_ready),
            "{name} did not start:\n{}",
            std::fs::read_to_string(&self.log).unwrap()
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.supervisor.stdin.take());
        let _ = self.supervisor.wait();
    }
}

/// The folder of a server that is killed and started again. It is removed when this is dropped, or when the process
/// ends.
pub struct Scratch {
    pub path: PathBuf,
    /// A server that does nothing, and whose supervisor removes the folder.
    _remover: Server,
}

impl Scratch {
    pub fn new(server_name: &str) -> Self {
        let prefix = format!("wasmhouse-{server_name}-");
        let path = tempfile::TempDir::with_prefix(prefix).unwrap().keep();
        let log = path.join("remover.log");
        Self {
            _remover: Server::start(&Command::new("cat"), log, Some(&path)),
            path,
        }
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}
