//! `plugin new`, `build` and `test`, `preview --plugin`, and the example plugins.

use serde_json::json;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::guests::{self, plugin};
use wasmhouse_tests::process::Running;
use wasmhouse_tests::{assert_mentions, kafka, probe, source};

#[test]
fn each_example_builds_and_makes_the_rows_that_its_samples_expect() {
    for example in ["explode", "filter", "hash", "mask", "parse-logs", "route"] {
        let folder = tempfile::tempdir().unwrap();
        guests::copy(
            &source(&format!("plugins/examples/{example}")),
            folder.path(),
        );
        // The one in Rust is committed as it is built, for the demo.
        if std::fs::rename(
            folder.path().join("mask.wasm"),
            folder.path().join("plugin.wasm"),
        )
        .is_err()
        {
            plugin(&["build"], folder.path()).ok();
        }
        assert_mentions(
            &plugin(&["test"], folder.path()).ok().out,
            &["ok      ", " passed, 0 failed"],
        );
    }
}

#[test]
fn watch_builds_each_change_and_a_broken_one_leaves_the_last_build_for_test_to_compare() {
    let case = Case::default();
    let folder = case.path("p");
    let read = |name: &str| std::fs::read(case.path(name)).unwrap();
    plugin(&["new", "--lang", "c"], &folder).ok();
    let source = String::from_utf8(read("p/plugin.c")).unwrap();
    let watching = case.start(&["plugin", "build", "p", "--watch"]);
    watching.wait_for_log("Watching p");
    let first = read("p/plugin.wasm");
    case.write("p/plugin.c", source.replace("return NULL;", "return oops;"));
    watching.wait_for_log("clang failed, and plugin.wasm is as it was");
    assert!(watching.log().contains("plugin.c:8") && read("p/plugin.wasm") == first);
    assert_mentions(
        &plugin(&["test"], &folder).ok().log,
        &["plugin.c is newer than plugin.wasm"],
    );
    case.write("p/plugin.c", source.replace("***", "hidden"));
    watching.wait_until("the second build", || read("p/plugin.wasm") != first);
    let row = |email: &str| {
        format!(r#"{{"table":"sample","row":{{"id":1,"name":"Ada","email":"{email}"}}}}"#)
    };
    let failed = plugin(&["test"], &folder).with_status(1);
    assert_mentions(
        &failed.out,
        &[&format!(
            "\n- {}\n+ {}\n\n0 passed, 1 failed",
            row("***"),
            row("hidden")
        )],
    );
    plugin(&["test", "--update"], &folder).ok();
    assert!(read("p/tests/sample.expected.jsonl").starts_with(row("hidden").as_bytes()));
    plugin(&["test"], &folder).ok();
}

#[test]
fn javascript_that_takes_a_record_for_a_plain_object_fails_it_instead_of_passing_it_unmasked() {
    let source = r#"import { plugin } from "wasmhouse";
        plugin((record) => [
          () => { record.email = "***"; },
          () => { if (record.email) record.set("email", "***"); },
          () => ({ email: "***" }),
          async () => record.set("email", "***"),
          () => record.set("email", new Map()),
        ][record.get("id")]());"#;
    let case = Case::default();
    case.write(
        "p.wasm",
        guests::built("js", |folder| {
            std::fs::write(folder.join("plugin.js"), source).unwrap()
        }),
    );
    let events: Vec<_> = (0..5)
        .map(|id| Event::of(json!({"id": id, "email": "ada@example.com"})))
        .collect();
    let ended = case
        .run(&[
            "preview",
            "--input",
            case.write_events(&events),
            "--plugin",
            "p.wasm",
        ])
        .ok();
    assert_eq!(ended.out, "");
    assert_mentions(
        &ended.log,
        &[
            "no property email",
            "returned a value",
            "is async",
            "cannot hold a Map",
        ],
    );
}

#[test]
fn test_tells_apart_numbers_that_a_float_would_not() {
    let case = Case::default();
    std::fs::create_dir_all(case.path("p/tests")).unwrap();
    case.write("p/plugin.wasm", probe("0000"));
    case.write(
        "p/tests/t.records.jsonl",
        "\u{feff}{\"id\":9007199254740993}\r\n",
    );
    for (id, status) in [("9007199254740993", 0), ("9007199254740992", 1)] {
        case.write(
            "p/tests/t.expected.jsonl",
            format!(r#"{{"row": {{"mark": "0000", "id": {id}}}, "table": "t"}}"#),
        );
        plugin(&["test"], &case.path("p")).with_status(status);
    }
}

#[test]
fn a_missing_compiler_is_named_with_the_command_that_installs_it() {
    let case = Case::default();
    for (language, packages) in [
        ("rust", "rustup"),
        ("go", "golang-go"),
        ("python", "python3-pip"),
        ("js", "npm"),
        ("c", "clang lld wasi-libc libclang-rt-dev-wasm32"),
    ] {
        plugin(&["new", "--lang", language], &case.path(language)).ok();
        let mut build = case.command(&["plugin", "build", language]);
        build
            .env("PATH", case.path("nowhere"))
            .env("WASMHOUSE_CACHE", case.path("cache"));
        let log = Running::start(build.env_remove("RUSTC").env_remove("WASI_SDK_PATH"))
            .wait()
            .with_status(1)
            .log;
        let help = format!("help: install it: sudo apt-get install {packages}\n");
        assert_mentions(&log, &["this plugin needs", &help]);
    }
}

#[test]
fn a_folder_that_is_taken_empty_or_unbuilt_is_refused_with_what_to_do() {
    let case = Case::default();
    let log = |arguments: &[&str]| {
        case.run(&[&["plugin"], arguments].concat())
            .with_status(2)
            .log
    };
    assert_mentions(
        &log(&["new", ".", "--lang", "c"]),
        &["is not an empty folder"],
    );
    assert_mentions(
        &log(&["build", "."]),
        &["holds no plugin", "wasmhouse plugin new"],
    );
    assert_mentions(
        &case
            .run(&["plugin", "new", "a $b", "--lang", "ts"])
            .ok()
            .out,
        &["plugin build 'a $b'"],
    );
    assert_mentions(
        &log(&["test", "a $b"]),
        &["run `wasmhouse plugin build 'a $b'`"],
    );
}

#[test]
fn preview_shows_what_a_plugin_would_change_on_a_live_topic_and_leaves_no_trace() {
    let case = Case::with_table("(id Int64, mark String) ENGINE = MergeTree ORDER BY id");
    let topic = case.topic("t", 1);
    let told = [
        json!({"id": 0, "mark": "old"}),
        json!({"id": 1, "do": "drop"}),
        json!({"id": 2, "do": "fail"}),
    ];
    kafka::produce(&topic, told.map(Event::of));
    case.write("new.wasm", probe("0001"));
    case.configure_kafka("");
    let ended = case.run(&["preview", "--plugin", "new.wasm"]).ok();
    assert_eq!(
        ended.json(),
        [json!({"table": "t", "row": {"id": 0, "mark": "0001"}})]
    );
    assert_mentions(
        &ended.log,
        &[
            "changes 3 of 3 records",
            "drops in 1 record",
            "fails in 1 record",
        ],
    );
    let diff = case
        .run(&[
            "preview",
            "--plugin",
            "new.wasm",
            "--plugin-config",
            "mark = 'mine'",
            "--diff",
        ])
        .ok()
        .out;
    assert_mentions(
        &diff,
        &[&format!(
            "{topic}[0]@0\n  sets \"mark\": \"old\" → \"mine\"\n{topic}[0]@1\n  drops: "
        )],
    );
    case.write("old.wasm", probe("0000"));
    case.configure_kafka("[[plugin]]\nuse = 'old.wasm'");
    let diff = case
        .run(&[
            "preview",
            "--plugin",
            "new.wasm",
            "--instead-of",
            "old.wasm",
            "--diff",
        ])
        .ok()
        .out;
    assert_eq!(
        diff,
        format!("{topic}[0]@0\n  sets \"mark\": \"0000\" → \"0001\"\n")
    );
    assert_eq!((case.count("t"), case.committed(&topic, 1)), (0, 0));
}
