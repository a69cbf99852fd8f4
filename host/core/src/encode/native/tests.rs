//! How rows are grouped into blocks. The bytes of each type are tested against real servers.

use super::body::Body;
use super::grouping;
use super::layout::{Layout, row_lengths};
use crate::encode::binary::{self, ABSENT, PRESENT, Rows};
use crate::schema::order::RowOrder;
use bytes::Bytes;
use std::collections::HashMap;

/// A key, a serial number, and two columns that may be left out.
fn random_rows(seed: u64, count: u8) -> Rows {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = Vec::new();
    for serial in 0..count {
        bytes.extend([PRESENT, random.u8(..20), PRESENT, serial]);
        for _ in 0..2 {
            bytes.extend(if random.bool() {
                &[PRESENT, 7][..]
            } else {
                &[ABSENT]
            });
        }
    }
    let header = binary::header(
        ["key", "serial", "a", "b"]
            .into_iter()
            .map(|name| (name, "UInt8")),
    );
    Rows {
        header,
        pieces: vec![bytes.into()],
    }
}

/// Each block's rows, as their keys and serial numbers.
fn blocks(rows: &Rows, order: &RowOrder) -> Vec<Vec<(u8, u8)>> {
    let blocks =
        grouping::into_blocks(&Layout::of(rows).unwrap(), &rows.pieces, order, |_| true).unwrap();
    blocks
        .iter()
        .map(|block| block.iter().map(|row| (row[1], row[3])).collect())
        .collect()
}

#[test]
fn rows_in_any_order_make_one_block_for_each_set_of_columns() {
    assert_eq!(blocks(&random_rows(1, 200), &RowOrder::Free).len(), 4);
}

#[test]
fn the_changes_of_a_key_keep_their_order_and_none_is_lost() {
    for seed in 0..200 {
        let rows = random_rows(seed, 200);
        let grouped = blocks(&rows, &RowOrder::ByKey(vec![0]));
        let mut latest = HashMap::new();
        for (key, serial) in grouped.concat() {
            assert!(latest.insert(key, serial) < Some(serial), "seed {seed}");
        }
        assert_eq!(grouped.concat().len(), 200);
        assert!(
            grouped.len() < blocks(&rows, &RowOrder::STRICT).len(),
            "seed {seed}"
        );
    }
}

#[test]
fn a_strict_order_moves_no_row() {
    let grouped = blocks(&random_rows(2, 200), &RowOrder::STRICT).concat();
    assert!(grouped.into_iter().map(|(_, serial)| serial).eq(0..200));
}

#[test]
fn the_body_does_not_depend_on_where_the_rows_are_cut_into_pieces() {
    let whole = random_rows(3, 100);
    let mut rest = whole.pieces[0].clone();
    let pieces = row_lengths(&whole)
        .unwrap()
        .into_iter()
        .map(|length| rest.split_to(length))
        .collect();
    let cut = Rows {
        header: whole.header.clone(),
        pieces,
    };
    let [whole, cut] = [whole, cut].map(|rows| {
        Body::new(&rows, &RowOrder::ByKey(vec![0]))
            .unwrap()
            .bytes
            .concat()
    });
    assert_eq!(whole, cut);
}

#[test]
fn rows_that_end_too_early_give_no_body() {
    let mut rows = random_rows(4, 10);
    rows.pieces.push(Bytes::from_static(&[PRESENT, 1, PRESENT]));
    assert!(Body::new(&rows, &RowOrder::Free).is_none());
}
