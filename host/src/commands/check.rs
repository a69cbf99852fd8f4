//! `wasmhouse check`: all that a run needs, tried on each topic's latest records, with nothing written.

use super::options::Options;
use crate::clickhouse::Client;
use crate::registry::Registry;
use crate::runtime::{Preview, Previewed};
use crate::source::Source;
use crate::source::kafka::{Kafka, Reading};
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use tokio::runtime::Handle;
use wasmhouse_core::config::{Config, Delivery};
use wasmhouse_core::formats::{dead_letters, outbox};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::schema::topology::Topology;
use wasmhouse_core::schema::{Table, advice, sql};
use wasmhouse_core::text::counted;

/// Of each partition.
const SAMPLE: i64 = 100;

#[derive(Default)]
struct Report {
    failures: u64,
}

impl Report {
    fn line(&self, mark: &str, subject: &str, text: impl ToString) {
        println!(
            "{mark:<5} {subject}: {}",
            text.to_string().replace('\n', "\n      ")
        );
    }

    fn fail(&mut self, subject: &str, text: impl ToString) {
        self.failures += 1;
        self.line("FAIL", subject, text);
    }
}

/// What a run would make of a topic's sample.
#[derive(Default)]
struct Findings {
    pause: Option<Problem>,
    dead: u64,
    first_dead: Option<String>,
}

pub fn main(options: &Options, runtime: &Handle) -> Result<()> {
    let config = options.config()?;
    config.require_topics()?;
    let mut report = Report::default();
    report.line(
        "ok",
        "config",
        config
            .path
            .as_ref()
            .map_or("from the flags".into(), |path| path.display().to_string()),
    );
    let client = Client::of(&config)?;
    // Without ClickHouse the plugins and Kafka can still be checked.
    let (mut preview, unreached) = match Preview::new(config, Some(client.clone()), runtime) {
        Err(error) if !error.is::<wasmhouse_core::problem::Usage>() => {
            (Preview::new(options.config()?, None, runtime)?, Some(error))
        }
        preview => (preview?, None),
    };
    report.line("ok", "plugins", preview.generation());
    match &unreached {
        Some(error) => report.fail("ClickHouse", format!("{error:#}")),
        None => match preview
            .server()
            .require_writable(client.account())
            .and_then(|()| preview.require_own_tables())
        {
            Ok(()) => report.line(
                "ok",
                "ClickHouse",
                format!("{} at {}", preview.server().version, client.url),
            ),
            Err(problem) => report.fail("ClickHouse", problem),
        },
    }
    if let Some(registry) = &preview.config().registry {
        match Registry::new(registry)?.check() {
            Ok(urls) => report.line("ok", "registry", urls),
            Err(problem) => report.fail("registry", problem),
        }
    }
    match Kafka::connect(
        &preview.config().kafka,
        Reading::PeekLast(SAMPLE),
        preview.wake(),
    ) {
        Err(error) if error.is::<wasmhouse_core::problem::Usage>() => return Err(error),
        Err(error) => report.fail("Kafka", format!("{error:#}")),
        Ok(mut kafka) => {
            let brokers = &preview.config().kafka.brokers;
            report.line(
                "ok",
                "Kafka",
                format!(
                    "{} at {brokers}",
                    counted(kafka.partitions().len() as u64, "partition")
                ),
            );
            if unreached.is_none() {
                topics(&mut preview, &mut kafka, &client, runtime, &mut report)?;
            }
        }
    }
    if report.failures > 0 {
        bail!("{} failed", counted(report.failures, "check"));
    }
    Ok(())
}

