//! Matches a row's fields to a table's columns, and fills the columns that are the host's.

use super::binary::{ABSENT, PRESENT};
use super::number::Number;
use super::value::{Seen, Writer};
use super::{ConversionError, Fit, Notes, Rules};
use crate::problem::{Problem, excerpt};
use crate::record::{Change, Entry, Partition, Shape};
use crate::schema::logical_type::LogicalType;
use crate::schema::types::Type;
use crate::schema::{Column, MetadataColumn, Table};
use std::sync::atomic::Ordering::Relaxed;
use wasmhouse_values::json::{self, Field, Value};
use wasmhouse_values::schema::Schema;
use wasmhouse_values::time::Unit;

/// What the host knows of a row beside its JSON.
pub struct Stamp<'a> {
    pub partition: &'a Partition,
    pub entry: &'a Entry,
    pub generation: u64,
    pub change: Change,
    /// Whether the row is no more than its key.
    pub key_only: bool,
}

/// Where a field goes. Rows of one shape have their fields in the same order, so this is remembered by position.
struct Place<'a> {
    key: Value<'a>,
    column: Option<usize>,
    /// Whether the column has the field's very name, not just one that differs in case.
    exact: bool,
    /// Columns that take a part of the field: those of a Nested, or a geometry's SRID.
    parts: Vec<usize>,
    /// Whether it has no column, and nobody would miss it.
    ours: bool,
}

#[derive(Clone, Copy)]
struct Slot<'a> {
    field: Field<'a>,
    exact: bool,
    is_part: bool,
}

pub struct RowEncoder<'a> {
    table: &'a Table,
    rules: Rules<'a>,
    schema: Option<&'a Schema>,
    /// By column.
    meanings: Vec<LogicalType>,
    slots: Vec<Option<Slot<'a>>>,
    places: Vec<Place<'a>>,
    scratch: String,
    /// By column, what has been put into words already.
    said: Vec<Seen>,
    pub notes: Notes,
}

impl<'a> RowEncoder<'a> {
    pub fn new(table: &'a Table, shape: &'a Shape, rules: Rules<'a>) -> Self {
        let count = table.columns.len();
        Self {
            table,
            rules,
            schema: shape.value_schema.as_deref().map(|schema| &schema.tree),
            meanings: vec![LogicalType::Unknown; count],
            slots: vec![None; count],
            places: Vec::new(),
            scratch: String::new(),
            said: vec![Seen::default(); count],
            notes: Notes::default(),
        }
    }

