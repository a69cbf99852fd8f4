//! The outbox, format 2: a partition for each batch, holding what the batch inserts and notes on how far it has got.

use super::binary::{self, PRESENT, Reader, push_length, push_string};
use super::sql;
use crate::record::{BatchName, Cursor, Partition, TableName};
use bytes::Bytes;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::ops::Range;

pub const COMMENT: &str = "wasmhouse outbox, format 2";
const COLUMNS: [(&str, &str); 4] = [("owner", "String"), ("batch", "String"), ("entry", "String"), ("body", "String")];

/// The entry that lists the partitions whose commits may name the batch.
const PARTITIONS: &str = "partitions";
/// Starts the entry of a parcel, before its index. Any other entry is a note, and has no body.
const PARCEL: &str = "parcel ";
/// Ends the entry of a parcel whose body is an LZ4 frame. Format 1 has it uncompressed, which costs the server more.
const COMPRESSED: &str = " lz4";

pub fn name(database: &str) -> TableName {
    TableName::new(database, "wasmhouse_outbox")
}

pub fn create(database: &str, cluster: Option<&str>) -> String {
    format!(
        "CREATE TABLE IF NOT EXISTS {}{} (owner String, batch String, entry String, body String CODEC(NONE), \
         staged DateTime('UTC') DEFAULT now()) ENGINE = {}MergeTree PARTITION BY batch ORDER BY entry \
         SETTINGS old_parts_lifetime = 5 COMMENT {}",
        sql::table(&name(database)),
        sql::on_cluster(cluster),
        if cluster.is_some() { "Replicated" } else { "" },
        sql::text(COMMENT),
    )
}

/// Where some of a parcel's records come from.
#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    pub partition: Partition,
    pub generation: u64,
}

/// One record's rows in a parcel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Item {
    /// An index into the parcel's sources.
    pub source: u32,
    pub at: Cursor,
    pub rows: u32,
    pub bytes: u32,
}

/// What a batch inserts into one table, with enough to split it and to find a refused record again.
#[derive(Debug, Clone)]
pub struct Parcel {
    pub table: TableName,
    pub header: Bytes,
    pub sources: Vec<Source>,
    pub items: Vec<Item>,
    /// The items' rows, cut anywhere.
    pub rows: Vec<Bytes>,
}

impl Parcel {
    pub fn new(table: TableName, header: Bytes) -> Self {
        Self { table, header, sources: Vec::new(), items: Vec::new(), rows: Vec::new() }
    }

    pub fn source(&mut self, partition: &Partition, generation: u64) -> u32 {
        let source = Source { partition: partition.clone(), generation };
        self.sources.iter().position(|it| *it == source).unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        }) as u32
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.sources.iter().map(|source| source.partition.clone()).collect()
    }

    /// The names and types that its rows were encoded for.
    pub fn columns(&self) -> Vec<(&str, &str)> {
        Reader(&self.header).header().unwrap_or_default()
    }

    pub fn count_rows(&self, items: Range<usize>) -> usize {
        self.items[items].iter().map(|item| item.rows as usize).sum()
    }

    /// The body that inserts these items.
    pub fn body(&self, items: Range<usize>) -> Vec<Bytes> {
        let size = |items: &[Item]| items.iter().map(|item| item.bytes as usize).sum::<usize>();
        let (mut skip, mut left) = (size(&self.items[..items.start]), size(&self.items[items]));
        let cut = self.rows.iter().map(|rows| {
            let start = skip.min(rows.len());
            let end = rows.len().min(start + left);
            (skip, left) = (skip - start, left - (end - start));
            rows.slice(start..end)
        });
        [self.header.clone()].into_iter().chain(cut.filter(|rows| !rows.is_empty())).collect()
    }

    /// All but the rows, which follow it. Offsets and high marks are differences from the item before.
    fn preface(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.header.len() + self.items.len() * 6);
        for text in [self.table.database.as_bytes(), self.table.table.as_bytes(), &self.header] {
            push_string(&mut out, text);
        }
        push_length(&mut out, self.sources.len());
        for Source { partition, generation } in &self.sources {
            push_partition(&mut out, partition);
            out.extend(generation.to_le_bytes());
        }
        push_length(&mut out, self.items.len());
        let mut last = Cursor::default();
        for &Item { source, at, rows, bytes } in &self.items {
            let steps = [at.offset.wrapping_sub(last.offset), at.high_mark_ms.wrapping_sub(last.high_mark_ms)];
            for number in [source as usize, steps[0] as usize, steps[1] as usize, rows as usize, bytes as usize] {
                push_length(&mut out, number);
            }
            last = at;
        }
        out
    }

    fn compress(&self) -> std::io::Result<Bytes> {
        let info = FrameInfo::new().block_size(BlockSize::Max256KB).block_checksums(true);
        let room = Vec::with_capacity(self.rows.iter().map(Bytes::len).sum());
        let mut frame = FrameEncoder::with_frame_info(info, room);
        frame.write_all(&self.preface())?;
        self.rows.iter().try_for_each(|rows| frame.write_all(rows))?;
        Ok(frame.finish()?.into())
    }

    fn decompress(frame: &[u8]) -> Option<Self> {
        let mut body = Vec::new();
        FrameDecoder::new(frame).read_to_end(&mut body).ok()?;
        Self::read(&body.into())
    }

    fn read(body: &Bytes) -> Option<Self> {
        let mut reader = Reader(body);
        let mut parcel = Self::new(TableName::new(reader.text()?, reader.text()?), body.slice_ref(reader.bytes()?));
        for _ in 0..reader.length()? {
            let partition = read_partition(&mut reader)?;
            parcel.sources.push(Source { partition, generation: u64::from_le_bytes(reader.array()?) });
        }
        let mut at = Cursor::default();
        for _ in 0..reader.length()? {
            let source = reader.length().filter(|&source| source < parcel.sources.len())? as u32;
            at.offset = at.offset.wrapping_add(reader.length()? as i64);
            at.high_mark_ms = at.high_mark_ms.wrapping_add(reader.length()? as i64);
            parcel.items.push(Item { source, at, rows: reader.length()? as u32, bytes: reader.length()? as u32 });
        }
        parcel.rows.push(body.slice_ref(reader.0));
        (parcel.items.iter().map(|item| item.bytes as usize).sum::<usize>() == reader.0.len()).then_some(parcel)
    }
}

