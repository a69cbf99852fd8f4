//! How much memory a run takes while ClickHouse stands still and a backlog waits in Kafka.

use std::time::Duration;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::kafka::{self, Producer};
use wasmhouse_tests::proxy::{Fault, Proxy};

/// Enough for their batches to spend the whole budget.
const TABLES: usize = 8;
const RECORD_BYTES: usize = 2000;
const STALL: Duration = Duration::from_secs(20);

pub fn measure(server: &ClickHouse) {
    println!(
        "\n| Waiting | Tables | Delivery | Peak memory while stalled, MiB |\n|---|---|---|---|"
    );
    let case = Case::on(server.http.clone());
    let topic = |table| {
        case.sql(&format!("CREATE TABLE t{table} (id Int64, text String) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000"));
        case.topic(&format!("t{table}"), 3)
    };
    let topics: [_; TABLES] = std::array::from_fn(topic);
    let producer = Producer::new(&[("linger.ms", "20"), ("queue.buffering.max.kbytes", "65536")]);
    let (text, mut sent): (String, _) = (
        std::iter::repeat_with(fastrand::alphanumeric)
            .take(RECORD_BYTES)
            .collect(),
        0,
    );
    for megabytes in [500, 5000] {
        let records = megabytes * 1_000_000 / RECORD_BYTES;
        for id in sent..records {
            producer.send(
                &topics[id % TABLES],
                &Event::of(format!(r#"{{"id":{id},"text":"{text}"}}"#)).keyed(id),
            );
        }
        producer.flush();
        sent = records;
        for delivery in ["at-least-once", "exactly-once"] {
            let proxy = Proxy::to(&case.server);
            for _ in 0..TABLES {
                proxy.once("INSERT", Fault::HoldRequest);
            }
            case.configure_kafka(&format!("delivery = '{delivery}'\nbatch.max_wait = '1s'"));
            let running = case.start(&[
                "run",
                "--clickhouse",
                &proxy.url,
                "--group",
                &format!("{}-{delivery}-{megabytes}", case.name),
            ]);
            running.wait_until("the stall", || proxy.struck() > 0);
            std::thread::sleep(STALL);
            println!(
                "| {megabytes} MB | {TABLES} | {delivery} | {:.0} |",
                crate::usage::of(running.pid()).peak_mib
            );
            assert_eq!(case.count("merge('^t')"), 0);
        }
    }
    case.run(&["run", "--until-end"]).ok();
    assert_eq!(
        case.sql("SELECT count(), uniqExact(id) FROM merge('^t')"),
        format!("{sent}\t{sent}")
    );
    for topic in &topics {
        kafka::delete_topic(topic);
    }
}
