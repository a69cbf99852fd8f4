//! Reads a group's dead letters back, and removes those that were replayed.

use crate::clickhouse::{Barrier, Client};
use anyhow::{Context, Result};
use wasmhouse_core::config;
use wasmhouse_core::formats::dead_letters::Layout;
use wasmhouse_core::formats::letters::{Kind, LetterId, Letters, Page, Place};
use wasmhouse_core::formats::{dead_letters, table_format};
use wasmhouse_core::record::Partition;
use wasmhouse_core::schema::Table;

pub struct StoredLetters<'a> {
    client: &'a Client,
    /// Makes each read wait for a replica that has all letters so far.
    barrier: Barrier,
    queries: Letters,
}

impl<'a> StoredLetters<'a> {
    /// The letters that were stored before `before_ms`. None if there is no table of them.
    pub async fn open(
        client: &'a Client,
        database: &str,
        kafka: &config::Kafka,
        before_ms: i64,
    ) -> Result<Option<Self>> {
        let table = dead_letters::name(database);
        client.require_readable(&table).await?;
        if let Some(description) = client.describe_anywhere(&table).await? {
            table_format::require_known(&table, &description)?;
        }
        let Some(barrier) = client.barrier_on_all_shards(&table).await? else {
            return Ok(None);
        };
        let queries = Letters::new(&barrier.source, kafka, before_ms);
        Ok(Some(Self {
            client,
            barrier,
            queries,
        }))
    }

    /// Summed up by topic and cause.
    pub async fn kinds(&self) -> Result<Vec<Kind>> {
        let table = self
            .client
            .describe_anywhere(&self.barrier.source.table)
            .await?;
        let layout = table.as_ref().map_or(Layout::WithoutCode, Layout::of);
        let query = self.queries.kinds(layout);
        Ok(self.client.rows_after(&self.barrier, &query).await?)
    }

    /// The partitions that have letters.
    pub async fn partitions(&self) -> Result<Vec<Partition>> {
        let places: Vec<Place> = self
            .client
            .rows_after(&self.barrier, &self.queries.places())
            .await?;
        let partitions = places
            .iter()
            .map(|place| Partition::new(&place.topic, place.partition));
        Ok(partitions.collect())
    }

    /// The partition's next letters, at most `max`. None when there are no more.
    pub async fn page(
        &self,
        partition: &Partition,
        after: Option<LetterId>,
        max: usize,
    ) -> Result<Option<Page>> {
        let query = self.queries.page_length(partition, after, max);
        let length = self
            .client
            .fetch_after(&self.barrier, &query, "TabSeparated")
            .await?;
        let length = str::from_utf8(&length)?.trim().parse()?;
        let query = self.queries.page(partition, after, length);
        let rows = self
            .client
            .fetch_after(&self.barrier, &query, "RowBinary")
            .await?;
        let page = Page::read(partition, &rows)
            .context("the table of dead letters is not in a format that this version knows")?;
        Ok((!page.ids.is_empty()).then_some(page))
    }

    /// `table` is the table of dead letters.
    pub async fn remove(
        &self,
        table: &Table,
        partition: &Partition,
        ids: &[LetterId],
    ) -> Result<()> {
        let condition = self.queries.is_among(partition, ids);
        Ok(self
            .client
            .delete(&table.name, &table.description, &condition)
            .await?)
    }
}
