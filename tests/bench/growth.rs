//! What ten times the records, the tables or the columns cost.

use crate::usage;
use std::time::Instant;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::kafka::{self, Producer};

pub fn measure(server: &ClickHouse) {
    println!(
        "\n| Records | Tables | Columns | MB | Seconds | Its own CPU, ms a MB | Peak MiB |\n|---|---|---|---|---|---|---|"
    );
    for (records, tables, columns) in [
        (500_000, 10, 20),
        (5_000_000, 10, 20),
        (500_000, 100, 20),
        (500_000, 10, 200),
    ] {
        let case = Case::on(server.http.clone());
        let producer = Producer::new(&[("linger.ms", "20")]);
        let mut bytes = 0;
        let declared: String = (1..columns)
            .map(|at| format!(", c{at:03} {}", ["Int64", "String"][at % 2]))
            .collect();
        let fields: String = (1..columns)
            .map(|at| format!(r#","c{at:03}":{}"#, ["12345678", r#""a text""#][at % 2]))
            .collect();
        let topics: Vec<_> = (0..tables)
            .map(|table| case.topic(&format!("t{table}"), 1))
            .collect();
        for (table, topic) in topics.iter().enumerate() {
            case.sql(&format!(
                "CREATE TABLE t{table} (id Int64{declared}) ENGINE = MergeTree ORDER BY id"
            ));
            for id in 0..records / tables {
                let value = format!(r#"{{"id":{id}{fields}}}"#);
                bytes += value.len();
                producer.send(topic, &Event::of(value));
            }
        }
        producer.flush();
        case.configure_kafka("batch.max_wait = '1s'");
        let started = Instant::now();
        let used = usage::of_run(&mut case.command(&["run", "--until-end"]));
        let seconds = started.elapsed().as_secs_f64();
        let megabytes = bytes as f64 / 1e6;
        assert_eq!(case.count("merge('^t')"), records);
        let each = used.cpu.as_secs_f64() * 1000.0 / megabytes;
        println!(
            "| {records} | {tables} | {columns} | {megabytes:.0} | {seconds:.1} | {each:.1} | {:.0} |",
            used.peak_mib
        );
        for topic in &topics {
            kafka::delete_topic(topic);
        }
    }
}
