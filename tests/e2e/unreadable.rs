//! A topic that Kafka does not let be read or committed shows as paused, with its cause, and the others keep flowing.

use crate::exactly_once::{ONCE, WINDOW};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use wasmhouse_tests::assert_mentions;
use wasmhouse_tests::broker::Broker;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::kafka::{self, Resource, Right};
use wasmhouse_tests::process::Running;
use wasmhouse_tests::proxy::{Fault, Proxy};
use wasmhouse_tests::web::Page;

const RUN: [&str; 3] = ["run", "--http", "127.0.0.1:0"];

/// Makes this thread use a broker that checks rights, and whose files may be touched.
fn own_broker() -> &'static Broker {
    static BROKER: LazyLock<Broker> = LazyLock::new(|| Broker::start(&[], kafka::AUTHORIZER));
    kafka::use_brokers(Some(BROKER.address.clone()));
    &BROKER
}

/// With the tables `good` and `bad`, and a topic for each that holds the records 0 to 9.
struct Pair {
    case: Case,
    good: String,
    bad: String,
}

impl Pair {
    fn new(config: &str) -> Self {
        let case = Case::default();
        let [good, bad] = ["good", "bad"].map(|table| {
            case.sql(&format!(
                "CREATE TABLE {table} (id Int64) ENGINE = MergeTree ORDER BY id {WINDOW}"
            ));
            let topic = case.topic(table, 1);
            kafka::produce(&topic, (0..10).map(Event::numbered));
            topic
        });
        case.configure_kafka(config);
        Self { case, good, bad }
    }

    /// Returns once the broker has applied the grant, which it does before it creates a later topic.
    fn allow_only(&self, right: Right, resource: Resource<'_>) {
        kafka::grant(right, resource);
        kafka::create_topic(&format!("after-{}", fastrand::u64(..)), 1);
    }
}

#[track_caller]
fn wait_for_pause(running: &Running, topic: &str, cause: &str) {
    let page = Page::of(running);
    running.wait_for_log(&format!("the topic {topic} is paused"));
    running.wait_until(cause, || {
        let (status, reasons) = page.get("/healthz");
        status == 503 && reasons.contains(topic) && reasons.contains(cause)
    });
}

#[track_caller]
fn wait_for_health(running: &Running) {
    let page = Page::of(running);
    running.wait_until("health", || page.get("/healthz").0 == 200);
}

#[test]
fn a_topic_that_may_not_be_read_is_paused_until_the_right_is_granted() {
    own_broker();
    let pair = Pair::new(ONCE);
    let Pair { case, bad, .. } = &pair;
    pair.allow_only(Right::Write, Resource::Topic(bad));
    let running = case.start(&RUN);
    wait_for_pause(&running, bad, "does not let this user read the topic");
    running.wait_until("the other topic", || case.count("good") == 10);

    kafka::grant(Right::Read, Resource::Topic(bad));
    running.wait_until("the paused topic", || case.count("bad") == 10);
    wait_for_health(&running);
    running.stop().ok();
}

#[test]
fn a_group_that_may_not_be_joined_fails_the_check_and_pauses_every_topic() {
    own_broker();
    let pair = Pair::new("");
    let Pair { case, good, bad } = &pair;
    let cause = format!("does not let this user read as the group {}", case.name);
    case.run(&["check"]).ok();
    pair.allow_only(Right::Describe, Resource::Group(&case.name));
    assert_mentions(&case.run(&["check"]).with_status(1).out, &[&cause]);
    let ended = case.run(&["run", "--until-end"]).with_status(1);
    assert_mentions(&ended.log, &[&cause]);

    let running = case.start(&RUN);
    wait_for_pause(&running, good, &cause);
    wait_for_pause(&running, bad, &cause);
    kafka::grant(Right::Read, Resource::Group(&case.name));
    running.wait_until("the rows", || case.count("good") + case.count("bad") == 20);
    wait_for_health(&running);
    running.stop().ok();
}

