//! A batch as the entries of the outbox, and back.

use super::insert_bytes::{self, push_partition, read_partition};
use super::staged_insert::StagedInsert;
use crate::encode::binary::Reader;
use crate::record::Partition;
use crate::schema::order::RowOrder;
use bytes::Bytes;
use std::collections::BTreeSet;

/// The entry that lists the batch's Kafka partitions.
pub const PARTITIONS: &str = "partitions";
/// Starts the entry of a staged insert, before its index.
const INSERT: &str = "parcel ";
/// Ends the entry of a staged insert whose body is an LZ4 frame.
const COMPRESSED: &str = " lz4";
/// Starts the entry that gives a staged insert's row order, before its index.
const ORDER: &str = "native ";

/// A batch in the outbox.
#[derive(Debug, Default)]
pub struct Staged {
    /// The Kafka partitions whose commits may name the batch.
    pub partitions: Vec<Partition>,
    pub inserts: Vec<StagedInsert>,
    /// What has been recorded about applying it.
    pub notes: BTreeSet<String>,
    /// The time since it was staged, by the server's clock.
    pub age_seconds: u32,
}

/// A row of the outbox.
pub struct Entry {
    pub name: String,
    pub body: Bytes,
}

impl Entry {
    pub fn without_body(name: String) -> Self {
        Self {
            name,
            body: Bytes::new(),
        }
    }
}

/// The entries that stage a batch. Notes are added later, one at a time.
pub fn write(staged: &Staged) -> Vec<Entry> {
    let mut partitions = Vec::new();
    for partition in &staged.partitions {
        push_partition(&mut partitions, partition);
    }
    let mut entries = vec![Entry {
        name: PARTITIONS.to_owned(),
        body: partitions.into(),
    }];
    for (index, insert) in staged.inserts.iter().enumerate() {
        entries.push(Entry {
            name: format!("{INSERT}{index:06}{COMPRESSED}"),
            body: insert.compress().expect("writing to memory does not fail"),
        });
        if let Some(order) = &insert.order {
            entries.push(Entry::without_body(write_order(index, order)));
        }
    }
    entries
}

/// Reads rows of name, age and body in RowBinary, sorted by name. None if they are damaged.
pub fn read(answer: &Bytes) -> Option<Staged> {
    let mut reader = Reader(answer);
    let mut staged = Staged::default();
    // The entries of the orders sort before those of their inserts.
    let mut orders = Vec::new();
    while !reader.0.is_empty() {
        let name = reader.text()?;
        let age_seconds = u32::from_le_bytes(reader.array()?);
        let body = reader.bytes()?;
        if name == PARTITIONS {
            let mut list = Reader(body);
            while !list.0.is_empty() {
                staged.partitions.push(read_partition(&mut list)?);
            }
            staged.age_seconds = age_seconds;
        } else if let Some(rest) = name.strip_prefix(INSERT) {
            let insert = read_insert(rest, &answer.slice_ref(body), staged.inserts.len())?;
            staged.inserts.push(insert);
        } else if let Some(rest) = name.strip_prefix(ORDER) {
            orders.push(read_order(rest)?);
        } else {
            staged.notes.insert(name.to_owned());
        }
    }
    for (index, order) in orders {
        staged.inserts.get_mut(index)?.order = Some(order);
    }
    Some(staged)
}

/// `name` is what follows [`INSERT`]. None unless it has the expected index, since a gap means that an insert is lost.
fn read_insert(name: &str, body: &Bytes, expected_index: usize) -> Option<StagedInsert> {
    let (index, insert) = match name.strip_suffix(COMPRESSED) {
        Some(index) => (index, insert_bytes::read_compressed(body)?),
        None => (name, insert_bytes::read(body)?),
    };
    if index.parse() != Ok(expected_index) {
        return None;
    }
    Some(insert)
}

fn write_order(index: usize, order: &RowOrder) -> String {
    let RowOrder::ByKey(columns) = order else {
        return format!("{ORDER}{index:06} free");
    };
    let mut name = format!("{ORDER}{index:06} by");
    for column in columns {
        name += &format!(" {column}");
    }
    name
}

/// `name` is what follows [`ORDER`]. Returns the insert's index and its order.
fn read_order(name: &str) -> Option<(usize, RowOrder)> {
    let mut words = name.split(' ');
    let index = words.next()?.parse().ok()?;
    let order = match words.next()? {
        "free" => RowOrder::Free,
        "by" => {
            let columns = words.map(|column| column.parse().ok());
            RowOrder::ByKey(columns.collect::<Option<_>>()?)
        }
        _ => return None,
    };
    Some((index, order))
}
