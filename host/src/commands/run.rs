//! `wasmhouse run`.

use super::options::Options;
use crate::runtime::{Pipeline, Summary};
use crate::source::kafka::Reading;
use crate::terminal;
use anyhow::{Result, bail};
use std::io::Write;
use std::path::PathBuf;
use tokio::runtime::Handle;
use wasmhouse_core::config::Listen;
use wasmhouse_core::delivery::Totals;
use wasmhouse_core::formats::dead_letters;
use wasmhouse_core::text::counted;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Exit once all that the topics held at the start is stored and committed
    #[arg(long)]
    until_end: bool,
    /// Read what `kcat -J` printed, not Kafka, and exit at its end; with --topic, one value a line
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Serve the status page, the metrics and the probes here, such as 127.0.0.1:9363
    #[arg(long, value_name = "ADDRESS")]
    http: Option<Listen>,
}

pub fn main(arguments: &Arguments, runtime: &Handle) -> Result<()> {
    let mut config = arguments.options.config()?;
    config.http.listen = arguments.http.or(config.http.listen);
    if arguments.input.is_none() {
        config.require_topics()?;
    }
    let pipeline = Pipeline::new(config, runtime)?;
    let reading = if arguments.until_end {
        Reading::UntilEnd
    } else {
        Reading::Forever
    };
    let mut source = arguments.options.source(
        pipeline.config(),
        arguments.input.as_deref(),
        reading,
        pipeline.wake(),
    )?;
    pipeline.monitor(arguments.input.is_none())?;
    pipeline.control().obey_signals(runtime)?;
    run(
        pipeline,
        &mut *source,
        arguments.until_end || arguments.input.is_some(),
    )
}

/// Runs with a line of progress, and prints the summary.
pub fn run(
    pipeline: Pipeline,
    source: &mut dyn crate::source::Source,
    has_end: bool,
) -> Result<()> {
    let dead_letters = dead_letters::name(pipeline.config().database());
    let bar = terminal::progress("{spinner} {elapsed} {msg}, {per_sec:0}");
    let summary = pipeline.run(source, has_end, &mut |totals| {
        if !bar.is_hidden() {
            bar.set_position(totals.records());
            bar.set_message(describe(totals));
        }
    });
    bar.finish_and_clear();
    let Summary {
        totals,
        elapsed,
        fields_without_column,
        dates_replaced,
        paused,
        failure,
    } = summary?;
    let mut lines = vec![format!(
        "{} in {:.1} s",
        describe(totals),
        elapsed.as_secs_f64()
    )];
    let remarks = [
        (totals.dead, format!("dead letters are in {dead_letters}")),
        (
            fields_without_column,
            format!(
                "{} left out for want of a column",
                counted(fields_without_column, "value")
            ),
        ),
        (
            dates_replaced,
            format!(
                "{} clamped or made NULL by `out_of_range`",
                counted(dates_replaced, "date")
            ),
        ),
    ];
    lines.extend(
        remarks
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, remark)| remark),
    );
    lines.extend(
        paused
            .iter()
            .map(|(topic, problem)| format!("{topic} is paused: {}", problem.text)),
    );
    let _ = writeln!(std::io::stdout(), "{}", lines.join("\n"));
    match failure {
        Some(error) => Err(error),
        None if has_end && !paused.is_empty() => {
            bail!(
                "{} could not be read to the end",
                counted(paused.len() as u64, "topic")
            )
        }
        None => Ok(()),
    }
}

fn describe(totals: Totals) -> String {
    format!(
        "{}: {} stored, {} dropped, {}",
        counted(totals.records(), "record"),
        counted(totals.rows, "row"),
        indicatif::HumanCount(totals.dropped),
        counted(totals.dead, "dead letter")
    )
}
