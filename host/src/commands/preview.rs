//! `wasmhouse preview`.

use super::options::Options;
use super::plugin;
use super::plugin::{Changes, row_line};
use crate::clickhouse::Client;
use crate::runtime::{Preview, Previewed};
use crate::source::kafka::Reading;
use anyhow::Result;
use std::collections::HashSet;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use tokio::runtime::Handle;
use wasmhouse_core::config::{Config, PluginSpec};
use wasmhouse_core::problem::Usage;
use wasmhouse_core::record::Change;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Read what `kcat -J` printed, not Kafka; with --topic, one value a line. Needs no config and no server
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print the statements that would create and alter tables, in place of the rows
    #[arg(long)]
    ddl: bool,
    /// Run this plugin after the chain, and sum up what it changes
    #[arg(long, value_name = "FILE")]
    plugin: Vec<PathBuf>,
    /// The config of --plugin, as TOML: 'fields = ["email"]'
    #[arg(long, value_name = "TOML", requires = "plugin")]
    plugin_config: Option<toml::Table>,
    /// Give --plugin the place and the settings of the plugin whose `use` is NAME
    #[arg(long, value_name = "NAME", requires = "plugin")]
    instead_of: Option<String>,
    /// Print what --plugin changes in each record, in place of the rows
    #[arg(long, requires = "plugin", conflicts_with = "ddl")]
    diff: bool,
}

impl Arguments {
    /// The config's chain with the plugins that are tried out.
    fn chain(&self, config: &Config) -> Result<Vec<PluginSpec>> {
        let mut chain = config.chain()?;
        let names: Vec<_> = chain.iter().map(|spec| spec.name.clone()).collect();
        for file in &self.plugin {
            let mut spec = plugin::spec_for(file)?;
            let mut place = chain.len()..chain.len();
            if let Some(name) = &self.instead_of {
                let at = chain
                    .iter()
                    .position(|spec| spec.name == *name)
                    .ok_or_else(|| {
                        Usage::new(
                            format!("the chain has no plugin {name}"),
                            format!("it has {}", names.join(", ")),
                        )
                    })?;
                (spec, place) = (
                    PluginSpec {
                        name: spec.name,
                        code: spec.code,
                        ..chain[at].clone()
                    },
                    at..at + 1,
                );
            }
            if let Some(options) = &self.plugin_config {
                spec.config = wasmhouse_core::config::to_json(options.clone().into()).to_string();
            }
            chain.splice(place, [spec]);
        }
        Ok(chain)
    }
}

pub fn main(arguments: &Arguments, runtime: &Handle) -> Result<()> {
    let config = arguments.options.config()?;
    if arguments.input.is_none() {
        config.require_topics()?;
    }
    let client = config
        .clickhouse
        .is_some()
        .then(|| Client::of(&config))
        .transpose()?
        .filter(|client| {
            let reached = runtime.block_on(client.database_engine(config.database()));
            reached
                .inspect_err(|error| {
                    tracing::warn!("{}; going on as if no table existed", error.problem.text)
                })
                .is_ok_and(|engine| engine.is_some())
        });
    let has_server = client.is_some();
    let mut preview = Preview::new(config, client, runtime)?;
    if !arguments.plugin.is_empty() {
        preview.try_out(&arguments.chain(preview.config())?)?;
    }
    let mut changes = Changes::default();
    let database = preview.config().database().to_owned();
    let mut source = arguments.options.source(
        preview.config(),
        arguments.input.as_deref(),
        Reading::Peek,
        preview.wake(),
    )?;
    let (mut out, mut left, mut paused) = (
        std::io::stdout().lock(),
        arguments.limit.unwrap_or(usize::MAX),
        HashSet::new(),
    );
    preview.run(&mut *source, &mut |previewed| {
        let line = match previewed {
            _ if left == 0 => return ControlFlow::Break(()),
            Previewed::Row {
                table,
                change: Change::Truncate,
                ..
            } => {
                tracing::info!("the source of {table} is truncated here");
                None
            }
            Previewed::Row {
                table,
                change,
                json,
            } => {
                left -= 1;
                (!arguments.ddl && !arguments.diff)
                    .then(|| row_line(table, &database, change, json))
            }
            Previewed::Compared {
                position,
                before,
                after,
            } => {
                let lines = changes.note(before, after, &database);
                (arguments.diff && !lines.is_empty())
                    .then(|| format!("{position}\n  {}", lines.join("\n  ")))
            }
            Previewed::Statement(statement) => arguments.ddl.then(|| format!("{statement};\n")),
            Previewed::DeadLetter { position, problem } => {
                tracing::warn!("dead letter {position}: {problem}");
                None
            }
            Previewed::Pause { topic, problem } => {
                if (has_server || arguments.ddl) && paused.insert(topic.to_owned()) {
                    tracing::warn!("a run would pause the topic {topic}: {problem}");
                }
                None
            }
        };
        // A reader that has seen enough, as `head` does, is no error.
        let is_closed = line.is_some_and(|line| writeln!(out, "{line}").is_err());
        if is_closed || left == 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    if !arguments.plugin.is_empty() {
        eprint!("{changes}");
    }
    Ok(())
}
