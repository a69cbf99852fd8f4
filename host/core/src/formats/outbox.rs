//! The outbox, format 3: a partition for each batch, holding what the batch inserts and notes on how far it has got.

use crate::encode::binary::{Reader, Rows, push_length, push_string};
use crate::encode::native;
use crate::encode::native::{Body, RowOrder};
use crate::record::{BatchName, Cursor, Partition, TableName};
use crate::schema::topology::Topology;
use crate::schema::{OUTBOX_TABLE, sql};
use bytes::Bytes;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::ops::Range;

pub const COMMENT: &str = "wasmhouse outbox, format 3";
const COLUMNS: &str = "owner String, batch String, entry String, body String CODEC(NONE), staged DateTime('UTC') DEFAULT now()";

/// The entry that lists the partitions whose commits may name the batch.
const PARTITIONS: &str = "partitions";
/// Starts the entry of a parcel, before its index. No other entry has a body.
const INSERT: &str = "parcel ";
/// Ends the entry of a parcel whose body is an LZ4 frame. Format 1 has it uncompressed, which costs the server more.
const COMPRESSED: &str = " lz4";
/// Starts the entry that says how a parcel's rows make Native blocks, as in `native 000002 free` or `native 000002
/// by 0 3`. Formats 1 and 2 have none. Any entry that is none of these is a note.
const NATIVE: &str = "native ";

/// A partition's node is made before its first part, which has reached the log by this age.
const SETTLED_SECONDS: u32 = 10;

pub fn name(database: &str) -> TableName {
    TableName::new(database, OUTBOX_TABLE)
}

