//! What input costs that is within the limits, and as awkward as they allow.

use crate::usage;
use serde_json::json;
use std::time::Instant;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::kafka::{self, Producer};

struct Input {
    name: &'static str,
    /// Of each table, after `id`.
    columns: &'static str,
    tables: usize,
    records: usize,
    record: fn(usize) -> Event,
    in_flight_mib: usize,
}

const INPUTS: [Input; 5] = [
    Input {
        name: "A 6 MB array that would grow to 400 MB",
        columns: "tags Array(FixedString(200))",
        tables: 1,
        records: 1,
        record: |id| empty_strings(id, 2_000_000),
        in_flight_mib: 64,
    },
    Input {
        name: "500 arrays of 30 KB that grow to 2 MB each",
        columns: "tags Array(FixedString(200))",
        tables: 1,
        records: 500,
        record: |id| empty_strings(id, 10_000),
        in_flight_mib: 64,
    },
    Input {
        name: "50 records of 15 MiB",
        columns: "text String",
        tables: 1,
        records: 50,
        record: |id| {
            Event::of(format!(
                r#"{{"id":{id},"text":"{}"}}"#,
                "x".repeat(15 << 20)
            ))
        },
        in_flight_mib: 512,
    },
    Input {
        name: "20,000 rows, of which half break a constraint",
        columns: "CONSTRAINT even CHECK id % 2 = 0",
        tables: 1,
        records: 20_000,
        record: Event::numbered,
        in_flight_mib: 512,
    },
    Input {
        name: "One row for each of 1,000 tables",
        columns: "text String",
        tables: 1000,
        records: 1000,
        record: Event::numbered,
        in_flight_mib: 512,
    },
];

fn empty_strings(id: usize, count: usize) -> Event {
    Event::of(json!({"id": id, "tags": vec![""; count]}))
}

pub fn measure(server: &ClickHouse) {
    println!(
        "\n| Input | `in_flight`, MiB | Peak MiB | Seconds | Rows | Dead letters |\n|---|---|---|---|---|---|"
    );
    for input in &INPUTS {
        let Input {
            name,
            columns,
            in_flight_mib,
            ..
        } = input;
        let case = Case::on(server.http.clone());
        for table in 0..input.tables {
            case.sql(&format!(
                "CREATE TABLE t{table} (id Int64, {columns}) ENGINE = MergeTree ORDER BY id"
            ));
        }
        let event = |id| (input.record)(id).on(&format!("t{}", id % input.tables));
        let file = case.write_events(&(0..input.records).map(event).collect::<Vec<_>>());
        // The plugins' own memory comes on top of the budget, so the peak is measured without them.
        case.configure(&format!(
            "default_plugins = false\nbatch.max_wait = '1s'\nlimits.in_flight = '{in_flight_mib}MiB'"
        ));
        let started = Instant::now();
        let peak_mib = usage::of_run(&mut case.command(&["run", "--input", file])).peak_mib;
        let seconds = started.elapsed().as_secs_f64();
        let rows = case.count("merge('^t')");
        let dead = case.count("wasmhouse_dead_letters FINAL");
        assert_eq!(rows + dead, input.records);
        println!("| {name} | {in_flight_mib} | {peak_mib:.0} | {seconds:.1} | {rows} | {dead} |");
    }
}

/// How long exactly-once takes to store its first row when there are a thousand topics, each with its table.
pub fn measure_many_topics(server: &ClickHouse) {
    const TOPICS: usize = 1000;
    let case = Case::on(server.http.clone());
    let mut topics = Vec::new();
    for table in 0..TOPICS {
        case.sql(&format!(
            "CREATE TABLE t{table} (id Int64) ENGINE = MergeTree ORDER BY id \
             SETTINGS non_replicated_deduplication_window = 1000"
        ));
        topics.push(case.topic(&format!("t{table}"), 1));
    }
    let producer = Producer::new(&[]);
    producer.send(&topics[TOPICS - 1], &Event::numbered(1));
    producer.flush();
    case.configure_kafka("delivery = 'exactly-once'\nbatch.max_wait = '1s'");
    let started = Instant::now();
    let running = case.start(&["run"]);
    running.wait_until("the first row", || {
        case.count(&format!("t{}", TOPICS - 1)) == 1
    });
    let seconds = started.elapsed().as_secs_f64();
    println!("\nWith {TOPICS} topics under exactly-once, the first row took {seconds:.1} s.");
    running.stop().ok();
    for topic in &topics {
        kafka::delete_topic(topic);
    }
}
