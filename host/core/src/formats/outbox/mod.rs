//! The outbox, format 3: the table in which exactly-once delivery stages a batch before it commits the offsets.
//!
//! Each batch is a partition of the table, and each row of it is an entry:
//!
//! | `entry` | `body` |
//! |---|---|
//! | `partitions` | The Kafka partitions whose commits may name the batch. |
//! | `parcel 000002 lz4` | The staged insert of that index, as an LZ4 frame. |
//! | `parcel 000002` | The same, uncompressed. Only format 1 has these. |
//! | `native 000002 free`, `native 000002 by 0 3` | Empty. The entry gives that insert's row order. New in format 3. |
//! | Anything else | Empty. The entry is a note on how far the batch has been applied. |

mod entries;
mod insert_bytes;
mod staged_insert;
mod table;

pub use entries::Staged;
pub use staged_insert::{Item, Source, StagedInsert};
pub use table::{COMMENT, Outbox, create, name};
