//! Sorts rows into blocks by the columns that they leave out.
//!
//! A block costs the server as much as a thousand rows, so rows join an earlier block where they can. That changes
//! their order. Many engines break ties by order, so a row never goes into a block before that of the last row with its key.

use super::layout::Layout;
use crate::encode::binary::Reader;
use crate::schema::order::RowOrder;
use bytes::Bytes;
use std::collections::HashMap;

/// Gives each block's rows, without those whose index is not wanted. None if they are not what `layout` says.
pub(super) fn into_blocks<'a>(
    layout: &Layout<'a>,
    pieces: &'a [Bytes],
    order: &RowOrder,
    is_wanted: impl Fn(usize) -> bool,
) -> Option<Vec<Vec<&'a [u8]>>> {
    let mut blocks: Vec<Vec<&[u8]>> = Vec::new();
    // The last block for each set of given columns, and the last that has a row of each key.
    let mut latest_with_columns = HashMap::<Vec<bool>, usize>::new();
    let mut latest_with_key = HashMap::<Vec<Option<&[u8]>>, usize>::new();
    let mut index = 0;
    let mut cells = Vec::new();
    let mut given = Vec::new();
    for piece in pieces {
        let mut reader = Reader(piece);
        while !reader.0.is_empty() {
            let row = layout.read_row(&mut reader, &mut cells)?;
            given.clear();
            given.extend(cells.iter().map(Option::is_some));
            // The first block that this row may join.
            let mut unordered = 0;
            let earliest = match order {
                RowOrder::Free => &mut unordered,
                RowOrder::ByKey(columns) => {
                    let key: Option<Vec<_>> = columns
                        .iter()
                        .map(|column| cells.get(*column).copied())
                        .collect();
                    latest_with_key.entry(key?).or_default()
                }
            };
            let block = match latest_with_columns.get(&given) {
                Some(&block) if block >= *earliest => block,
                _ => {
                    latest_with_columns.insert(given.clone(), blocks.len());
                    blocks.push(Vec::new());
                    blocks.len() - 1
                }
            };
            *earliest = block;
            if is_wanted(index) {
                blocks[block].push(row);
            }
            index += 1;
        }
    }
    Some(blocks)
}
