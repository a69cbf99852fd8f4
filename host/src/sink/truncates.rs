//! Applies a source's truncates: removes the rows whose version is older, and keeps older rows that come later out.

use super::context::BatchContext;
use super::sink::{Sink, fresh_token};
use crate::clickhouse::Error;
use crate::transform::encoded_rows::EncodedRows;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use wasmhouse_core::formats::truncates;
use wasmhouse_core::formats::truncates::Truncate;
use wasmhouse_core::record::TableName;
use wasmhouse_core::schema::ddl::Step;

/// The latest for each table and topic.
#[derive(Default)]
pub struct Truncates(Mutex<HashMap<(TableName, Arc<str>), Truncate>>);

impl Truncates {
    fn learn(&self, truncate: &Truncate) {
        let mut latest = self.0.lock().unwrap();
        let known = latest
            .entry((truncate.table.clone(), truncate.partition.topic.clone()))
            .or_insert(truncate.clone());
        if known.version < truncate.version {
            *known = truncate.clone();
        }
    }

    /// Learns those of earlier runs.
    pub async fn load(&self, sink: &Sink) -> Result<(), Error> {
        let database = sink.shared.config.database();
        let Some(barrier) = sink
            .client
            .barrier_on_all_shards(&truncates::log_name(database))
            .await?
        else {
            return Ok(());
        };
        let logged = sink
            .client
            .rows_after(&barrier, &truncates::read_log(&barrier.source))
            .await?;
        for truncate in logged
            .into_iter()
            .filter_map(truncates::Logged::into_truncate)
        {
            self.learn(&truncate);
        }
        Ok(())
    }

    /// Comes before `parts` are stored. It can be repeated, so it need not wait for a commit.
    pub async fn apply(&self, context: &BatchContext, parts: &mut [EncodedRows]) {
        let mut new = BTreeMap::new();
        for EncodedRows {
            chunk,
            table,
            truncate,
            ..
        } in &*parts
        {
            let Some(origin) = truncate else { continue };
            let (partition, version) = (chunk.partition.clone(), chunk.entry(*origin).version());
            new.insert(
                (&table.name, &chunk.partition),
                (
                    table,
                    Truncate {
                        table: table.name.clone(),
                        partition,
                        version,
                    },
                ),
            );
        }
        let Sink {
            shared,
            client,
            topology,
            ..
        } = &*context.sink;
        let database = shared.config.database();
        for (table, truncate) in new.into_values() {
            let is_spread = shared
                .catalog
                .has_several_partitions(&truncate.partition.topic);
            if is_spread {
                shared.notices.warn_once(format!(
                    "{} was truncated and has several partitions, which Kafka does not order: rows of the truncate's own \
                     millisecond stay, and so do older ones that another instance or a later run stores",
                    truncate.partition.topic
                ));
            }
            self.learn(&truncate);
            let log = Step::creating(
                truncates::log_name(database),
                truncates::create_log(database, topology),
            );
            let run = || async {
                context.sink.create(&log).await?;
                client
                    .insert_inline(&truncate.log(database), &fresh_token())
                    .await?;
                client
                    .delete(
                        &table.name,
                        &table.description,
                        &truncate.condition(table, is_spread),
                    )
                    .await
            };
            context.retry_until_ok(run, |error| error.problem).await;
        }
        let latest = self.0.lock().unwrap();
        for part in parts.iter_mut().filter(|_| !latest.is_empty()) {
            let Some(truncate) =
                latest.get(&(part.table.name.clone(), part.chunk.partition.topic.clone()))
            else {
                continue;
            };
            let mut origins = part.origins();
            let count = origins.len();
            origins.retain(|origin| {
                !truncate.removes(&part.chunk.partition, part.chunk.entry(*origin).version())
            });
            if origins.len() < count {
                *part = part.only(&origins);
            }
        }
    }
}
