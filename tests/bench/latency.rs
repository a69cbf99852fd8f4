//! How long after it is produced a record can be queried, at 10,000 a second; and what a run uses when idle.

use crate::statistics::spread;
use crate::usage;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::kafka::Producer;

const PARTITIONS: usize = 8;
const RECORDS: usize = 200_000;
const BURST: usize = 40;
const GAP: Duration = Duration::from_micros(100);
const IDLE: Duration = Duration::from_secs(20);

const COURSES: [(&str, &str, bool); 3] = [
    ("steady", "at-least-once", false),
    ("a swap every two seconds", "at-least-once", true),
    ("steady, exactly once", "exactly-once", false),
];

pub fn measure(server: &ClickHouse, runs: usize) {
    println!("\n| Produce to queryable, ms | Median | p99 |\n|---|---|---|");
    // The broker's code is not compiled yet.
    percentiles(server, "at-least-once", false);
    let round = |_| COURSES.map(|(_, delivery, swaps)| percentiles(server, delivery, swaps));
    let rounds: Vec<_> = (0..runs).map(round).collect();
    for (at, (name, ..)) in COURSES.iter().enumerate() {
        let [median, p99] =
            [0, 1].map(|figure| spread(rounds.iter().map(|round| round[at][figure]).collect(), 0));
        println!("| {name} | {median} | {p99} |");
    }
    idle(server);
}

/// The median and the 99th, in milliseconds.
fn percentiles(server: &ClickHouse, delivery: &str, swaps: bool) -> [f64; 2] {
    let case = Case::on(server.http.clone());
    case.sql("CREATE TABLE t (id UInt64, mark String) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000");
    let topic = case.topic("t", PARTITIONS as i32);
    case.write("probe.wasm", crate::swaps::uncached("0000"));
    case.configure_kafka(&format!(
        "delivery = '{delivery}'\nbatch.max_wait = '100ms'\n[[plugin]]\nuse = 'probe.wasm'"
    ));
    let running = case.start(&["run"]);
    running.wait_for_log("partitions assigned");
    let mut times = follow(&case, &topic, swaps);
    times.sort();
    [50, 99].map(|percent| times[RECORDS * percent / 100].as_secs_f64() * 1000.0)
}

/// Gives each record's time. The queries that look for them come every 10 ms or so, which counts against it.
fn follow(case: &Case, topic: &str, swaps: bool) -> Vec<Duration> {
    let sent = Mutex::new(Vec::new());
    let producer = Producer::new(&[("linger.ms", "0")]);
    producer.send(
        topic,
        &Event {
            value: None,
            ..Event::tombstone(0)
        },
    );
    producer.flush();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let started = Instant::now();
            for id in 0..RECORDS {
                if id % BURST == 0 {
                    std::thread::sleep(
                        (started + GAP * id as u32).saturating_duration_since(Instant::now()),
                    );
                    producer.client.poll(Duration::ZERO);
                }
                if swaps && id % 20_000 == 0 {
                    case.write(
                        "probe.wasm",
                        crate::swaps::uncached(&format!("{:04}", id / 20_000 + 1)),
                    );
                }
                sent.lock().unwrap().push(Instant::now());
                producer.send(
                    topic,
                    &Event::numbered(id).in_partition((id % PARTITIONS) as i32),
                );
            }
            producer.flush();
        });
        let (mut next, mut times): ([usize; PARTITIONS], _) =
            (std::array::from_fn(|partition| partition), Vec::new());
        while times.len() < RECORDS {
            std::thread::sleep(Duration::from_millis(10));
            let highest = case.sql(&format!(
                "SELECT max(id) FROM t WHERE id >= {} GROUP BY id % {PARTITIONS}",
                next.iter().min().unwrap()
            ));
            let now = Instant::now();
            let sent = sent.lock().unwrap();
            for highest in highest.lines().map(|line| line.parse::<usize>().unwrap()) {
                let first =
                    std::mem::replace(&mut next[highest % PARTITIONS], highest + PARTITIONS);
                times.extend(
                    (first..=highest)
                        .step_by(PARTITIONS)
                        .map(|id| now - sent[id]),
                );
            }
        }
        times
    })
}

fn idle(server: &ClickHouse) {
    let case = Case::on(server.http.clone());
    case.sql("CREATE TABLE t (id UInt64) ENGINE = MergeTree ORDER BY id");
    wasmhouse_tests::kafka::produce(
        &case.topic("t", PARTITIONS as i32),
        (0..100).map(Event::numbered),
    );
    case.configure_kafka("batch.max_wait = '1s'");
    let running = case.start(&["run"]);
    running.wait_until("the rows", || case.count("t") == 100);
    let before = usage::of(running.pid()).cpu;
    std::thread::sleep(IDLE);
    let share = (usage::of(running.pid()).cpu - before).div_duration_f64(IDLE) * 100.0;
    println!(
        "\nIdle on {PARTITIONS} partitions: {share:.2}% of a core, and {:.0} MiB",
        usage::mebibytes(running.pid(), "VmRSS:")
    );
}
