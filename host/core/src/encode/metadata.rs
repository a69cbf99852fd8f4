//! Writes the metadata columns, such as `__offset`, `__version` and `__deleted`.

use super::error::WriteResult;
use super::number::Number;
use super::value::Writer;
use crate::record::{Change, Entry, Partition};
use crate::schema::MetadataColumn;
use crate::schema::logical_type::LogicalType;
use crate::schema::types::Type;
use wasmhouse_values::json::{self, Value};
use wasmhouse_values::time::Unit;

/// What the host knows of a row besides its JSON.
pub struct Stamp<'a> {
    pub partition: &'a Partition,
    pub entry: &'a Entry,
    /// The ID of the chain of plugins that made the row.
    pub generation: u64,
    pub change: Change,
    /// Whether the row has only the fields of the record's key, as that of a tombstone does.
    pub key_only: bool,
}

impl Stamp<'_> {
    #[inline(always)]
    pub(super) fn is_delete(&self) -> bool {
        self.change == Change::Delete
    }
}

impl Writer<'_> {
    /// Writes the host's value for a metadata column of the type `kind`.
    #[inline]
    pub fn metadata(
        &mut self,
        kind: &Type,
        column: MetadataColumn,
        stamp: &Stamp<'_>,
    ) -> WriteResult {
        let is_text = matches!(
            kind.without_null(),
            Type::String | Type::FixedString(_) | Type::Enum { .. }
        );
        let offset = stamp.entry.offset.unsigned_abs();
        let magnitude: u128 = match column {
            MetadataColumn::Topic => return self.plain_text(kind, &stamp.partition.topic),
            MetadataColumn::Deleted if is_text => {
                let text = if stamp.is_delete() { "true" } else { "false" };
                return self.plain_text(kind, text);
            }
            MetadataColumn::Generation if is_text => {
                return self.plain_text(kind, &format!("{:016x}", stamp.generation));
            }
            MetadataColumn::Deleted => stamp.is_delete().into(),
            MetadataColumn::Sign => 1,
            MetadataColumn::Version => match kind.without_null() {
                // The full version needs 128 bits. A narrower column gets the offset alone.
                Type::Int(int) if int.bytes <= 8 => offset.into(),
                _ => stamp.entry.version(),
            },
            MetadataColumn::Offset => offset.into(),
            MetadataColumn::Partition => stamp.partition.index.unsigned_abs().into(),
            MetadataColumn::Timestamp => stamp.entry.timestamp_ms.max(0).unsigned_abs().into(),
            MetadataColumn::Generation => stamp.generation.into(),
        };
        let negative = column == MetadataColumn::Sign && stamp.is_delete();
        match kind {
            Type::Int(int) if negative => self.whole_number(*int, Number::whole(true, magnitude)),
            Type::Int(int) => self.non_negative(*int, magnitude),
            _ => {
                let logical_type = match column {
                    MetadataColumn::Timestamp => LogicalType::Ticks(Unit::Millis),
                    _ => LogicalType::Plain,
                };
                let sign = if negative { "-" } else { "" };
                self.value(
                    kind,
                    &logical_type,
                    Value::trusted(&format!("{sign}{magnitude}")),
                )?;
                // A record's timestamp is a true instant, so it is right in a column of any zone.
                self.seen.wall_clock_in_zone = false;
                Ok(())
            }
        }
    }

    fn plain_text(&mut self, kind: &Type, text: &str) -> WriteResult {
        self.value(
            kind,
            &LogicalType::Plain,
            Value::trusted(&json::quoted(text)),
        )
    }
}
