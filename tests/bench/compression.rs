//! How much memory a run takes on topics that compress well, with a small `in_flight`.

use crate::orders::{self, Form};
use crate::usage;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::kafka::{self, Producer};

const IN_FLIGHT_MIB: usize = 64;
/// What is promised beyond `in_flight`.
const SLACK_MIB: usize = 150;
const ORDERS: usize = 500_000;
const RUN: [&str; 2] = ["run", "--until-end"];

/// `baseline` is another wasmhouse. It runs only on the ordinary records, since it might not survive the others.
pub fn measure(server: &ClickHouse, baseline: Option<&Path>) {
    println!(
        "\n| Records | Codec | Partitions | Program | Seconds | Its own CPU, s | Peak MiB | Within {} MiB |\n\
         |---|---|---|---|---|---|---|---|",
        IN_FLIGHT_MIB + SLACK_MIB
    );
    for codec in ["zstd", "gzip", "lz4"] {
        repetitive(server, 4000, 900_000, codec);
    }
    repetitive(server, 3_000_000, 0, "zstd");
    for partitions in [8, 100] {
        debezium(server, partitions, baseline);
    }
}

fn repetitive(server: &ClickHouse, records: usize, text_bytes: usize, codec: &str) {
    let case = Case::on(server.http.clone());
    case.sql("CREATE TABLE t (id Int64, text String) ENGINE = MergeTree ORDER BY id");
    let topic = case.topic("t", 1);
    let producer = Producer::new(&[
        ("compression.type", codec),
        ("linger.ms", "20"),
        ("queue.buffering.max.kbytes", "65536"),
    ]);
    let text = "x".repeat(text_bytes);
    for id in 0..records {
        producer.send(
            &topic,
            &Event::of(format!(r#"{{"id":{id},"text":"{text}"}}"#)),
        );
    }
    producer.flush();
    configure(&case);
    let label =
        format!("{records} with {text_bytes} bytes of one letter | {codec} | 1 | wasmhouse");
    report(&label, &mut case.command(&RUN));
    let stored = case.sql("SELECT count(), uniqExact(id) FROM t");
    assert_eq!(stored, format!("{records}\t{records}"));
    kafka::delete_topic(&topic);
}

fn debezium(server: &ClickHouse, partitions: i32, baseline: Option<&Path>) {
    let case = Case::on(server.http.clone());
    let topic = case.topic("orders", partitions);
    let produced = orders::produce_compressed(&topic, Form::Schema, ORDERS, "zstd");
    configure(&case);
    let label = format!("{ORDERS} of Debezium, with schemas | zstd | {partitions}");
    report(&format!("{label} | wasmhouse"), &mut case.command(&RUN));
    assert_eq!(case.count("orders FINAL"), produced.alive);
    if let Some(baseline) = baseline {
        case.sql("DROP TABLE orders SYNC");
        let mut command = Command::new(baseline);
        command
            .args(RUN)
            .args(["--group", &format!("{}-baseline", case.name)])
            .current_dir(case.path(""));
        report(&format!("{label} | baseline"), &mut command);
    }
    kafka::delete_topic(&topic);
}

fn configure(case: &Case) {
    case.configure_kafka(&format!(
        "batch.max_wait = '1s'\nlimits.in_flight = '{IN_FLIGHT_MIB}MiB'"
    ));
}

fn report(label: &str, command: &mut Command) {
    let started = Instant::now();
    let used = usage::of_run(command);
    let is_within = used.peak_mib <= (IN_FLIGHT_MIB + SLACK_MIB) as f64;
    println!(
        "| {label} | {:.1} | {:.1} | {:.0} | {} |",
        started.elapsed().as_secs_f64(),
        used.cpu.as_secs_f64(),
        used.peak_mib,
        if is_within { "yes" } else { "NO" }
    );
}
