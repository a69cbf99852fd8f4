//! The table of dead letters, format 1.

use super::outbox::{Item, StagedInsert};
use crate::encode::binary;
use crate::encode::binary::{PRESENT, push_length, push_string};
use crate::encode::native::RowOrder;
use crate::record::{DeadLetter, Packed, TableName};
use crate::schema::sql;
use crate::schema::topology::Topology;

pub const TABLE: &str = "wasmhouse_dead_letters";
pub const COMMENT: &str = "wasmhouse dead letters, format 1";

/// With `version`, this tells the letters of a partition apart.
pub const HASH: &str = "cityHash64(ifNull(value, ''))";

const COLUMNS: [(&str, &str); 14] = [
    ("time", "DateTime64(3, 'UTC')"),
    ("group", "LowCardinality(String)"),
    ("topic", "LowCardinality(String)"),
    ("partition", "Int32"),
    ("offset", "Int64"),
    ("timestamp_ms", "Int64"),
    ("version", "UInt128"),
    ("key", "Nullable(String)"),
    ("value", "Nullable(String)"),
    ("headers", "Array(Tuple(String, Nullable(String)))"),
    ("stage", "LowCardinality(String)"),
    ("cause", "String"),
    ("help", "String"),
    ("generation", "String"),
];

pub fn name(database: &str) -> TableName {
    TableName::new(database, TABLE)
}

/// A record that comes again after a crash replaces its earlier letter.
pub fn create(database: &str, topology: &Topology) -> String {
    let columns: Vec<_> = COLUMNS
        .iter()
        .map(|(name, kind)| format!("{} {kind}", sql::name(name)))
        .collect();
    format!(
        "{} ORDER BY (`group`, topic, `partition`, version, {HASH}) SETTINGS {} COMMENT {}",
        topology.create_own(
            &name(database),
            &columns.join(", "),
            "ReplacingMergeTree",
            &["time"]
        ),
        topology.window_settings(),
        sql::text(COMMENT),
    )
}

pub fn staged_insert(
    database: &str,
    group: &str,
    letters: &[DeadLetter],
    now_ms: i64,
) -> StagedInsert {
    let mut staged_insert = StagedInsert::new(
        name(database),
        binary::header(COLUMNS.into_iter()),
        Some(RowOrder::Free),
    );
    let mut out = Vec::new();
    for letter in letters {
        let (start, source) = (
            out.len(),
            staged_insert.source(&letter.chunk.partition, letter.generation),
        );
        push_row(&mut out, group, letter, now_ms);
        let at = letter.chunk.entry(letter.index).cursor();
        staged_insert.items.push(Item {
            source,
            at,
            rows: 1,
            bytes: (out.len() - start) as u32,
        });
    }
    StagedInsert {
        rows: vec![out.into()],
        ..staged_insert
    }
}

fn push_row(
    out: &mut Vec<u8>,
    group: &str,
    DeadLetter {
        chunk,
        index,
        generation,
        cause,
    }: &DeadLetter,
    now_ms: i64,
) {
    fn next(out: &mut Vec<u8>) -> &mut Vec<u8> {
        out.push(PRESENT);
        out
    }
    let entry = chunk.entry(*index);
    next(out).extend(now_ms.to_le_bytes());
    push_string(next(out), group.as_bytes());
    push_string(next(out), chunk.partition.topic.as_bytes());
    next(out).extend(chunk.partition.index.to_le_bytes());
    next(out).extend(entry.offset.to_le_bytes());
    next(out).extend(entry.timestamp_ms.to_le_bytes());
    next(out).extend(entry.version().to_le_bytes());
    push_nullable(next(out), chunk.key(entry).map(Packed::whole).as_deref());
    push_nullable(next(out), chunk.value(entry).map(Packed::whole).as_deref());
    push_length(next(out), chunk.headers(entry).iter().count());
    for (name, value) in chunk.headers(entry).iter() {
        push_string(out, name);
        push_nullable(out, value);
    }
    for text in [
        cause.stage.name(),
        &cause.problem.text,
        &cause.problem.help,
        &format!("{generation:016x}"),
    ] {
        push_string(next(out), text.as_bytes());
    }
}

fn push_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    out.push(bytes.is_none().into());
    bytes.inspect(|bytes| push_string(out, bytes));
}
