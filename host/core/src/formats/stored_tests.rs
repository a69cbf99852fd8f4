//! Today's code reads what releases stored, and writes the same. The bytes are in `tests/stored`.

use super::offset_metadata::OffsetMetadata;
use super::outbox::{self, Outbox, Staged};
use super::pieces::{self, PieceName};
use super::{dead_letters, truncates};
use crate::delivery::isolate::Progress;
use crate::encode::native::Body;
use crate::record::BatchName;
use crate::schema::topology::{Cluster, Topology};
use bytes::Bytes;
use serde_json::Value;
use std::fmt::Write;

macro_rules! stored {
    ($path:literal) => {
        include_bytes!(concat!("../../../../tests/stored/", $path)).as_slice()
    };
}

fn read_batch(bytes: &'static [u8]) -> Staged {
    Outbox::read(&Bytes::from_static(bytes)).expect("the batch is not damaged")
}

/// Each insert's table and columns, and where its rows come from. It leaves out the database, which differs by folder.
fn outline(batch: &Staged) -> String {
    let mut text = String::new();
    for insert in &batch.inserts {
        let columns = insert.columns().len();
        write!(text, "{} ({columns} columns):", insert.table.table).unwrap();
        let mut records = Vec::new();
        for item in &insert.items {
            let partition = &insert.sources[item.source as usize].partition;
            let (_, topic) = partition.topic.split_once('.').unwrap();
            records.push(format!("{topic}[{}]@{}", partition.index, item.at.offset));
        }
        records.sort();
        writeln!(text, " {}", records.join(" ")).unwrap();
    }
    text
}

#[test]
fn every_format_of_the_outbox_gives_the_same_batch() {
    let expected = "\
        defaults (4 columns): defaults[0]@0 defaults[0]@1 defaults[0]@2\n\
        keyed (2 columns): keyed[0]@0 keyed[0]@1 keyed[0]@2\n\
        picky (1 columns): picky[0]@0 picky[0]@1 picky[0]@2 picky[0]@3\n\
        plain (2 columns): plain[0]@0 plain[1]@0\n\
        wasmhouse_dead_letters (14 columns): plain[0]@1\n";
    for bytes in [
        stored!("outbox-1/committed.rowbinary"),
        stored!("outbox-2/committed.rowbinary"),
        stored!("outbox-3/committed.rowbinary"),
    ] {
        let batch = read_batch(bytes);
        assert_eq!(outline(&batch), expected);
        assert_eq!(batch.partitions.len(), 5);
    }
}

#[test]
fn a_stored_batch_that_is_cut_short_is_damaged() {
    let whole = stored!("outbox-2/committed.rowbinary");
    let cut = Bytes::from_static(&whole[..whole.len() - 1]);
    assert!(Outbox::read(&cut).is_none());
}

/// ClickHouse knows a repeated insert only if it has the same blocks.
#[test]
fn a_stored_batch_makes_the_bytes_that_its_release_sent() {
    let mut rows = read_batch(stored!("outbox-2/committed.rowbinary"));
    let defaults = rows.inserts.remove(0);
    assert!(defaults.order.is_none());
    let body = Body::as_rows(&defaults.rows_of(0..3));
    assert_eq!(body.bytes.concat(), stored!("outbox-2/insert-0.bin"));

    let native = read_batch(stored!("outbox-3/committed.rowbinary"));
    let sent = [
        stored!("outbox-3/insert-0.bin"),
        stored!("outbox-3/insert-1.bin"),
    ];
    for (index, sent) in sent.into_iter().enumerate() {
        let insert = &native.inserts[index];
        let order = insert.order.as_ref().unwrap();
        let body = Body::new(&insert.rows_of(0..3), order).unwrap();
        assert_eq!(body.bytes.concat(), sent, "{}", insert.table);
    }
}