    /// Appends the row to `out`, or on an error part of it.
    pub fn encode(
        &mut self,
        row: Value<'a>,
        stamp: &Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Problem> {
        let table = self.table;
        if stamp.change == Change::Delete
            && table
                .filled(MetadataColumn::Deleted)
                .or(table.filled(MetadataColumn::Sign))
                .is_none()
        {
            return Err(Problem::new(
                format!(
                    "the record is a delete, and {} has no column to mark one",
                    table.name
                ),
                "add the column `__deleted UInt8`, or set deletes = \"drop\" under [unwrap]",
            ));
        }
        let left_out = self.match_fields(row)?;
        for (index, column) in table.columns.iter().enumerate() {
            let mut writer = Writer {
                out,
                rules: &self.rules,
                scratch: &mut self.scratch,
                seen: Seen::default(),
            };
            let slot = self.slots[index].filter(|slot| match column.fill {
                // A null `before` has no member for the column `before.id`, which is no part of a Nested.
                None if slot.is_part && slot.field.value.is_null() => {
                    matches!(column.kind, Type::Array(_))
                }
                None => true,
                // The row of a delete is the one that was alive, so its own flag says that it is.
                Some(MetadataColumn::Deleted | MetadataColumn::Sign)
                    if stamp.change == Change::Delete =>
                {
                    false
                }
                Some(_) => !slot.field.value.is_null(),
            });
            match slot {
                Some(slot) => write_field(&mut writer, column, &self.meanings[index], slot, stamp)
                    .map_err(|conversion_error| {
                        misfit_problem(
                            table,
                            column,
                            &slot.field.name(),
                            slot.field.value,
                            conversion_error,
                        )
                    })?,
                None => write_absent(&mut writer, table, column, self.schema, stamp)?,
            }
            let seen = writer.seen;
            if seen != Seen::default() {
                self.note(index, seen);
            }
        }
        self.notes.fields_without_column += left_out;
        Ok(())
    }

    /// Puts the row's fields into `slots`, and counts those that have no column.
    fn match_fields(&mut self, row: Value<'a>) -> Result<u64, Problem> {
        self.slots.fill(None);
        let (mut matched, mut left_out) = (0, 0);
        let mut fields = row.fields();
        for position in 0.. {
            let field = match self
                .places
                .get(position)
                .and_then(|place| fields.next_if_key(place.key))
            {
                Some(field) => field,
                None => {
                    let Some(field) = fields.next() else { break };
                    self.learn(position, field).map(|()| field)?
                }
            };
            let place = &self.places[position];
            for &part in &place.parts {
                self.slots[part].get_or_insert(Slot {
                    field,
                    exact: false,
                    is_part: true,
                });
            }
            let Some(column) = place.column else {
                matched += usize::from(!place.parts.is_empty());
                left_out += u64::from(place.parts.is_empty() && !place.ours);
                continue;
            };
            matched += usize::from(!place.ours);
            let slot = Slot {
                field,
                exact: place.exact,
                is_part: false,
            };
            if let Some(other) = self.slots[column]
                .replace(slot)
                .filter(|other| !other.is_part)
            {
                if other.exact == slot.exact {
                    return Err(Problem::new(
                        format!(
                            "the fields {} and {} both go to one column of {}",
                            other.field.key, field.key, self.table.name
                        ),
                        "remove or rename one of them in a plugin",
                    ));
                }
                let (winner, loser) = if slot.exact {
                    (slot, other)
                } else {
                    (other, slot)
                };
                self.slots[column] = Some(winner);
                self.meanings[column] = self.logical_type(&winner.field.name(), column);
                self.warn_of_no_column(&loser.field.name());
                left_out += 1;
            }
        }
        if matched == 0 {
            Err(self.no_match(row))
        } else {
            Ok(left_out)
        }
    }

    #[cold]
    fn learn(&mut self, position: usize, field: Field<'a>) -> Result<(), Problem> {
        if let Some(later) = self
            .places
            .iter()
            .skip(position)
            .position(|place| place.key == field.key)
        {
            self.places.swap(position, position + later);
            return Ok(());
        }
        let (table, name) = (self.table, field.name());
        let column = table.find(&name);
        if let Some(column) = table.unwritable.iter().find(|column| column.name == name) {
            return Err(Problem::new(
                format!(
                    "{} goes to a column of {}, whose type {} cannot be written",
                    field.key, table.name, column.type_name
                ),
                "give the field a column of a plain type, and fill this one from it with a DEFAULT or a view",
            ));
        }
        let logical_type = column.map(|column| self.logical_type(&name, column));
        let parts: Vec<_> = match column {
            None => {
                let is_member = |other: &Column| {
                    other
                        .name()
                        .strip_prefix(&*name)
                        .is_some_and(|it| it.starts_with('.'))
                };
                (0..table.columns.len())
                    .filter(|&at| is_member(&table.columns[at]))
                    .collect()
            }
            Some(_) => table
                .find(&format!("{name}_srid"))
                .filter(|_| logical_type == Some(LogicalType::Geometry))
                .into_iter()
                .collect(),
        };
        for &index in parts.iter().chain(&column) {
            self.meanings[index] = logical_type
                .clone()
                .unwrap_or_else(|| self.logical_type(&name, index));
            table.columns[index].supplied.store(true, Relaxed);
        }
        let ours = MetadataColumn::named(&name).is_some();
        if column.is_none() && parts.is_empty() && !ours {
            self.warn_of_no_column(&name);
        }
        let exact = column.is_some_and(|column| table.columns[column].name() == name);
        // Rows whose names never repeat must not make this grow for ever.
        self.places
            .truncate((position + 1).max(4 * table.columns.len()));
        self.places.push(Place {
            key: field.key,
            column,
            exact,
            parts,
            ours,
        });
        let last = self.places.len() - 1;
        self.places.swap(position, last);
        Ok(())
    }

    fn logical_type(&self, field: &str, column: usize) -> LogicalType {
        let noted = LogicalType::from_comment(&self.table.columns[column].described.comment);
        match self.schema.and_then(|schema| schema.field(field)) {
            Some(schema) if noted != LogicalType::Point => LogicalType::of(schema),
            _ => noted,
        }
    }

    fn warn_of_no_column(&mut self, field: &str) {
        let (field, table) = (json::quoted(&excerpt(field, 100)), &self.table.name);
        self.notes.warnings.insert(format!(
            "the field {field} has no column in {table} and is left out; add one to keep it"
        ));
    }

    fn no_match(&self, row: Value<'_>) -> Problem {
        let table = &self.table.name;
        if !row.is_object() {
            return not_an_object(row.json());
        }
        let names: Vec<_> = row
            .fields()
            .take(8)
            .map(|field| excerpt(field.key.json(), 40))
            .collect();
        Problem::new(
            format!(
                "no field of the record matches a column of {table}; it has [{}]",
                names.join(", ")
            ),
            "check the topic's route and the table's columns; a Debezium envelope needs `unwrap` in the chain",
        )
    }

    #[inline]
    fn note(&mut self, index: usize, seen: Seen) {
        self.notes.dates_replaced += u64::from(seen.dates_replaced);
        if std::mem::replace(&mut self.said[index], seen) == seen {
            return;
        }
        let Column { described, .. } = &self.table.columns[index];
        let column = format!(
            "{}.{} ({})",
            self.table.name, described.name, described.type_name
        );
        let srid_kept = self
            .table
            .find(&format!("{}_srid", described.name))
            .is_some();
        let warnings = [
            (
                seen.dates_replaced > 0,
                "gets dates outside its range, which `out_of_range` replaces",
            ),
            (
                seen.scale_assumed,
                "gets base64 decimals with no schema, so the source is assumed to have the same scale",
            ),
            (
                seen.wall_clock_in_zone,
                "is not in UTC, and gets wall-clock times whose digits are taken as UTC; set `timezone` under \
                 [datetime] to the source's zone",
            ),
            (
                seen.srid_left_out && !srid_kept,
                "gets geometries without their SRID; a column named like it plus `_srid` keeps that",
            ),
        ];
        self.notes.warnings.extend(
            warnings
                .iter()
                .filter(|(seen, _)| *seen)
                .map(|(_, words)| format!("{column} {words}")),
        );
    }
}

pub fn not_an_object(value: &str) -> Problem {
    let text = format!(
        "the value {} is not a JSON object, so it is no row",
        excerpt(value, 60)
    );
    Problem::new(text, "make an object of it in a plugin")
}

/// Whether a delete with the wrong value in this column would miss its row.
fn identifies(column: &Column) -> bool {
    column.described.in_sort_key || column.described.in_partition_key || column.is_version
}

#[inline(always)]
fn write_field(
    writer: &mut Writer<'_>,
    column: &Column,
    logical_type: &LogicalType,
    slot: Slot<'_>,
    stamp: &Stamp<'_>,
) -> Fit {
    let mark = writer.out.len();
    writer.out.push(PRESENT);
    let value = slot.field.value;
    let fit = match logical_type {
        _ if !slot.is_part => writer.value(&column.kind, logical_type, value),
        LogicalType::Geometry => writer.value(
            &column.kind,
            &LogicalType::Plain,
            value.get("srid").unwrap_or(Value::NULL),
        ),
        _ => writer.member_of_each(
            &column.kind,
            &column.name()[slot.field.name().len() + 1..],
            logical_type,
            value,
        ),
    };
    if fit.is_err() && stamp.change == Change::Delete && !identifies(column) {
        writer.out.truncate(mark);
        write_default(writer, column);
        return Ok(());
    }
    fit
}

fn write_default(writer: &mut Writer<'_>, column: &Column) {
    if column.has_computed_default() {
        writer.out.push(ABSENT);
        return;
    }
    writer.out.push(PRESENT);
    match &column.literal_default {
        Some(value) => writer.out.extend_from_slice(value),
        None => writer.zero(&column.kind),
    }
}

fn write_absent(
    writer: &mut Writer<'_>,
    table: &Table,
    column: &Column,
    schema: Option<&Schema>,
    stamp: &Stamp<'_>,
) -> Result<(), Problem> {
    if stamp.change == Change::Delete
        && identifies(column)
        && !matches!(
            column.fill,
            Some(MetadataColumn::Deleted | MetadataColumn::Sign)
        )
    {
        let is_field = column.supplied.load(Relaxed)
            || schema.is_some_and(|it| it.field(column.name()).is_some());
        let may_be_field = schema.is_none() && stamp.key_only && !column.is_version;
        if is_field || column.fill.is_none() && (!column.has_default() || may_be_field) {
            return Err(Problem::new(
                format!(
                    "the delete has no value for `{}`, without which it would miss its row in {}",
                    column.name(),
                    table.name
                ),
                "sort the table by the record's key alone and version it by `__version UInt128`, or have the source send \
                 whole rows (REPLICA IDENTITY FULL; delete.tombstone.handling.mode=rewrite)",
            ));
        }
    }
    let Some(fill) = column.fill else {
        write_default(writer, column);
        return Ok(());
    };
    writer.out.push(PRESENT);
    write_filled(writer, &column.kind, fill, stamp).map_err(|conversion_error| {
        let text = format!(
            "the host's value for `{}` {} {} in {}",
            column.name(),
            conversion_error.why,
            column.described.type_name,
            table.name
        );
        Problem::new(
            text,
            "docs/tables.md lists the types for the columns that wasmhouse fills",
        )
    })
}

fn write_filled(
    writer: &mut Writer<'_>,
    kind: &Type,
    fill: MetadataColumn,
    stamp: &Stamp<'_>,
) -> Fit {
    let deleted = stamp.change == Change::Delete;
    let is_text = matches!(
        kind.without_null(),
        Type::String | Type::FixedString(_) | Type::Enum { .. }
    );
    let mut text = |text: &str| {
        writer.value(
            kind,
            &LogicalType::Plain,
            Value::trusted(&json::quoted(text)),
        )
    };
    let (negative, size) = match fill {
        MetadataColumn::Topic => return text(&stamp.partition.topic),
        MetadataColumn::Deleted if is_text => return text(if deleted { "true" } else { "false" }),
        MetadataColumn::Generation if is_text => {
            return text(&format!("{:016x}", stamp.generation));
        }
        MetadataColumn::Deleted => (false, deleted.into()),
        MetadataColumn::Sign => (deleted, 1),
        MetadataColumn::Version if !matches!(kind.without_null(), Type::Int(int) if int.bytes <= 8) => {
            (false, stamp.entry.version())
        }
        MetadataColumn::Version | MetadataColumn::Offset => {
            (false, stamp.entry.offset.unsigned_abs().into())
        }
        MetadataColumn::Partition => (false, stamp.partition.index.unsigned_abs().into()),
        MetadataColumn::Timestamp => (false, stamp.entry.timestamp_ms.max(0).unsigned_abs().into()),
        MetadataColumn::Generation => (false, stamp.generation.into()),
    };
    match kind {
        Type::Int(int) if !negative => return writer.natural(*int, size),
        Type::Int(int) => return writer.whole_number(*int, Number::whole(negative, size)),
        _ => {}
    }
    let logical_type = if fill == MetadataColumn::Timestamp {
        LogicalType::Ticks(Unit::Millis)
    } else {
        LogicalType::Plain
    };
    writer.value(
        kind,
        &logical_type,
        Value::trusted(&format!("{}{size}", if negative { "-" } else { "" })),
    )?;
    // A record's timestamp is an instant, whatever the column's zone.
    writer.seen.wall_clock_in_zone = false;
    Ok(())
}

#[cold]
fn misfit_problem(
    table: &Table,
    column: &Column,
    field: &str,
    value: Value<'_>,
    conversion_error: ConversionError,
) -> Problem {
    let (field, value) = (json::quoted(field), excerpt(value.json(), 100));
    let kind = excerpt(&column.described.type_name, 200);
    Problem::new(
        format!(
            "{field} is {value}, which {} {kind} in {}",
            conversion_error.why, table.name
        ),
        conversion_error.help,
    )
}
