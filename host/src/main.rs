//! The `wasmhouse` binary.

#![cfg_attr(feature = "fuzz", no_main, allow(dead_code))]

fn main() {
    // Threads that wait for a server that is away must not hold up the end.
    std::process::exit(wasmhouse::run());
}