fn topics(
    preview: &mut Preview,
    kafka: &mut Kafka,
    client: &Client,
    runtime: &Handle,
    report: &mut Report,
) -> Result<()> {
    let names: BTreeSet<Arc<str>> = kafka
        .partitions()
        .iter()
        .map(|partition| partition.topic.clone())
        .collect();
    let mut findings = BTreeMap::<String, Findings>::new();
    let mut used = BTreeSet::new();
    let mut needs_ddl = false;
    preview.run(kafka, &mut |previewed| {
        match previewed {
            Previewed::Row { table, .. } => _ = used.insert(table.clone()),
            Previewed::Statement(_) => needs_ddl = true,
            Previewed::Compared { .. } => {}
            Previewed::Pause { topic, problem } => {
                _ = findings
                    .entry(topic.into())
                    .or_default()
                    .pause
                    .get_or_insert(problem.clone())
            }
            Previewed::DeadLetter { position, problem } => {
                let found = findings
                    .entry(position.split('[').next().unwrap_or_default().into())
                    .or_default();
                found.dead += 1;
                found
                    .first_dead
                    .get_or_insert_with(|| format!("{position}: {problem}"));
            }
        }
        ControlFlow::Continue(())
    })?;
    for topic in names {
        let (name, table) = preview.table_for(&topic)?;
        let subject = format!("{topic} → {name}");
        let found = findings.remove(&*topic).unwrap_or_default();
        let end = kafka.end_of(&topic);
        let writable = table
            .as_ref()
            .map(|table| runtime.block_on(client.insert_nothing(table)));
        match (found.pause.or(preview.require_safe(&name).err()), writable) {
            (Some(problem), _) => report.fail(&subject, problem),
            (None, Some(Err(error))) => report.fail(&subject, error),
            (None, Some(Ok(()))) => report.line(
                "ok",
                &subject,
                table.as_ref().map_or("", |table| &table.engine.name),
            ),
            (None, None) if used.contains(&name) => report.line(
                "ok",
                &subject,
                "it will be created; `preview --ddl` shows how",
            ),
            (None, None) if end.is_some() => report.line(
                "ok",
                &subject,
                "its latest records give no rows for that table",
            ),
            (None, None) if preview.config().tables.create => {
                report.line(
                    "warn",
                    &subject,
                    "the table does not exist, and can be created only if the first record has a schema",
                );
            }
            (None, None) => report.fail(
                &subject,
                Problem::new(
                    "the table does not exist",
                    "create it, or turn on `create` under [tables]",
                ),
            ),
        }
        if let Some(example) = found.first_dead {
            report.line(
                "warn",
                &subject,
                format!(
                    "{} among its latest records, such as {example}",
                    counted(found.dead, "dead letter")
                ),
            );
        }
        if let Some(warning) = table
            .and_then(|table| runtime.block_on(higher_versions(client, &table, end.unwrap_or(0))))
        {
            report.line("warn", &subject, warning);
        }
    }
    runtime.block_on(cluster(preview.config(), client, needs_ddl, report))
}

/// Tries whether DDL can reach the cluster. That fails the check only if a run would need it now.
async fn cluster(
    config: &Config,
    client: &Client,
    mut needs_ddl: bool,
    report: &mut Report,
) -> Result<()> {
    let database = config.database();
    let topology = client.topology(database).await?;
    let (Topology::Cluster(cluster) | Topology::ReplicatedDatabase(cluster)) = &topology else {
        return Ok(());
    };
    needs_ddl |= client
        .describe_anywhere(&dead_letters::name(database))
        .await?
        .is_none();
    if config.delivery == Delivery::ExactlyOnce {
        needs_ddl |= client
            .describe_anywhere(&outbox::name(database))
            .await?
            .is_none();
    }
    let subject = format!("the cluster {}", cluster.name);
    match client.try_cluster(&topology).await {
        Ok(()) => report.line("ok", &subject, counted(cluster.shards as u64, "shard")),
        Err(error) if needs_ddl => report.fail(&subject, error),
        Err(error) => report.line(
            "warn",
            &subject,
            format!("no table can be created or altered: {error}"),
        ),
    }
    Ok(())
}

/// Where the version is the offset alone, rows with higher ones would hide every new change.
async fn higher_versions(client: &Client, table: &Table, end: i64) -> Option<String> {
    let column = advice::narrow_version(table)?;
    let query = format!(
        "SELECT max({0}) FROM {1} HAVING max({0}) > {end}",
        sql::name(column.name()),
        sql::table(&table.name)
    );
    let highest = client
        .fetch(&query, "TabSeparated")
        .await
        .ok()
        .filter(|answer| !answer.is_empty())?;
    Some(format!(
        "`{}` holds versions up to {}, and unless records bring their own it gets the offset, which is at {end}: new changes would lose",
        column.name(),
        String::from_utf8_lossy(&highest).trim()
    ))
}