fn push_partition(out: &mut Vec<u8>, partition: &Partition) {
    push_string(out, partition.topic.as_bytes());
    out.extend(partition.index.to_le_bytes());
}

fn read_partition(reader: &mut Reader<'_>) -> Option<Partition> {
    Some(Partition::new(reader.text()?, i32::from_le_bytes(reader.array()?)))
}

/// One owner's view of the table.
pub struct Outbox {
    pub table: TableName,
    pub owner: String,
}

/// A batch as the outbox has it.
#[derive(Debug, Default)]
pub struct Staged {
    pub partitions: Vec<Partition>,
    pub parcels: Vec<Parcel>,
    pub notes: BTreeSet<String>,
    pub age_seconds: u32,
}

impl Outbox {
    pub fn statement(&self) -> String {
        binary::statement(&self.table, COLUMNS.into_iter())
    }

    /// The body that inserts these entries.
    fn body(&self, batch: BatchName, entries: impl Iterator<Item = (String, Bytes)>) -> Vec<Bytes> {
        let mut body = vec![binary::header(COLUMNS.into_iter())];
        for (entry, content) in entries {
            let mut out = Vec::new();
            for text in [&self.owner, &batch.to_string(), &entry] {
                out.push(PRESENT);
                push_string(&mut out, text.as_bytes());
            }
            out.push(PRESENT);
            push_length(&mut out, content.len());
            body.extend([out.into(), content]);
        }
        body
    }

    pub fn stage(&self, batch: BatchName, staged: &Staged) -> Vec<Bytes> {
        let mut partitions = Vec::new();
        staged.partitions.iter().for_each(|partition| push_partition(&mut partitions, partition));
        let parcels = staged.parcels.iter().enumerate().map(|(index, parcel)| {
            (format!("{PARCEL}{index:06}{COMPRESSED}"), parcel.compress().expect("writing to memory does not fail"))
        });
        self.body(batch, parcels.chain([(PARTITIONS.to_owned(), partitions.into())]))
    }

    pub fn note(&self, batch: BatchName, note: &str) -> Vec<Bytes> {
        self.body(batch, [(note.to_owned(), Bytes::new())].into_iter())
    }

    /// For [`Self::read`], in RowBinary. A batch whose staging was tried twice may have its entries twice.
    pub fn query(&self, batch: BatchName, with_parcels: bool) -> String {
        format!(
            "SELECT entry, toUInt32(greatest(now() - staged, 0)), body FROM {} WHERE batch = '{batch}'{} \
             ORDER BY entry, staged LIMIT 1 BY entry",
            sql::table(&self.table),
            if with_parcels { String::new() } else { format!(" AND entry = '{PARTITIONS}'") },
        )
    }

    /// None if it is damaged. A batch that is not there has no partitions.
    pub fn read(answer: &Bytes) -> Option<Staged> {
        let (mut reader, mut staged) = (Reader(answer), Staged::default());
        while !reader.0.is_empty() {
            let (entry, age, body) = (reader.text()?, u32::from_le_bytes(reader.array()?), reader.bytes()?);
            if entry == PARTITIONS {
                let mut partitions = Reader(body);
                while !partitions.0.is_empty() {
                    staged.partitions.push(read_partition(&mut partitions)?);
                }
                staged.age_seconds = age;
            } else if let Some(index) = entry.strip_prefix(PARCEL) {
                let (index, parcel) = match index.strip_suffix(COMPRESSED) {
                    Some(index) => (index, Parcel::decompress(body)),
                    None => (index, Parcel::read(&answer.slice_ref(body))),
                };
                staged.parcels.push(parcel.filter(|_| index.parse() == Ok(staged.parcels.len()))?);
            } else {
                staged.notes.insert(entry.to_owned());
            }
        }
        Some(staged)
    }

    /// Gives the names of this owner's batches that nothing was added to for so long, one a line.
    pub fn older_than(&self, seconds: u32) -> String {
        let (table, owner) = (sql::table(&self.table), sql::text(&self.owner));
        format!(
            "SELECT batch FROM {table} WHERE owner = {owner} GROUP BY batch HAVING max(staged) < now() - {seconds} ORDER BY batch"
        )
    }

    pub fn drop_statement(&self, batch: BatchName) -> String {
        format!("ALTER TABLE {} DROP PARTITION '{batch}'", sql::table(&self.table))
    }
}
