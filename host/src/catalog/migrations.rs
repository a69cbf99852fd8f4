//! Creates and alters tables in tasks of their own, so that a cluster which is slow to follow holds up no other topic.

use super::cache::Catalog;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::TableName;
use wasmhouse_core::schema::ddl::Step;

/// How long a worker waits for DDL on a cluster. After that the topic pauses, and is tried again shortly.
const WORKER_WAITS: Duration = Duration::from_secs(4);

struct Running {
    task: JoinHandle<Result<(), Problem>>,
    /// None where it is waited for to its end.
    deadline: Option<Instant>,
}

pub struct Migrator {
    catalog: Arc<Catalog>,
    /// Whether a paused topic is tried again. In a run that has an end it is not, so slow DDL is waited for.
    may_pause: bool,
    /// The DDL that has been started and whose result has not been taken.
    running: Mutex<HashMap<TableName, Running>>,
}

/// Held while a table's DDL is worked out and started, so that two workers do not both run it.
pub struct Turn<'a> {
    migrator: &'a Migrator,
    running: MutexGuard<'a, HashMap<TableName, Running>>,
}

impl Migrator {
    pub fn new(catalog: Arc<Catalog>, may_pause: bool) -> Self {
        Self {
            catalog,
            may_pause,
            running: Mutex::default(),
        }
    }

    /// Blocks while another worker has the turn.
    pub fn take_turn(&self) -> Turn<'_> {
        Turn {
            migrator: self,
            running: self.running.lock().unwrap(),
        }
    }
}

impl Turn<'_> {
    pub fn start(&mut self, table: &TableName, steps: Vec<Step>) {
        let deadline = self.deadline();
        let catalog = &self.migrator.catalog;
        let task = catalog
            .runtime()
            .spawn(run(catalog.clone(), table.clone(), steps));
        self.running
            .insert(table.clone(), Running { task, deadline });
    }

    fn deadline(&self) -> Option<Instant> {
        let client = self.migrator.catalog.client()?;
        if !self.migrator.may_pause || !client.is_replicated() {
            return None;
        }
        // If one table's DDL is overdue, the next will be too. A hundred new tables must not each keep a worker waiting.
        if self
            .running
            .values()
            .any(|running| !running.task.is_finished())
        {
            return Some(Instant::now());
        }
        Some(Instant::now() + WORKER_WAITS)
    }

    /// Blocks until the table's DDL has ended, if any was started. Fails if that has failed, or is overdue.
    pub fn finish(&mut self, table: &TableName) -> Result<(), Problem> {
        let Some(Running { task, deadline }) = self.running.get_mut(table) else {
            return Ok(());
        };
        let ended = self.migrator.catalog.block_on(async {
            match deadline {
                Some(deadline) => tokio::time::timeout_at(*deadline, task).await,
                None => Ok(task.await),
            }
        });
        let Ok(joined) = ended else {
            return Err(overdue(table));
        };
        self.running.remove(table);
        joined.expect("changing a table does not panic")
    }
}

pub fn overdue(table: &TableName) -> Problem {
    Problem::new(
        format!("the cluster has not finished creating or altering {table}"),
        "the topic goes on by itself once it has; a wider column waits for one replica of every shard",
    ).with_code("ddl-overdue").in_table(table)
}

async fn run(catalog: Arc<Catalog>, table: TableName, steps: Vec<Step>) -> Result<(), Problem> {
    let client = catalog
        .client()
        .expect("only a run changes tables, and it has a server");
    for mut step in steps {
        // On one line, as the log and the server's own log show it.
        let lines: Vec<_> = step.statement.split('\n').map(str::trim).collect();
        step.statement = lines.join(" ");
        if let Err(error) = catalog.retry_transient(|| client.apply(&step)).await {
            let text = format!("{table} could not be changed: {}", error.problem.text);
            let help = format!(
                "{}\nor run it by hand: {}",
                error.problem.help, step.statement
            );
            return Err(error.problem.reworded(text, help.trim()).in_table(&table));
        }
        tracing::info!(%table, "{}", step.statement);
    }
    Ok(())
}
