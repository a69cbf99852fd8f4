//! The release archive, used as someone would who has no checkout.

use std::process::Command;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::process::Running;
use wasmhouse_tests::{assert_mentions, binary, provided};

fn shell(case: &Case, script: &str) -> String {
    Running::start(
        Command::new("bash")
            .args(["-ec", script])
            .current_dir(case.path("")),
    )
    .wait()
    .ok()
    .out
}

#[test]
fn the_archive_holds_a_program_that_runs_anywhere_with_its_licences_and_completions() {
    let archive =
        Running::start(Command::new(provided("WASMHOUSE_TEST_XTASK", "xtask")).arg("dist"))
            .wait()
            .ok()
            .out;
    let case = Case::with_table("(id Int64) ENGINE = MergeTree ORDER BY id");
    for file in [
        archive.trim().to_owned(),
        format!("{}.sha256", archive.trim()),
    ] {
        std::fs::copy(&file, case.path(file.rsplit('/').next().unwrap())).unwrap();
    }
    shell(
        &case,
        "sha256sum -c *.sha256; tar -xzf wasmhouse-*.tar.gz --strip-components=1",
    );
    assert_eq!(
        shell(&case, "./wasmhouse --version"),
        format!("wasmhouse {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert_mentions(
        &shell(&case, "./wasmhouse demo --once"),
        &["are there once"],
    );
    shell(
        &case,
        &format!(
            "./wasmhouse run --input {}",
            case.write_events(&[Event::numbered(7)])
        ),
    );
    assert_eq!(case.sql("SELECT id FROM t"), "7");
    assert_mentions(
        &shell(
            &case,
            "./wasmhouse plugin new mask --lang rust; cat mask/src/lib.rs",
        ),
        &["email"],
    );
    assert_mentions(&shell(&case, "cat LICENSE"), &["Apache License"]);
    assert_mentions(
        &shell(&case, "cat THIRD-PARTY-LICENSES"),
        &["wasmtime-", "librdkafka", "openssl-src-", "Magnus Edenhill"],
    );
    let complete =
        "source completions/wasmhouse.bash; COMP_WORDS=(wasmhouse run --unt); COMP_CWORD=2
        _wasmhouse wasmhouse --unt run; echo ${COMPREPLY[@]}";
    assert_eq!(shell(&case, complete), "--until-end\n");
}

#[test]
fn each_shell_s_completions_offer_the_public_commands_only() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Running::start(Command::new(binary()).args(["completions", shell]))
            .wait()
            .ok()
            .out;
        assert_mentions(&script, &["import", "until-end", "log-format"]);
        assert!(!script.contains("clickhouse-library"), "{shell}");
    }
}
