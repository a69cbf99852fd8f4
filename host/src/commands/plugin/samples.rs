//! `plugin test`: sample records through the chain, against the rows that they should make.

use super::project::{OUTPUT, Project, shell_word};
use super::rows::{canonical, row_line, table_name};
use crate::runtime::{Preview, Previewed};
use crate::source::EventsFile;
use anyhow::{Context, Result};
use similar::{Algorithm, ChangeTag};
use std::ops::ControlFlow;
use std::path::Path;
use tokio::runtime::Handle;
use wasmhouse_core::config::{Code, Config, DEFAULT_FILE, as_utf8};
use wasmhouse_core::problem::{Problem, Usage};
use wasmhouse_core::record::Change;
use wasmhouse_core::text::counted;
use wasmhouse_values::json::{ToJson, Value};

const RECORDS: &str = ".records.jsonl";
const EXPECTED: &str = ".expected.jsonl";

pub fn test(folder: &Path, update: bool, runtime: &Handle) -> Result<()> {
    let (plugin, tests, word) = (
        folder.join(OUTPUT),
        folder.join("tests"),
        shell_word(folder),
    );
    let built = plugin
        .metadata()
        .and_then(|file| file.modified())
        .map_err(|error| {
            Usage::new(
                format!("cannot read {}: {error}", plugin.display()),
                format!("run `wasmhouse plugin build {word}`"),
            )
        })?;
    let sources = Project::open(folder)
        .map(|project| project.sources())
        .unwrap_or_default();
    if let Some(newer) = sources.iter().find(|file| {
        file.metadata()
            .and_then(|it| it.modified())
            .is_ok_and(|at| at > built)
    }) {
        tracing::warn!(
            "{} is newer than {OUTPUT}: run `wasmhouse plugin build {word}`",
            newer.display()
        );
    }
    let files = tests
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|it| it.file_name().into_string().ok());
    let mut names: Vec<_> = files
        .filter_map(|file| file.strip_suffix(RECORDS).map(String::from))
        .collect();
    names.sort();
    if names.is_empty() {
        let help = format!(
            "write one JSON value a line, or what `kcat -C -J` prints, to tests/NAME{RECORDS}"
        );
        Err(Usage::new(
            format!("{} has no sample records", tests.display()),
            help,
        ))?;
    }
    let mut failed = 0;
    for name in &names {
        let made = run(folder, name, runtime)?;
        let file = tests.join(format!("{name}{EXPECTED}"));
        let expected = if file.exists() {
            read(&file)?
        } else {
            String::new()
        };
        let diff = diff(&expected, &made);
        let lines = counted(made.len() as u64, "line");
        if diff.is_empty() && file.exists() {
            println!("ok      {name} ({lines})");
        } else if update {
            std::fs::write(
                &file,
                made.iter()
                    .map(|line| format!("{line}\n"))
                    .collect::<String>(),
            )
            .with_context(|| format!("cannot write {}", file.display()))?;
            println!("updated {name} ({lines})\n{diff}");
        } else {
            failed += 1;
            println!(
                "FAILED  {name} (- is in {}, + is what came out)\n{diff}",
                file.display()
            );
        }
    }
    println!("{} passed, {failed} failed", names.len() - failed);
    if failed > 0 {
        let help =
            format!("if the new rows are right, run `wasmhouse plugin test {word} --update`");
        Err(Problem::new("the rows are not as expected", help))?;
    }
    Ok(())
}

/// The rows and dead letters of one sample, as lines. No server is asked, so no table exists.
fn run(folder: &Path, name: &str, runtime: &Handle) -> Result<Vec<String>> {
    let (plugin, records) = (
        folder.join(OUTPUT),
        folder.join(format!("tests/{name}{RECORDS}")),
    );
    let files = [
        folder.join(format!("tests/{name}.toml")),
        folder.join(DEFAULT_FILE),
    ];
    let config = files.iter().find(|file| file.exists()).map_or_else(
        || Ok(Config::default()),
        |path| crate::config_file::load(path),
    )?;
    let mut chain = config.chain()?;
    let is_ours = |code: &Code| matches!(code, Code::File(file) if file.canonicalize().ok() == plugin.canonicalize().ok());
    let is_named = chain.iter().any(|spec| is_ours(&spec.code));
    let mut preview = Preview::new(config, None, runtime)?;
    if !is_named {
        chain.push(wasmhouse_core::config::PluginSpec {
            name: OUTPUT.into(),
            ..super::spec_for(&plugin)?
        });
        preview.try_out(&chain)?;
    }
    let text = read(&records)?;
    let first = text
        .lines()
        .find(|line| !line.trim().is_empty())
        .and_then(|line| Value::parse(line).ok());
    let is_events =
        first.is_some_and(|line| line.get("topic").is_some() && line.get("payload").is_some());
    let mut source = EventsFile::open(&records, (!is_events).then_some(name), preview.wake())?;
    let (database, mut lines) = (preview.config().database().to_owned(), Vec::new());
    preview.run(&mut source, &mut |previewed| {
        lines.extend(match previewed {
            Previewed::Row {
                table,
                change: Change::Truncate,
                ..
            } => Some(format!(
                r#"{{"truncate":{}}}"#,
                table_name(table, &database).to_json()
            )),
            Previewed::Row {
                table,
                change,
                json,
            } => Some(row_line(table, &database, change, json)),
            Previewed::DeadLetter { position, problem } => Some(format!(
                r#"{{"dead_letter":{},"cause":{}}}"#,
                position.to_json(),
                problem.text.to_json()
            )),
            _ => None,
        });
        ControlFlow::Continue(())
    })?;
    Ok(lines)
}

fn read(file: &Path) -> Result<String> {
    let text = std::fs::File::open(file).and_then(|file| std::io::read_to_string(as_utf8(file)));
    text.with_context(|| format!("cannot read {}", file.display()))
}

/// The lines that differ in more than spacing, escapes and the order of fields.
fn diff(expected: &str, made: &[String]) -> String {
    let expected: Vec<_> = expected
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let logical_type = |line: &str| Value::parse(line).map_or_else(|_| line.to_owned(), canonical);
    let old: Vec<_> = expected.iter().map(|line| logical_type(line)).collect();
    let new: Vec<_> = made.iter().map(|line| logical_type(line)).collect();
    let operations = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
    let changes = operations
        .iter()
        .flat_map(|operation| operation.iter_changes(&old, &new));
    let lines = changes.filter_map(|change| match change.tag() {
        ChangeTag::Equal => None,
        ChangeTag::Delete => Some(format!("- {}\n", expected[change.old_index()?])),
        ChangeTag::Insert => Some(format!("+ {}\n", made[change.new_index()?])),
    });
    lines.collect()
}
