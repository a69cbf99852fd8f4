//! The `wasmhouse` binary.

fn main() {
    // `exit` does not wait for other threads, which may be blocked on an unreachable server.
    std::process::exit(wasmhouse::run());
}
