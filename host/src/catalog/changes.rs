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

/// How long a worker waits for a change on a cluster. After that the topic pauses, and is tried again shortly.
const WORKER_WAITS: Duration = Duration::from_secs(4);

struct Running {
    task: JoinHandle<Result<(), Problem>>,
    /// None where it is waited for to its end.
    deadline: Option<Instant>,
}

/// The changes that have been started and whose result has not been taken, by table.
#[derive(Default)]
pub struct Changes(Mutex<HashMap<TableName, Running>>);

/// Held while a table's change is worked out and started, so that two workers do not both make it.
pub struct Turn<'a> {
    running: MutexGuard<'a, HashMap<TableName, Running>>,
    catalog: &'a Arc<Catalog>,
}

impl Changes {
    pub fn take_turn<'a>(&'a self, catalog: &'a Arc<Catalog>) -> Turn<'a> {
        Turn {
            running: self.0.lock().unwrap(),
            catalog,
        }
    }
}

impl Turn<'_> {
    pub fn start(&mut self, table: &TableName, steps: Vec<Step>) {
        // If one change is overdue, the next will be too. A hundred new tables must not each keep a worker waiting.
        let is_slow = self
            .running
            .values()
            .any(|running| !running.task.is_finished());
        let wait = if is_slow {
            Duration::ZERO
        } else {
            WORKER_WAITS
        };
        let deadline = self
            .catalog
            .may_pause_for_changes()
            .then(|| Instant::now() + wait);
        let task = self
            .catalog
            .runtime
            .spawn(run(self.catalog.clone(), table.clone(), steps));
        self.running
            .insert(table.clone(), Running { task, deadline });
    }

    /// Waits for the table's change, if one was started. Fails if that has failed, or is overdue.
    pub fn finish(&mut self, table: &TableName) -> Result<(), Problem> {
        let Some(Running { task, deadline }) = self.running.get_mut(table) else {
            return Ok(());
        };
        let ended = self.catalog.runtime.block_on(async {
            match deadline {
                Some(deadline) => tokio::time::timeout_at(*deadline, task).await.ok(),
                None => Some(task.await),
            }
        });
        let ended = ended.ok_or_else(|| not_yet(table))?;
        self.running.remove(table);
        ended.expect("changing a table does not panic")
    }
}

pub fn not_yet(table: &TableName) -> Problem {
    Problem::new(
        format!("the cluster has not finished creating or altering {table}"),
        "the topic goes on by itself once it has; a wider column waits for one replica of every shard",
    )
}

async fn run(catalog: Arc<Catalog>, table: TableName, steps: Vec<Step>) -> Result<(), Problem> {
    let client = catalog
        .client()
        .expect("only a run changes tables, and it has a server");
    for mut step in steps {
        step.statement = step
            .statement
            .split('\n')
            .map(str::trim)
            .collect::<Vec<_>>()
            .join(" ");
        if let Err(error) = catalog.retry_transient(|| client.apply(&step)).await {
            let help = format!(
                "{}\nor run it by hand: {}",
                error.problem.help, step.statement
            );
            return Err(Problem::new(
                format!("{table} could not be changed: {}", error.problem.text),
                help.trim(),
            ));
        }
        tracing::info!("{}", step.statement);
    }
    Ok(())
}