pub fn create(database: &str, topology: &Topology) -> String {
    // An entry that is written twice does no harm, and a partition can be forgotten only once its parts are deleted.
    let in_keeper = match topology {
        Topology::Single => "",
        _ => {
            ", replicated_deduplication_window = 0, cleanup_delay_period = 5, max_cleanup_delay_period = 10"
        }
    };
    format!(
        "{} PARTITION BY batch ORDER BY entry SETTINGS old_parts_lifetime = 5{in_keeper} COMMENT {}",
        topology.create_own(&name(database), COLUMNS, "MergeTree", &[]),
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
pub struct StagedInsert {
    pub table: TableName,
    pub header: Bytes,
    pub sources: Vec<Source>,
    pub items: Vec<Item>,
    /// The items' rows.
    pub rows: Vec<Bytes>,
    /// Whoever applies it has to make the same blocks. None in formats 1 and 2, whose rows were sent as they are.
    pub order: Option<RowOrder>,
}

impl StagedInsert {
    pub fn new(table: TableName, header: Bytes, order: Option<RowOrder>) -> Self {
        Self {
            table,
            header,
            sources: Vec::new(),
            items: Vec::new(),
            rows: Vec::new(),
            order,
        }
    }

    pub fn source(&mut self, partition: &Partition, generation: u64) -> u32 {
        let source = Source {
            partition: partition.clone(),
            generation,
        };
        self.sources
            .iter()
            .position(|it| *it == source)
            .unwrap_or_else(|| {
                self.sources.push(source);
                self.sources.len() - 1
            }) as u32
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.sources
            .iter()
            .map(|source| source.partition.clone())
            .collect()
    }

    /// The names and types that its rows were encoded for.
    pub fn columns(&self) -> Vec<(&str, &str)> {
        Reader(&self.header).header().unwrap_or_default()
    }

    pub fn count_rows(&self, items: Range<usize>) -> usize {
        self.items[items]
            .iter()
            .map(|item| item.rows as usize)
            .sum()
    }

    pub fn rows_of(&self, items: Range<usize>) -> Rows {
        let size = |items: &[Item]| items.iter().map(|item| item.bytes as usize).sum::<usize>();
        let (mut skip, mut left) = (size(&self.items[..items.start]), size(&self.items[items]));
        let cut = self.rows.iter().map(|rows| {
            let start = skip.min(rows.len());
            let end = rows.len().min(start + left);
            (skip, left) = (skip - start, left - (end - start));
            rows.slice(start..end)
        });
        Rows {
            header: self.header.clone(),
            pieces: cut.filter(|rows| !rows.is_empty()).collect(),
        }
    }

    /// A parcel of those rows of `items` for which `keep` has true. None if the rows are damaged.
    pub fn only(&self, items: Range<usize>, keep: &[bool]) -> Option<Self> {
        let rows = self.rows_of(items.clone());
        let all = rows.pieces.concat();
        let mut rest = all.as_slice();
        let mut lengths = native::row_lengths(&rows)?.into_iter().zip(keep);
        let mut kept = Self {
            items: Vec::new(),
            ..self.clone()
        };
        let mut bytes = Vec::new();
        for item in &self.items[items] {
            let mut smaller = Item {
                rows: 0,
                bytes: 0,
                ..*item
            };
            for (length, is_kept) in lengths.by_ref().take(item.rows as usize) {
                let row = rest.split_off(..length)?;
                if *is_kept {
                    bytes.extend_from_slice(row);
                    smaller.rows += 1;
                    smaller.bytes += length as u32;
                }
            }
            if smaller.rows > 0 {
                kept.items.push(smaller);
            }
        }
        kept.rows = vec![bytes.into()];
        Some(kept)
    }

    /// All but the rows, which follow it. Offsets and high marks are differences from the item before.
    fn preface(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.header.len() + self.items.len() * 6);
        for text in [
            self.table.database.as_bytes(),
            self.table.table.as_bytes(),
            &self.header,
        ] {
            push_string(&mut out, text);
        }
        push_length(&mut out, self.sources.len());
        for Source {
            partition,
            generation,
        } in &self.sources
        {
            push_partition(&mut out, partition);
            out.extend(generation.to_le_bytes());
        }
        push_length(&mut out, self.items.len());
        let mut last = Cursor::default();
        for &Item {
            source,
            at,
            rows,
            bytes,
        } in &self.items
        {
            let steps = [
                at.offset.wrapping_sub(last.offset),
                at.high_mark_ms.wrapping_sub(last.high_mark_ms),
            ];
            for number in [
                source as usize,
                steps[0] as usize,
                steps[1] as usize,
                rows as usize,
                bytes as usize,
            ] {
                push_length(&mut out, number);
            }
            last = at;
        }
        out
    }

    pub fn compress(&self) -> std::io::Result<Bytes> {
        let info = FrameInfo::new()
            .block_size(BlockSize::Max256KB)
            .block_checksums(true);
        let room = Vec::with_capacity(self.rows.iter().map(Bytes::len).sum());
        let mut frame = FrameEncoder::with_frame_info(info, room);
        frame.write_all(&self.preface())?;
        self.rows
            .iter()
            .try_for_each(|rows| frame.write_all(rows))?;
        Ok(frame.finish()?.into())
    }

    fn decompress(frame: &[u8]) -> Option<Self> {
        let mut body = Vec::new();
        FrameDecoder::new(frame).read_to_end(&mut body).ok()?;
        Self::read(&body.into())
    }

    fn read(body: &Bytes) -> Option<Self> {
        let mut reader = Reader(body);
        let table = TableName::new(reader.text()?, reader.text()?);
        let mut staged_insert = Self::new(table, body.slice_ref(reader.bytes()?), None);
        for _ in 0..reader.length()? {
            let partition = read_partition(&mut reader)?;
            staged_insert.sources.push(Source {
                partition,
                generation: u64::from_le_bytes(reader.array()?),
            });
        }
        let mut at = Cursor::default();
        for _ in 0..reader.length()? {
            let source = reader
                .length()
                .filter(|&source| source < staged_insert.sources.len())?
                as u32;
            at.offset = at.offset.wrapping_add(reader.length()? as i64);
            at.high_mark_ms = at.high_mark_ms.wrapping_add(reader.length()? as i64);
            staged_insert.items.push(Item {
                source,
                at,
                rows: reader.length()? as u32,
                bytes: reader.length()? as u32,
            });
        }
        staged_insert.rows.push(body.slice_ref(reader.0));
        (staged_insert
            .items
            .iter()
            .map(|item| item.bytes as usize)
            .sum::<usize>()
            == reader.0.len())
        .then_some(staged_insert)
    }
}

fn push_partition(out: &mut Vec<u8>, partition: &Partition) {
    push_string(out, partition.topic.as_bytes());
    out.extend(partition.index.to_le_bytes());
}

fn read_partition(reader: &mut Reader<'_>) -> Option<Partition> {
    Some(Partition::new(
        reader.text()?,
        i32::from_le_bytes(reader.array()?),
    ))
}

fn order_entry(index: usize, order: &RowOrder) -> String {
    match order {
        RowOrder::Free => format!("{NATIVE}{index:06} free"),
        RowOrder::ByKey(columns) => columns
            .iter()
            .fold(format!("{NATIVE}{index:06} by"), |entry, column| {
                format!("{entry} {column}")
            }),
    }
}

/// From what follows [`NATIVE`].
fn read_order(text: &str) -> Option<(usize, RowOrder)> {
    let mut words = text.split(' ');
    let index = words.next()?.parse().ok()?;
    let order = match words.next()? {
        "free" => RowOrder::Free,
        "by" => RowOrder::ByKey(
            words
                .map(|column| column.parse().ok())
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    };
    Some((index, order))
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
    pub inserts: Vec<StagedInsert>,
    pub notes: BTreeSet<String>,
    pub age_seconds: u32,
}

impl Outbox {
    /// The body that inserts these entries.
    fn body(&self, batch: BatchName, entries: Vec<(String, Bytes)>) -> Body {
        let for_each = |text: String| vec![Bytes::from(text); entries.len()];
        let owners = for_each(self.owner.clone());
        let batches = for_each(batch.to_string());
        let (names, bodies) = entries
            .into_iter()
            .map(|(name, body)| (Bytes::from(name), body))
            .unzip();
        Body::of_strings(&[
            ("owner", owners),
            ("batch", batches),
            ("entry", names),
            ("body", bodies),
        ])
    }

    pub fn stage(&self, batch: BatchName, staged: &Staged) -> Body {
        let mut partitions = Vec::new();
        for partition in &staged.partitions {
            push_partition(&mut partitions, partition);
        }
        let mut entries = vec![(PARTITIONS.to_owned(), partitions.into())];
        for (index, staged_insert) in staged.inserts.iter().enumerate() {
            let frame = staged_insert
                .compress()
                .expect("writing to memory does not fail");
            entries.push((format!("{INSERT}{index:06}{COMPRESSED}"), frame));
            if let Some(order) = &staged_insert.order {
                entries.push((order_entry(index, order), Bytes::new()));
            }
        }
        self.body(batch, entries)
    }

    pub fn note(&self, batch: BatchName, note: &str) -> Body {
        self.body(batch, vec![(note.to_owned(), Bytes::new())])
    }

    /// For [`Self::read`], in RowBinary. A batch whose staging was tried twice may have its entries twice.
    /// `is_caught_up` is a condition that fails the query on a replica that lags.
    pub fn query(&self, batch: BatchName, with_inserts: bool, is_caught_up: &str) -> String {
        format!(
            "SELECT entry, toUInt32(greatest(now() - staged, 0)), body FROM {} WHERE {is_caught_up} AND batch = '{batch}'{} \
             ORDER BY entry, staged LIMIT 1 BY entry",
            sql::table(&self.table),
            if with_inserts {
                String::new()
            } else {
                format!(" AND entry = '{PARTITIONS}'")
            },
        )
    }

    /// None if it is damaged. A batch that is not there has no partitions.
    pub fn read(answer: &Bytes) -> Option<Staged> {
        let (mut reader, mut staged) = (Reader(answer), Staged::default());
        let mut orders = Vec::new();
        while !reader.0.is_empty() {
            let (entry, age, body) = (
                reader.text()?,
                u32::from_le_bytes(reader.array()?),
                reader.bytes()?,
            );
            if entry == PARTITIONS {
                let mut partitions = Reader(body);
                while !partitions.0.is_empty() {
                    staged.partitions.push(read_partition(&mut partitions)?);
                }
                staged.age_seconds = age;
            } else if let Some(index) = entry.strip_prefix(INSERT) {
                let (index, staged_insert) = match index.strip_suffix(COMPRESSED) {
                    Some(index) => (index, StagedInsert::decompress(body)),
                    None => (index, StagedInsert::read(&answer.slice_ref(body))),
                };
                staged
                    .inserts
                    .push(staged_insert.filter(|_| index.parse() == Ok(staged.inserts.len()))?);
            } else if let Some(order) = entry.strip_prefix(NATIVE) {
                orders.push(read_order(order)?);
            } else {
                staged.notes.insert(entry.to_owned());
            }
        }
        for (index, order) in orders {
            staged.inserts.get_mut(index)?.order = Some(order);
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
        format!(
            "ALTER TABLE {} DROP PARTITION '{batch}'",
            sql::table(&self.table)
        )
    }

    /// Gives the ids of the partitions that are dropped and still have their node in Keeper, the oldest first.
    pub fn dropped_partitions(&self, is_caught_up: &str) -> String {
        format!(
            "SELECT name FROM system.zookeeper WHERE path IN (SELECT zookeeper_path || '/block_numbers' \
             FROM system.replicas WHERE {}) AND ctime < now() - {SETTLED_SECONDS} AND {is_caught_up} \
             AND name NOT IN (SELECT _partition_id FROM {}) ORDER BY czxid",
            sql::is_table(&self.table, "table"),
            sql::table(&self.table),
        )
    }

    pub fn forget_statement(&self, partition_ids: &[&str]) -> String {
        let commands: Vec<_> = partition_ids
            .iter()
            .map(|id| format!("FORGET PARTITION ID {}", sql::text(id)))
            .collect();
        format!(
            "ALTER TABLE {} {}",
            sql::table(&self.table),
            commands.join(", ")
        )
    }
}
