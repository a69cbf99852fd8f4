//! Plugins change while records flow.

use serde_json::json;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::guests::conformance;
use wasmhouse_tests::load::under_load;
use wasmhouse_tests::process::{Running, Signal};
use wasmhouse_tests::{assert_mentions, kafka, probe};

const PLUGIN: &str = "[[plugin]]\nuse = 'probe.wasm'\n";

struct Live {
    case: Case,
    topic: String,
    running: Running,
}

impl Live {
    /// Runs the probe with the mark `0000`, which has had some records.
    fn start(config: &str, prepare: impl FnOnce(&Case)) -> Self {
        let case = Case::with_table(
            "(id Int64, mark String, late UInt8, __partition Int32, __offset Int64, __generation String) ENGINE = MergeTree ORDER BY id",
        );
        let topic = case.topic("t", 3);
        case.write("probe.wasm", probe("0000"));
        case.configure_kafka(config);
        prepare(&case);
        let live = Self {
            running: case.start(&["run"]),
            case,
            topic,
        };
        assert_eq!(live.mark_now(), "0000");
        live
    }

    /// The mark that new records get.
    fn mark_now(&self) -> String {
        let first = 1_000_000 + self.case.count("t");
        kafka::produce(&self.topic, (first..first + 10).map(Event::numbered));
        let new = format!("t WHERE id >= {first}");
        self.running
            .wait_until("the rows", || self.case.count(&new) == 10);
        self.case.sql(&format!("SELECT DISTINCT mark FROM {new}"))
    }

    /// Makes a change, and waits for the log to say `text` once more.
    fn after(&self, change: impl FnOnce(&Case), text: &str) {
        let before = self.running.log().matches(text).count();
        change(&self.case);
        self.running
            .wait_until(text, || self.running.log().matches(text).count() > before);
    }
}

#[test]
fn fifty_swaps_under_load_lose_and_repeat_no_record() {
    let Live {
        case,
        topic,
        running,
    } = Live::start(PLUGIN, |_| {});
    let sent = under_load(&topic, Event::numbered, || {
        for swap in 1..=50 {
            let mark = format!("{swap:04}");
            if swap % 2 == 0 {
                case.write("probe.wasm", probe(&mark));
            } else {
                case.write("next.tmp", probe(&mark));
                std::fs::rename(case.path("next.tmp"), case.path("probe.wasm")).unwrap();
            }
            running.wait_until("the new mark", || {
                case.count(&format!("t WHERE mark = '{mark}'")) > 0
            });
        }
    });
    running.wait_until("every row", || {
        case.committed(&topic, 3) == sent as i64 + 10
    });
    running.stop().ok();
    let expected = format!("{sent}\t{sent}");
    assert_eq!(
        case.sql("SELECT count(), uniqExact(id) FROM t WHERE id < 1000000"),
        expected
    );
    assert_eq!(
        case.sql("SELECT uniqExact(__generation), uniqExact(mark, __generation) FROM t"),
        "51\t51"
    );
    let went_back = "(SELECT mark, lag(mark) OVER (PARTITION BY __partition ORDER BY __offset) AS before FROM t)";
    assert_eq!(
        case.sql(&format!(
            "SELECT count() FROM {went_back} WHERE mark < before"
        )),
        "0"
    );
}

#[test]
fn bad_files_are_refused_with_the_reason_while_the_old_plugin_runs_on() {
    let live = Live::start(PLUGIN, |_| {});
    let whole = probe("0001");
    for (file, reason) in [
        (
            whole[..whole.len() / 2].to_vec(),
            "cut short, perhaps half-written",
        ),
        (b"#!/bin/sh".to_vec(), "is not WebAssembly"),
        (
            wat::parse_str("(module)").unwrap(),
            "does not implement wasmhouse:plugin@0.1.0",
        ),
        (probe("trap"), "told to trap"),
        (probe("fail"), "records that pass now"),
    ] {
        live.after(|case| case.write("probe.wasm", file), reason);
        assert_eq!(live.mark_now(), "0000", "{reason}");
    }
    live.after(
        |case| std::fs::remove_file(case.path("probe.wasm")).unwrap(),
        "cannot be read",
    );
    live.after(|case| case.write("probe.wasm", whole), "swapped to");
    assert_eq!(
        (live.mark_now().as_str(), live.case.dead_letters().len()),
        ("0001", 0)
    );
    assert_mentions(
        &live.running.stop().ok().log,
        &["refused the swap, and generation"],
    );
}

#[test]
fn a_plugin_that_needs_more_memory_than_its_limit_is_refused_while_the_old_one_runs_on() {
    let live = Live::start(&format!("{PLUGIN}memory = '16MiB'"), |_| {});
    let large = r#"(module (memory (export "memory") 640)
        (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64))
        (func (export "wasmhouse:plugin/transform@0.1.0#configure") (param i32 i32) (result i32) (i32.const 0))
        (func (export "wasmhouse:plugin/transform@0.1.0#apply") (param i32) (result i32) (i32.const 0)))"#;
    let reason = "it asked for 40.0 MiB of memory, and its limit is 16.0 MiB";
    live.after(
        |case| case.write("probe.wasm", wat::parse_str(large).unwrap()),
        reason,
    );
    assert_eq!(live.mark_now(), "0000");
}

