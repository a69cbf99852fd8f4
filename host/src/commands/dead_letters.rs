//! `wasmhouse dead-letters`.

use super::options::Options;
use crate::clickhouse::Client;
use crate::runtime::{Pipeline, Replayed};
use anyhow::{Result, bail};
use std::io::Write;
use tokio::runtime::Handle;
use wasmhouse_core::config::Config;
use wasmhouse_core::formats::dead_letters;
use wasmhouse_core::formats::letters::{Kind, Letters};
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
        Command::List(options) => list(options.config()?, runtime),
        Command::Replay { options, overwrite } => replay(options.config()?, *overwrite, runtime),
    }
}

fn list(config: Config, runtime: &Handle) -> Result<()> {
    let (table, group) = (dead_letters::name(config.database()), &config.kafka.group);
    let kinds = runtime.block_on(kinds(&config))?;
    let mut lines = Vec::new();
    for Kind {
        topic,
        stage,
        letters,
        latest,
        position,
        example,
        advice,
    } in &kinds
    {
        lines.push(format!(
            "{} in {topic} ({stage}), the latest at {latest} UTC",
            counted((*letters).into(), "dead letter")
        ));
        lines.push(format!(
            "  {topic}{position}: {}\n",
            Problem::new(example, advice)
        ));
    }
    let all = kinds.iter().map(|kind| u64::from(kind.letters)).sum();
    lines.push(format!(
        "{} of the group {group} in {table}",
        counted(all, "dead letter")
    ));
    let _ = writeln!(std::io::stdout(), "{}", lines.join("\n"));
    Ok(())
}

async fn kinds(config: &Config) -> Result<Vec<Kind>> {
    let client = Client::of(config)?;
    let database = config.database();
    client.connect().await?;
    // This learns whether there are replicas to ask, should the first not have the table yet.
    client.topology(database).await?;
    let table = dead_letters::name(database);
    client.require_readable(&table).await?;
    let Some(barrier) = client.barrier_on_all_shards(&table).await? else {
        return Ok(Vec::new());
    };
    let letters = Letters::new(&barrier.source, &config.kafka.group, i64::MAX);
    Ok(client.rows_after(&barrier, &letters.kinds()).await?)
}

fn replay(config: Config, overwrite: bool, runtime: &Handle) -> Result<()> {
    let Replayed { totals, stopped } = Pipeline::new(config, runtime)?.replay(overwrite)?;
    let (all, rows) = (
        counted(totals.records(), "dead letter"),
        counted(totals.rows, "row"),
    );
    let _ = writeln!(
        std::io::stdout(),
        "{all} replayed: {rows} stored, {} dropped, {} failed again",
        totals.dropped,
        totals.dead
    );
    for (partition, problem) in &stopped {
        tracing::error!("the dead letters of {partition} stay: {problem}");
    }
    if !stopped.is_empty() {
        bail!(
            "the dead letters of {} could not be replayed",
            counted(stopped.len() as u64, "partition")
        );
    }
    Ok(())
}
