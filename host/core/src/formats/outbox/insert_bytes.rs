//! A staged insert as the body of an outbox entry. The bytes are the same in all formats, apart from compression.
//!
//! ```text
//! database, table, header    strings
//! sources                    a count, then for each: topic (string), partition (i32), generation (u64)
//! items                      a count, then for each five varints: source, offset, high mark, rows, bytes
//! rows                       to the end
//! ```
//!
//! Strings, counts and numbers are as in RowBinary. An item's offset and high mark are differences from those of the
//! item before it, which keeps them short.

use super::staged_insert::{Item, Source, StagedInsert};
use crate::encode::binary::{Reader, push_length, push_string};
use crate::record::{Cursor, Partition, TableName};
use bytes::Bytes;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use std::io::{Read, Write};

impl StagedInsert {
    /// Its bytes as an LZ4 frame.
    pub fn compress(&self) -> std::io::Result<Bytes> {
        let info = FrameInfo::new()
            .block_size(BlockSize::Max256KB)
            .block_checksums(true);
        let buffer = Vec::with_capacity(self.rows.iter().map(Bytes::len).sum());
        let mut frame = FrameEncoder::with_frame_info(info, buffer);
        frame.write_all(&self.preface())?;
        for piece in &self.rows {
            frame.write_all(piece)?;
        }
        Ok(frame.finish()?.into())
    }

    /// All that comes before the rows.
    fn preface(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.header.len() + self.items.len() * 6);
        push_string(&mut out, self.table.database.as_bytes());
        push_string(&mut out, self.table.table.as_bytes());
        push_string(&mut out, &self.header);
        push_length(&mut out, self.sources.len());
        for source in &self.sources {
            push_partition(&mut out, &source.partition);
            out.extend(source.generation.to_le_bytes());
        }
        push_length(&mut out, self.items.len());
        let mut previous = Cursor::default();
        for item in &self.items {
            let offset_step = item.at.offset.wrapping_sub(previous.offset);
            let high_mark_step = item.at.high_mark_ms.wrapping_sub(previous.high_mark_ms);
            push_length(&mut out, item.source as usize);
            push_length(&mut out, offset_step as usize);
            push_length(&mut out, high_mark_step as usize);
            push_length(&mut out, item.rows as usize);
            push_length(&mut out, item.bytes as usize);
            previous = item.at;
        }
        out
    }
}

/// None if the frame is damaged.
pub fn read_compressed(frame: &[u8]) -> Option<StagedInsert> {
    let mut body = Vec::new();
    FrameDecoder::new(frame).read_to_end(&mut body).ok()?;
    read(&body.into())
}

/// None if the bytes are damaged. The row order is in another entry, so it is left unset.
pub fn read(body: &Bytes) -> Option<StagedInsert> {
    let mut reader = Reader(body);
    let database = reader.text()?;
    let table = reader.text()?;
    let header = body.slice_ref(reader.bytes()?);
    let mut insert = StagedInsert::new(TableName::new(database, table), header, None);
    for _ in 0..reader.length()? {
        insert.sources.push(Source {
            partition: read_partition(&mut reader)?,
            generation: u64::from_le_bytes(reader.array()?),
        });
    }
    let mut at = Cursor::default();
    for _ in 0..reader.length()? {
        let source = reader.length()?;
        if source >= insert.sources.len() {
            return None;
        }
        at.offset = at.offset.wrapping_add(reader.length()? as i64);
        at.high_mark_ms = at.high_mark_ms.wrapping_add(reader.length()? as i64);
        insert.items.push(Item {
            source: source as u32,
            at,
            rows: reader.length()? as u32,
            bytes: reader.length()? as u32,
        });
    }
    let rows = body.slice_ref(reader.0);
    if rows.len() != insert.count_bytes(0..insert.items.len()) {
        return None;
    }
    insert.rows.push(rows);
    Some(insert)
}

pub fn push_partition(out: &mut Vec<u8>, partition: &Partition) {
    push_string(out, partition.topic.as_bytes());
    out.extend(partition.index.to_le_bytes());
}

pub fn read_partition(reader: &mut Reader<'_>) -> Option<Partition> {
    let topic = reader.text()?;
    let index = i32::from_le_bytes(reader.array()?);
    Some(Partition::new(topic, index))
}