#[test]
fn rows_keep_coming_while_a_go_plugin_compiles_and_it_fits_the_default_limit() {
    // A section of its own keeps it out of the cache of compiled code.
    let uncached = [
        conformance("go"),
        &[0, 10, 1, b'n'],
        &fastrand::u64(..).to_le_bytes(),
    ]
    .concat();
    let Live {
        case,
        topic,
        running,
    } = Live::start(PLUGIN, |_| {});
    under_load(&topic, Event::numbered, || {
        case.write("next.tmp", uncached);
        std::fs::rename(case.path("next.tmp"), case.path("probe.wasm")).unwrap();
        running.wait_for_log("beside the running chain");
        kafka::produce(&topic, [Event::of(json!({"id": -1}))]);
        running.wait_until("rows from the new plugin", || {
            case.count("t WHERE mark = ''") > 0
        });
    });
    // It was sent after the compiler had started, so a flow that waited for that would have given it to the new code.
    running.wait_until("the row sent meanwhile", || {
        case.count("t WHERE id = -1") == 1
    });
    assert_eq!(case.sql("SELECT mark FROM t WHERE id = -1"), "0000");
    let log = running.stop().ok().log;
    assert_mentions(
        log.split_once("beside the running chain").unwrap().1,
        &["probe.wasm was compiled"],
    );
}

#[test]
fn a_symlink_swap_as_kubernetes_makes_it_is_noticed() {
    let point_at = |case: &Case, mark: &str| {
        std::fs::create_dir(case.path(mark)).unwrap();
        case.write(&format!("{mark}/probe.wasm"), probe(mark));
        std::os::unix::fs::symlink(mark, case.path("..next")).unwrap();
        std::fs::rename(case.path("..next"), case.path("..data")).unwrap();
    };
    let live = Live::start(PLUGIN, |case| {
        point_at(case, "0000");
        std::fs::remove_file(case.path("probe.wasm")).unwrap();
        std::os::unix::fs::symlink("..data/probe.wasm", case.path("probe.wasm")).unwrap();
    });
    live.after(|case| point_at(case, "0001"), "swapped to");
    assert_eq!(live.mark_now(), "0001");
}

#[test]
fn settings_swap_live_but_removing_a_plugin_waits_for_sighup() {
    let live = Live::start(PLUGIN, |_| {});
    live.after(
        |case| case.configure_kafka(&format!("{PLUGIN}config = {{ mrak = 'x' }}")),
        "unknown option \"mrak\"",
    );
    live.after(
        |case| case.configure_kafka(&format!("{PLUGIN}config = {{ mark = 'new' }}")),
        "swapped to",
    );
    assert_eq!(live.mark_now(), "new");
    let text = std::fs::read_to_string(live.case.path("wasmhouse.toml")).unwrap();
    live.after(
        |case| case.write("wasmhouse.toml", &text[..text.find("config =").unwrap()]),
        "it removes settings of a plugin",
    );
    live.after(
        |case| case.configure_kafka(""),
        "it removes the plugin probe.wasm",
    );
    assert_eq!(live.mark_now(), "new");
    live.after(|_| live.running.signal(Signal::HUP), "swapped to");
    assert_eq!(live.mark_now(), "");
}

/// Swaps in a build that passes its trial, and then sends 200 records that it traps on.
fn swap_in_a_late_fault(config: &str) -> Live {
    let live = Live::start(config, |_| {});
    live.after(|case| case.write("probe.wasm", probe("late")), "swapped to");
    kafka::produce(
        &live.topic,
        (0..200).map(|id| Event::of(json!({"id": id, "late": 1})).keyed("one partition")),
    );
    live.running
        .wait_for_log("keeps trapping on records that passed before");
    live
}

#[test]
fn new_code_that_keeps_trapping_is_rolled_back() {
    let live = swap_in_a_late_fault(PLUGIN);
    live.running.wait_until("every record", || {
        live.case.committed(&live.topic, 3) == 210
    });
    let dead = live.case.dead_letters().len();
    assert!(dead < 10, "{dead} dead letters");
    assert_eq!(
        live.case.count("t WHERE late AND mark = '0000'"),
        200 - dead
    );
    assert_mentions(&live.running.log(), &["rolled back to generation"]);
}

#[test]
fn exceptions_roll_a_plugin_back_as_traps_do_and_failures_on_purpose_do_not() {
    for language in ["go", "python", "js"] {
        let live = Live::start(PLUGIN, |_| {});
        let code = conformance(language);
        live.after(|case| case.write("probe.wasm", code), "swapped to");
        let send = |order: &str| {
            let told = |id| Event::of(json!({"id": id, "do": order})).keyed("one partition");
            kafka::produce(&live.topic, (0..20).map(told));
        };
        send("fail");
        live.running.wait_until("the dead letters", || {
            live.case.has_table("wasmhouse_dead_letters")
                && live.case.count("wasmhouse_dead_letters") == 20
        });
        assert_eq!(live.mark_now(), "", "{language}");
        live.after(|_| send("raise"), "rolled back to generation");
        live.running
            .wait_until("every record", || live.case.committed(&live.topic, 3) == 60);
        assert_eq!(live.mark_now(), "0000", "{language}");
    }
}

#[test]
fn with_on_failure_pause_the_old_code_never_sees_a_record_again() {
    let live = swap_in_a_late_fault(&format!("{PLUGIN}on_failure = 'pause'"));
    live.running.wait_for_log("is paused");
    assert_eq!(live.case.count("t WHERE late"), 0);
    live.after(|case| case.write("probe.wasm", probe("good")), "swapped to");
    live.running.wait_until("every record", || {
        live.case.committed(&live.topic, 3) == 210
    });
    assert_eq!(
        live.case.count("t WHERE late AND mark = 'good'") + live.case.dead_letters().len(),
        200
    );
}
