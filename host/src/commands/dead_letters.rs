//! `wasmhouse dead-letters`: lists the dead-letter queue, or replays it.

use super::options::Options;
use crate::clickhouse::Client;
use crate::runtime::{Pipeline, Replayed};
use crate::sink::StoredLetters;
use anyhow::{Result, bail};
use std::io::Write;
use tokio::runtime::Handle;
use wasmhouse_core::config::Config;
use wasmhouse_core::formats::dead_letters;
use wasmhouse_core::formats::letters::Kind;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::text::counted;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the group's dead letters, by topic and cause
    List(Options),
    /// Take them through today's chain, and remove those that get through; safe to interrupt and to repeat
    Replay {
        #[command(flatten)]
        options: Options,
        /// Also write to tables without `__version`, where a replayed row can replace a newer one
        #[arg(long)]
        overwrite: bool,
    },
}

pub fn main(command: &Command, runtime: &Handle) -> Result<()> {
    match command {
        Command::List(options) => list(&options.config()?, runtime),
        Command::Replay { options, overwrite } => replay(options.config()?, *overwrite, runtime),
    }
}

fn list(config: &Config, runtime: &Handle) -> Result<()> {
    let kinds = runtime.block_on(kinds(config))?;
    let mut lines = Vec::new();
    let mut total = 0;
    for kind in &kinds {
        let Kind {
            topic,
            stage,
            latest,
            position,
            ..
        } = kind;
        let letters = counted(kind.letters.into(), "dead letter");
        let example = Problem::new(&kind.example, &kind.advice);
        let code = match kind.cause_code.as_str() {
            "" => "no code".to_owned(),
            code => format!("code {code}"),
        };
        lines.push(format!(
            "{letters} in {topic} ({stage}), the latest at {latest} UTC, {code}"
        ));
        lines.push(format!("  {topic}{position}: {example}\n"));
        total += u64::from(kind.letters);
    }
    lines.push(format!(
        "{} of the group {} in {}",
        counted(total, "dead letter"),
        config.kafka.group,
        dead_letters::name(config.database())
    ));
    // A reader that has seen enough, as `head` does, is no error.
    let _ = writeln!(std::io::stdout(), "{}", lines.join("\n"));
    Ok(())
}

async fn kinds(config: &Config) -> Result<Vec<Kind>> {
    let client = Client::of(config)?;
    let database = config.database();
    client.connect().await?;
    // This learns whether there are replicas to ask, should the first not have the table yet.
    client.topology(database).await?;
    match StoredLetters::open(&client, database, &config.kafka, i64::MAX).await? {
        Some(letters) => letters.kinds().await,
        None => Ok(Vec::new()),
    }
}

fn replay(config: Config, overwrite: bool, runtime: &Handle) -> Result<()> {
    let Replayed { totals, stopped } = Pipeline::new(config, runtime)?.replay(overwrite)?;
    let _ = writeln!(
        std::io::stdout(),
        "{} replayed: {} stored, {} dropped, {} failed again",
        counted(totals.records(), "dead letter"),
        counted(totals.rows, "row"),
        totals.dropped,
        totals.dead
    );
    for (partition, problem) in &stopped {
        tracing::error!("the dead letters of {partition} stay: {problem}");
    }
    if !stopped.is_empty() {
        let partitions = counted(stopped.len() as u64, "partition");
        bail!("the dead letters of {partitions} could not be replayed");
    }
    Ok(())
}
