//! Reads dead letters back: by cause, and a page at a time as the records that they were.

use super::dead_letters::HASH;
use crate::encode::binary::Reader;
use crate::record::{Chunk, Headers, Partition, Record};
use crate::schema::source::Source;
use crate::schema::sql;
use serde::Deserialize;
use std::sync::Arc;

const PAGE_LETTERS: usize = 10_000;
const PAGE_BYTES: usize = 32 << 20;

/// One group's letters, as far as they were there at some moment.
pub struct Letters {
    source: Source,
    condition: String,
}

/// A letter's version and hash, by which those of a partition are ordered.
pub type LetterId = (u128, u64);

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

/// The next letters of a partition.
pub struct Page {
    pub chunks: Vec<Arc<Chunk>>,
    pub ids: Vec<LetterId>,
}

impl Letters {
    pub fn new(source: &Source, group: &str, before_ms: i64) -> Self {
        let condition = format!(
            "`group` = {} AND toUnixTimestamp64Milli(time) < {before_ms}",
            sql::text(group)
        );
        Self {
            source: source.clone(),
            condition,
        }
    }

    /// What follows FROM, for those of which `condition` holds too.
    fn matching(&self, condition: &str) -> String {
        let latest_of_each =
            format!("ORDER BY time DESC LIMIT 1 BY topic, `partition`, version, {HASH}");
        self.source.rows(
            &format!("{} AND {condition}", self.condition),
            &latest_of_each,
        )
    }

    /// The most frequent first.
    pub fn kinds(&self) -> String {
        let value = sql::text(crate::problem::VALUES);
        format!(
            "SELECT topic, stage, toUInt32(count()) AS letters, toString(toDateTime(max(time), 'UTC')) AS latest, \
             argMax(concat('[', toString(`partition`), ']@', toString(offset)), (time, version, cause)) AS position, \
             argMax(cause, (time, version, cause)) AS example, argMax(help, (time, version, cause)) AS advice \
             FROM {} GROUP BY topic, stage, replaceRegexpAll(cause, {value}, ' ') \
             ORDER BY letters DESC, topic, example",
            self.matching("1"),
        )
    }

    pub fn places(&self) -> String {
        format!(
            "SELECT DISTINCT topic, `partition` FROM {} ORDER BY ALL",
            self.matching("1")
        )
    }

    /// A page starts after the one before it, since a replica may still have the letters that were removed.
    fn first(
        &self,
        columns: &str,
        partition: &Partition,
        after: Option<LetterId>,
        count: usize,
    ) -> String {
        let after = after.map(|(version, hash)| {
            format!(" AND (version, {HASH}) > (toUInt128('{version}'), {hash})")
        });
        let letters = self.matching(&(within(partition) + &after.unwrap_or_default()));
        format!("SELECT {columns} FROM {letters} ORDER BY version, {HASH} LIMIT {count}")
    }

    /// Gives the number of letters that make the next page.
    pub fn page_length(&self, partition: &Partition, after: Option<LetterId>) -> String {
        let columns = format!("version, {HASH} AS hash, length(ifNull(value, '')) AS size");
        let sizes = self.first(&columns, partition, after, PAGE_LETTERS);
        format!(
            "SELECT countIf(before < {PAGE_BYTES}) FROM (SELECT sum(size) OVER (ORDER BY version, hash) - size AS before FROM ({sizes}))"
        )
    }

    /// For [`Page::read`], in RowBinary.
    pub fn page(&self, partition: &Partition, after: Option<LetterId>, length: usize) -> String {
        self.first(
            &format!("version, {HASH}, offset, timestamp_ms, key, value, headers"),
            partition,
            after,
            length,
        )
    }

    /// True for these letters, but not for one that has been written again since, for a new cause.
    pub fn is_among(&self, partition: &Partition, ids: &[LetterId]) -> String {
        let ids: Vec<_> = ids
            .iter()
            .map(|(version, hash)| format!("'{version}/{hash}'"))
            .collect();
        format!(
            "{} AND {} AND concat(toString(version), '/', toString({HASH})) IN ({})",
            self.condition,
            within(partition),
            ids.join(", "),
        )
    }
}

fn within(partition: &Partition) -> String {
    format!(
        "topic = {} AND `partition` = {}",
        sql::text(&partition.topic),
        partition.index
    )
}

impl Page {
    pub fn read(partition: &Partition, answer: &[u8]) -> Option<Self> {
        let (mut reader, mut chunks, mut ids) = (Reader(answer), Vec::<Chunk>::new(), Vec::new());
        while !reader.0.is_empty() {
            let (version, hash) = (
                u128::from_le_bytes(reader.array()?),
                u64::from_le_bytes(reader.array()?),
            );
            let (offset, timestamp_ms) = (
                i64::from_le_bytes(reader.array()?),
                i64::from_le_bytes(reader.array()?),
            );
            let (key, value, mut headers) = (reader.nullable()?, reader.nullable()?, Vec::new());
            for _ in 0..reader.length()? {
                Headers::push(&mut headers, reader.bytes()?, reader.nullable()?);
            }
            if chunks.last().is_none_or(Chunk::is_full) {
                chunks.push(Chunk::new(partition.clone(), 0));
            }
            let (topic, partition) = (&*partition.topic, partition.index);
            let record = Record {
                topic,
                partition,
                offset,
                timestamp_ms,
                key,
                value,
                headers: Headers(&headers),
            };
            chunks
                .last_mut()?
                .push(&record, (version >> 64) as i64, [None, None]);
            ids.push((version, hash));
        }
        Some(Self {
            chunks: chunks.into_iter().map(Chunk::seal).collect(),
            ids,
        })
    }
}