#[test]
fn a_batch_whose_commit_is_refused_pauses_its_topics_and_is_stored_once_in_the_end() {
    own_broker();
    let pair = Pair::new(&format!("{ONCE}batch.max_rows = 20\nbatch.max_wait = '5s'"));
    let Pair { case, good, bad } = &pair;
    let proxy = Proxy::to(&case.server);
    proxy.once(
        &format!("INTO {}.wasmhouse_outbox", case.name),
        Fault::HoldReply,
    );
    let running = case.start(&[&RUN[..], &["--clickhouse", &proxy.url]].concat());
    running.wait_until("the batch", || proxy.struck() == 1);
    pair.allow_only(Right::Write, Resource::Topic(bad));
    proxy.release();
    wait_for_pause(&running, good, &format!("read the topic {bad}"));

    kafka::grant(Right::Read, Resource::Topic(bad));
    running.wait_until("the rows", || case.count("good") + case.count("bad") >= 20);
    wait_for_health(&running);
    running.stop().ok();
    assert_eq!((case.count("good"), case.count("bad")), (10, 10));
}

#[test]
fn a_record_that_is_damaged_on_the_broker_s_disk_is_never_stored() {
    let broker = own_broker();
    let Pair { case, bad, .. } = Pair::new("");
    kafka::produce(&bad, [Event::of(r#"{"id":111111}"#)]);
    kafka::produce(&bad, [Event::numbered(10)]);
    let path = broker.segment(&bad);
    let bytes = std::fs::read(&path).unwrap();
    let digit = bytes.windows(6).position(|text| text == b"111111").unwrap() as u64;
    let segment = std::fs::File::options().write(true).open(path).unwrap();
    segment.write_all_at(b"9", digit).unwrap();

    let ended = case.run(&["run", "--until-end"]).with_status(1);
    assert_mentions(&ended.out, &[&format!("{bad} is paused"), "CRC32C"]);
    assert_eq!(case.sql("SELECT count(), max(id) FROM bad"), "10\t9");
    assert_eq!(case.count("good"), 10);

    let running = case.start(&RUN);
    wait_for_pause(&running, &bad, "at offset 10");
    segment.write_all_at(b"1", digit).unwrap();
    running.wait_until("the repaired record", || case.count("bad") == 12);
    assert_eq!(case.sql("SELECT max(id) FROM bad"), "111111");
    wait_for_health(&running);
    running.stop().ok();
}

#[test]
fn offsets_that_have_aged_out_pause_the_topic_if_the_config_asks_for_an_error() {
    let Pair { case, bad, .. } = Pair::new("kafka.properties = { 'auto.offset.reset' = 'Error' }");
    kafka::reset_offset(&case.name, &bad, 2, "");
    kafka::delete_records(&bad, 5);
    let running = case.start(&RUN);
    wait_for_pause(&running, &bad, "Kafka deleted the offsets 2 to 4");
    running.wait_until("the other topic", || case.count("good") == 10);
    running.stop().ok();
    assert_eq!((case.count("bad"), case.committed(&bad, 1)), (0, 2));
}

#[test]
fn a_topic_that_is_deleted_under_a_batch_is_named_and_holds_up_no_other() {
    let Pair { case, good, bad } =
        Pair::new(&format!("{ONCE}batch.max_rows = 20\nbatch.max_wait = '5s'"));
    let proxy = Proxy::to(&case.server);
    proxy.once(
        &format!("INTO {}.wasmhouse_outbox", case.name),
        Fault::HoldReply,
    );
    let running = case.start(&[&RUN[..], &["--clickhouse", &proxy.url]].concat());
    running.wait_until("the batch", || proxy.struck() == 1);
    kafka::delete_topic(&bad);
    proxy.release();

    kafka::produce(&good, (10..30).map(Event::numbered));
    running.wait_until("the other topic", || case.count("good") >= 30);
    wait_for_pause(&running, &bad, "was deleted");
    let log = running.stop().ok().log;
    // Had the batch been given up, the deleted topic's rows would be missing.
    assert_eq!((case.count("good"), case.count("bad")), (30, 10), "{log}");
}
