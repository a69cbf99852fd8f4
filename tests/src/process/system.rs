//! Ports, signals and the user, from the operating system.

use rustix::process::{Pid, Signal, geteuid, kill_process};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// A port below those that the system hands out by itself, so that it is still free after its server restarts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    // Test processes that run side by side start at different ports.
    let first = 20_000 + (std::process::id() % 40) as u16 * 250;
    loop {
        let port = first + NEXT.fetch_add(1, Relaxed);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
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