fn json_lines(bytes: &[u8]) -> Vec<Value> {
    let lines = str::from_utf8(bytes).unwrap().lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn batch_named_in(offsets: &[u8]) -> BatchName {
    let commit = json_lines(offsets).remove(0);
    let metadata = OffsetMetadata::read(commit["metadata"].as_str().unwrap());
    metadata.unwrap().unwrap().batch.unwrap()
}

#[test]
fn stored_notes_and_tokens_name_the_pieces_of_a_halved_insert() {
    let notes = read_batch(stored!("outbox-2/noted.rowbinary")).notes;
    let picky = PieceName::whole(2, 4);
    let [first_half, second_half] = picky.halves();
    assert_eq!(picky.progress(&notes), Progress::Halved);
    assert_eq!(first_half.halves()[0].progress(&notes), Progress::Done);
    assert_eq!(second_half.progress(&notes), Progress::Untried);

    let token = second_half.token(batch_named_in(stored!("outbox-2/offsets.jsonl")));
    assert_eq!(
        json_lines(stored!("outbox-2/inserts.jsonl"))[7]["token"],
        token
    );
    assert_eq!(
        pieces::repair_token(&token, 0).as_bytes(),
        stored!("outbox-2/repair-token.txt")
    );
}

#[test]
fn stored_notes_and_tokens_name_the_shares_of_shards() {
    let notes = read_batch(stored!("outbox-3-shards/noted.rowbinary")).notes;
    let whole = PieceName::whole(0, 8);
    assert_eq!(whole.progress(&notes), Progress::DividedByShard);
    assert_eq!(whole.share(0, 4).progress(&notes), Progress::Done);
    assert_eq!(whole.share(1, 4).progress(&notes), Progress::Halved);

    let [_, last_piece] = whole.share(1, 4).halves();
    let batch = batch_named_in(stored!("outbox-3-shards/offsets.jsonl"));
    let inserts = json_lines(stored!("outbox-3-shards/inserts.jsonl"));
    assert_eq!(inserts.last().unwrap()["token"], last_piece.token(batch));
}

#[test]
fn stored_offset_metadata_is_read_and_written_back_unchanged() {
    for (lines, names_a_batch) in [
        (stored!("outbox-1/offsets.jsonl"), true),
        (stored!("outbox-2/offsets.jsonl"), true),
        (stored!("tables-1/offsets.jsonl"), false),
    ] {
        for commit in json_lines(lines) {
            let text = commit["metadata"].as_str().unwrap();
            let metadata = OffsetMetadata::read(text).unwrap().unwrap();
            assert_eq!(metadata.log.topic.as_deref(), commit["topic_id"].as_str());
            assert_eq!(metadata.batch.is_some(), names_a_batch);
            assert_eq!(metadata.write(), text);
        }
    }
}

/// Takes from the statement for the dead letters what their upgrade adds.
fn as_format_1(statement: String) -> String {
    statement
        .replace(", `code` LowCardinality(String))", ")")
        .replace(dead_letters::COMMENT, dead_letters::FORMAT_1_COMMENT)
}

#[test]
fn our_own_tables_are_created_with_the_statements_of_their_release() {
    let single = &Topology::Single;
    let shards = &Topology::Cluster(Cluster {
        name: "main".into(),
        shards: 2,
    });
    for (today, released) in [
        (
            as_format_1(dead_letters::create("stored_tables_1", single)),
            stored!("tables-1/wasmhouse_dead_letters.sql"),
        ),
        (
            truncates::create_log("stored_tables_1", single),
            stored!("tables-1/wasmhouse_truncates.sql"),
        ),
        (
            outbox::create("stored_outbox_3", single),
            stored!("outbox-3/wasmhouse_outbox.sql"),
        ),
        (
            as_format_1(dead_letters::create("stored_tables_2_shards", shards)),
            stored!("tables-2-shards/wasmhouse_dead_letters.sql"),
        ),
        (
            truncates::create_log("stored_tables_2_shards", shards),
            stored!("tables-2-shards/wasmhouse_truncates.sql"),
        ),
        (
            outbox::create("stored_tables_2_shards", shards),
            stored!("tables-2-shards/wasmhouse_outbox.sql"),
        ),
    ] {
        assert_eq!(today, str::from_utf8(released).unwrap());
    }
}
