//! Child processes that end when their owner does.

use crate::eventually;
use rustix::process::{Pid, geteuid, kill_process};
use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

pub use rustix::process::Signal;

/// A port below those that the system hands out by itself, so that it is still free after a restart.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 40) as u16 * 250;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Relaxed));
    ports
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// A server. It is killed when this is dropped, or when the process ends with it in a static.
pub struct Server {
    shell: Child,
    pub log: PathBuf,
}

impl Server {
    /// `scratch` is removed after it.
    pub fn start(command: &Command, log: PathBuf, scratch: Option<&Path>) -> Self {
        let script = r#"scratch=$1; shift; exec 3<&0
            "$@" <&3 & server=$!
            echo $server > "$0.pid"
            read -r _ <&3; kill -KILL $server; wait
            [ -z "$scratch" ] || rm -rf "$scratch""#;
        let output = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script])
            .arg(&log)
            .arg(scratch.unwrap_or(Path::new("")));
        shell
            .arg(command.get_program())
            .args(command.get_args())
            .env("TZ", "UTC");
        shell
            .stdin(Stdio::piped())
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        Self {
            shell: shell.spawn().unwrap(),
            log,
        }
    }

    pub fn pid(&self) -> i32 {
        std::fs::read_to_string(format!("{}.pid", self.log.display()))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    }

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
        drop(self.shell.stdin.take());
        let _ = self.shell.wait();
    }
}

#[track_caller]
pub fn signal(pid: i32, signal: Signal) {
    let pid = Pid::from_raw(pid).expect("a process id is not 0");
    kill_process(pid, signal).expect("the process is still there");
}

pub fn is_root() -> bool {
    geteuid().is_root()
}

#[derive(Debug)]
pub struct Ended {
    /// None if a signal killed it.
    pub status: Option<i32>,
    pub out: String,
    pub log: String,
}

impl Ended {
    #[track_caller]
    pub fn with_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.log, self.out);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.with_status(0)
    }

    /// What it printed, as one JSON value a line.
    pub fn json(&self) -> Vec<serde_json::Value> {
        crate::cdc::json_lines(&self.out)
    }
}

/// A process of wasmhouse, or of a tool that a test needs.
pub struct Running {
    child: Child,
    files: [tempfile::NamedTempFile; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let child = command
            .stdin(Stdio::null())
            .stdout(files[0].reopen().unwrap())
            .stderr(files[1].reopen().unwrap());
        let child = child.spawn().unwrap_or_else(|error| {
            panic!("this needs {}: {error}", command.get_program().display())
        });
        Self { child, files }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn out(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.files[0]).unwrap()).into_owned()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.files[1]).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl FnMut() -> bool) {
        assert!(
            eventually(condition),
            "waited in vain for {what}:\n{}",
            self.log()
        );
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.wait_until(text, || self.log().contains(text));
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        assert!(
            eventually(|| self.child.try_wait().unwrap().is_some()),
            "it did not end:\n{}",
            self.log()
        );
        Ended {
            status: self.child.wait().unwrap().code(),
            out: self.out(),
            log: self.log(),
        }
    }

    #[track_caller]
    pub fn stop(self) -> Ended {
        self.signal(Signal::TERM);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
