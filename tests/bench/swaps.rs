//! How long after its file is written a Rust plugin's rows can be queried.

use std::time::{Duration, Instant, SystemTime};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::load::under_load;
use wasmhouse_tests::probe;

/// A build of the probe with a section of its own, which keeps it out of the cache of compiled code on every run.
pub fn uncached(mark: &str) -> Vec<u8> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos();
    [&probe(mark)[..], &[0, 18, 1, b'n'], &now.to_le_bytes()].concat()
}

pub fn measure(server: &ClickHouse) {
    let case = Case::on(server.http.clone());
    case.sql("CREATE TABLE t (id Int64, mark String) ENGINE = MergeTree ORDER BY id");
    let topic = case.topic("t", 8);
    case.write("probe.wasm", probe("0000"));
    case.configure_kafka("[[plugin]]\nuse = 'probe.wasm'");
    let running = case.start(&["run"]);
    let mut times = Vec::new();
    under_load(&topic, Event::numbered, || {
        running.wait_until("the first rows", || case.count("t") > 0);
        for swap in 1..=50 {
            let mark = format!("{swap:04}");
            let code = uncached(&mark);
            let written = Instant::now();
            case.write("probe.wasm", code);
            running.wait_until("the new mark", || {
                case.count(&format!("t WHERE mark = '{mark}'")) > 0
            });
            times.push(written.elapsed());
        }
    });
    let milliseconds = times
        .iter()
        .map(Duration::as_secs_f64)
        .map(|seconds| seconds * 1000.0)
        .collect();
    println!(
        "\nFrom writing a plugin's file to querying its rows, over 50 swaps under load: {} ms",
        crate::statistics::spread(milliseconds, 0)
    );
}
