//! Reads dead letters back: by cause, and a page at a time as the records that they were.

use super::binary::Reader;
use super::dead_letters::{self, HASH};
use super::sql;
use crate::record::{Chunk, Headers, Partition, Record};
use serde::Deserialize;
use std::sync::Arc;

const PAGE_LETTERS: usize = 10_000;
const PAGE_BYTES: usize = 32 << 20;

/// One group's letters, as far as they were there at some moment.
pub struct Letters {
    table: String,
    condition: String,
}

/// Letters whose causes differ only in their values.
#[derive(Deserialize)]
pub struct Kind {
    pub topic: String,
    pub stage: String,
    pub letters: u32,
    pub latest: String,
    pub position: String,
    pub example: String,
    pub advice: String,
}

#[derive(Deserialize)]
pub struct Place {
    pub topic: String,
    pub partition: i32,
}

/// The first letters of a partition.
pub struct Page {
    pub chunks: Vec<Arc<Chunk>>,
    /// Each letter's version and hash, in order.
    pub ids: Vec<(u128, u64)>,
}

impl Letters {
    pub fn new(database: &str, group: &str, before_ms: i64) -> Self {
        let condition = format!("`group` = {} AND toUnixTimestamp64Milli(time) < {before_ms}", sql::text(group));
        Self { table: sql::table(&dead_letters::name(database)), condition }
    }

    /// The most frequent first.
    pub fn kinds(&self) -> String {
        let value = sql::text(crate::problem::VALUES);
        format!(
            "SELECT topic, stage, toUInt32(count()) AS letters, toString(toDateTime(max(time), 'UTC')) AS latest, \
             argMax(concat('[', toString(`partition`), ']@', toString(offset)), (time, version, cause)) AS position, \
             argMax(cause, (time, version, cause)) AS example, argMax(help, (time, version, cause)) AS advice \
             FROM {} FINAL WHERE {} GROUP BY topic, stage, replaceRegexpAll(cause, {value}, ' ') \
             ORDER BY letters DESC, topic, example",
            self.table, self.condition,
        )
    }

    pub fn places(&self) -> String {
        format!("SELECT DISTINCT topic, `partition` FROM {} FINAL WHERE {} ORDER BY ALL", self.table, self.condition)
    }

    fn within(&self, partition: &Partition) -> String {
        format!("{} AND topic = {} AND `partition` = {}", self.condition, sql::text(&partition.topic), partition.index)
    }

    fn first(&self, columns: &str, partition: &Partition, count: usize) -> String {
        format!(
            "SELECT {columns} FROM {} FINAL WHERE {} ORDER BY version, {HASH} LIMIT {count}",
            self.table,
            self.within(partition)
        )
    }

    /// Gives the number of letters that make the next page.
    pub fn page_length(&self, partition: &Partition) -> String {
        let sizes =
            self.first(&format!("version, {HASH} AS hash, length(ifNull(value, '')) AS size"), partition, PAGE_LETTERS);
        format!(
            "SELECT countIf(before < {PAGE_BYTES}) FROM (SELECT sum(size) OVER (ORDER BY version, hash) - size AS before FROM ({sizes}))"
        )
    }

    /// For [`Page::read`], in RowBinary.
    pub fn page(&self, partition: &Partition, length: usize) -> String {
        self.first(&format!("version, {HASH}, offset, timestamp_ms, key, value, headers"), partition, length)
    }

    /// A letter that has been written again since, for a new cause, stays.
    pub fn remove(&self, partition: &Partition, ids: &[(u128, u64)], cluster: Option<&str>) -> String {
        let ids: Vec<_> = ids.iter().map(|(version, hash)| format!("'{version}/{hash}'")).collect();
        format!(
            "ALTER TABLE {}{} DELETE WHERE {} AND concat(toString(version), '/', toString({HASH})) IN ({}) SETTINGS mutations_sync = 2",
            self.table,
            sql::on_cluster(cluster),
            self.within(partition),
            ids.join(", "),
        )
    }
}

impl Page {
    pub fn read(partition: &Partition, answer: &[u8]) -> Option<Self> {
        let (mut reader, mut chunks, mut ids) = (Reader(answer), Vec::<Chunk>::new(), Vec::new());
        while !reader.0.is_empty() {
            let (version, hash) = (u128::from_le_bytes(reader.array()?), u64::from_le_bytes(reader.array()?));
            let (offset, timestamp_ms) = (i64::from_le_bytes(reader.array()?), i64::from_le_bytes(reader.array()?));
            let (key, value, mut headers) = (reader.nullable()?, reader.nullable()?, Vec::new());
            for _ in 0..reader.length()? {
                Headers::push(&mut headers, reader.bytes()?, reader.nullable()?);
            }
            if chunks.last().is_none_or(Chunk::is_full) {
                chunks.push(Chunk::new(partition.clone(), 0));
            }
            let (topic, partition) = (&*partition.topic, partition.index);
            let record = Record { topic, partition, offset, timestamp_ms, key, value, headers: Headers(&headers) };
            chunks.last_mut()?.push(&record, (version >> 64) as i64, [None, None]);
            ids.push((version, hash));
        }
        Some(Self { chunks: chunks.into_iter().map(Chunk::seal).collect(), ids })
    }
}
