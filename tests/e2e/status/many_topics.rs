//! The status page with 200 topics, in a real browser. Its screenshots are saved in `target/tmp`.

use super::blocked::case_with_blocked_table;
use rdkafka::mocking::MockCluster;
use std::path::Path;
use wasmhouse_tests::browser::{Browser, Screen};
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::kafka::Producer;
use wasmhouse_tests::web::Page;
use wasmhouse_tests::{assert_mentions, wait_for};

const BLOCKED: &str = "mysql.shop.t138_order_lines_with_a_long_name";
const NAMES: &str = "#topics tbody td:first-child";

fn topic(number: usize) -> String {
    match number {
        138 => BLOCKED.to_owned(),
        _ => format!("mysql.shop.t{number:03}"),
    }
}

fn screenshot(browser: &mut Browser, name: &str) {
    browser.screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
}

#[test]
fn the_one_blocked_topic_among_200_is_found_on_a_phone() {
    // So many topics would slow the real broker for the other tests.
    let cluster = MockCluster::new(1).unwrap();
    let brokers = cluster.bootstrap_servers();
    for number in 1..=200 {
        cluster.create_topic(&topic(number), 1, 1).unwrap();
    }
    let producer = Producer::new(&[
        ("bootstrap.servers", &brokers),
        ("enable.idempotence", "false"),
    ]);
    let produce = |number: usize, records: usize| {
        for id in 0..records {
            producer.send(&topic(number), &Event::numbered(id));
        }
    };
    produce(138, 1234);
    for number in 1..=89 {
        produce(number, number);
    }
    producer.flush();

    // The topics from 090 on have no table, which shows once they have records.
    let case = case_with_blocked_table();
    case.configure(&format!(
        "http = {{ listen = '127.0.0.1:0', stalled_after = '2s' }}\n\
         kafka = {{ brokers = '{brokers}', topics = ['^mysql'] }}\n\
         route = [{{ topic = '{BLOCKED}', table = 'blocked' }}, {{ topic = '^mysql.shop.t0[0-8].', table = 't' }}]"
    ));
    let running = case.start(&["run"]);
    let page = Page::of(&running);
    let mut browser = page.open(Screen::PHONE);
    browser.wait_for_text("#totals", "4,005");
    browser.wait_for_text("#troubles", "Too many parts");
    browser.wait_for_text("#troubles h3", &format!("{BLOCKED} is stalled"));
    browser.wait_for_text("#health", "1 topic stalled");

    assert_worst_is_first_and_fits_the_screen(&mut browser);
    assert_can_be_sorted_and_filtered(&mut browser);

    // A part with selected text stays as it is, and says so.
    browser.eval("getSelection().selectAllChildren(document.querySelector('#topics .name'))");
    for number in 90..=200 {
        produce(number, 1);
    }
    producer.flush();
    browser.wait_for_text("#health", "110 topics paused, 1 topic stalled");
    browser.wait_for_text("#held", "has not been updated");
    assert_eq!(browser.eval("getSelection().toString()"), BLOCKED);
    browser.eval("getSelection().removeAllRanges()");
    browser.wait_for_text("#topics", "paused");
    wait_for("the sign to go", || browser.texts("#held").is_empty());

    assert_like_notices_are_summed_up(&mut browser);
    assert!(browser.console.is_empty(), "{:?}", browser.console);

    drop(running);
    browser.wait_for_text("#health", "wasmhouse does not answer");
    browser.wait_for_text("#about", "last heard at");
    let age = browser.texts("#age.warn").concat();
    assert_mentions(&age, &["figures are ", " s old"]);
    wait_for("the age to grow", || {
        browser.texts("#age.warn").concat() != age
    });
}

fn assert_worst_is_first_and_fits_the_screen(browser: &mut Browser) {
    browser.resize(Screen::DESKTOP);
    screenshot(browser, "status-desktop.png");
    browser.resize(Screen::PHONE);
    screenshot(browser, "status-phone.png");
    assert_eq!(
        browser.texts("#topics tbody tr:first-child td"),
        [BLOCKED, "1,234", "stalled"]
    );
    let right_edge = "document.querySelector('#topics tbody tr').getBoundingClientRect().right";
    for width in [right_edge, "document.documentElement.scrollWidth"] {
        let pixels = browser.eval(width).as_f64().unwrap();
        assert!(
            pixels <= f64::from(Screen::PHONE.width),
            "{width} is {pixels}"
        );
    }
}

/// It leaves the list as it found it, on a desktop's screen.
fn assert_can_be_sorted_and_filtered(browser: &mut Browser) {
    browser.click("#all-topics");
    assert_eq!(browser.texts(NAMES).len(), 200);
    browser.click("#all-topics");
    browser.click("#sort-name");
    assert_eq!(browser.texts(NAMES)[0], topic(1));
    browser.click("#sort-name");
    assert_eq!(browser.texts(NAMES)[0], topic(200));

    browser.resize(Screen::DESKTOP);
    browser.click("#sort-records");
    browser.type_into("#filter", "T00");
    assert_eq!(
        browser.texts(NAMES),
        (1..=9).rev().map(topic).collect::<Vec<_>>()
    );
    assert_eq!(browser.eval("location.search"), "?filter=T00&sort=records");
    browser.type_into("#filter", "stalled");
    assert_eq!(browser.texts(NAMES), [BLOCKED]);
    browser.type_into("#filter", "shop");
    browser.click("#sort-state");
    browser.eval("document.activeElement.blur()");
}

fn assert_like_notices_are_summed_up(browser: &mut Browser) {
    let titles = [
        format!("110 topics are paused, such as {}", topic(90)),
        format!("{BLOCKED} is stalled"),
    ];
    assert_eq!(browser.texts("#troubles h3"), titles);
    assert_eq!(browser.texts(NAMES)[0], BLOCKED, "it has the largest lag");
    browser.resize(Screen::PHONE);
    screenshot(browser, "status-phone-paused.png");
    assert!(browser.texts("#troubles h4").is_empty());
    browser.click("#troubles summary");
    assert_eq!(browser.texts("#troubles h4").len(), 109);
}
