//! Records that expand a thousandfold are fetched a part at a time, and none is lost or repeated by that.

use rdkafka::producer::Producer as _;
use std::time::Duration;
use wasmhouse_tests::assert_mentions;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::kafka::Producer;

const IDS: &str = "(id Int64) ENGINE = MergeTree ORDER BY id";

/// The padding is in a header, which librdkafka by itself does not count.
fn padded(id: usize, bytes: usize) -> Event {
    Event {
        headers: vec![("padding".into(), vec![b'x'; bytes])],
        ..Event::numbered(id)
    }
}

fn peak_mib(pid: i32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    let kib: usize = rest.split_whitespace().next().unwrap().parse().unwrap();
    kib / 1024
}

#[test]
fn a_fetch_that_expands_past_the_budget_is_stored_exactly_and_within_it() {
    let case = Case::with_table(IDS);
    let topic = case.topic("t", 3);
    let time = Duration::from_secs(60);
    let producer = Producer::new(&[
        ("compression.type", "zstd"),
        ("transactional.id", &case.name),
    ]);
    producer.client.init_transactions(time).unwrap();
    for hundred in 0..6 {
        producer.client.begin_transaction().unwrap();
        for id in hundred * 100..(hundred + 1) * 100 {
            producer.send(&topic, &padded(id, 900_000));
        }
        producer.flush();
        if hundred == 2 {
            producer.client.abort_transaction(time).unwrap();
        } else {
            producer.client.commit_transaction(time).unwrap();
        }
    }
    case.configure_kafka("limits.in_flight = '64MiB'");
    let running = case.start(&["run"]);
    running.wait_until("the rows", || case.count("t") >= 500);
    let peak_mib = peak_mib(running.pid());
    let log = running.stop().ok().log;
    let stored = case.sql("SELECT count(), uniqExact(id), countIf(intDiv(id, 100) = 2) FROM t");
    assert_eq!(stored, "500\t500\t0", "{log}");
    println!("peak: {peak_mib} MiB");
    assert!(peak_mib < 64 + 150, "it took {peak_mib} MiB");
}

#[test]
fn one_batch_that_is_too_large_to_bound_is_stored_with_a_warning() {
    let case = Case::with_table(IDS);
    let topic = case.topic("t", 1);
    let producer = Producer::new(&[
        ("compression.type", "zstd"),
        ("message.max.bytes", "100000000"),
        ("batch.size", "100000000"),
        ("batch.num.messages", "50"),
        ("linger.ms", "60000"),
    ]);
    for id in 0..50 {
        producer.send(&topic, &padded(id, 900_000));
    }
    producer.flush();
    case.configure_kafka("");
    let log = case.run(&["run", "--until-end"]).ok().log;
    assert_eq!(case.count("t"), 50);
    assert_mentions(&log, &[&format!("{topic}[0]@49 takes"), "batch.size"]);
}
