//! SQL statements with encoded rows inside their text, as `format(Native, …, unhex(…))`.
//!
//! They let the server work on rows that it has not stored: convert them to changed column types, compute their shards,
//! or find which of them a table lacks.

use super::binary::Rows;
use super::native::Body;
use crate::schema::types::Type;
use crate::schema::{ColumnDescription, Table, dedup, sql};
use std::fmt::Write;

/// A statement that has rows in its text.
pub struct Inline {
    pub text: String,
    pub has_json: bool,
}

/// Rows that were encoded for some columns, as a table to select from.
pub struct InlineRows<'a> {
    table: &'a Table,
    /// The `format(…)` table function that yields the rows.
    from: String,
    has_json: bool,
    /// The rows' columns that the table still has.
    columns: Vec<Selected<'a>>,
}

struct Selected<'a> {
    column: &'a ColumnDescription,
    /// The expression that gives the rows' value in the column's current type.
    value: String,
}

impl<'a> InlineRows<'a> {
    /// `body` holds the same rows as `rows`, in the format in which to send them.
    pub fn new(table: &'a Table, rows: &Rows, body: &Body) -> Self {
        let encoded_columns = rows.columns();
        let mut structure = Vec::new();
        let mut columns = Vec::new();
        for &(name, encoded_type) in &encoded_columns {
            let Some(column) = table.columns.iter().find(|column| column.name() == name) else {
                structure.push(definition(name, encoded_type, ""));
                continue;
            };
            let column = &column.described;
            structure.push(definition(name, encoded_type, &column.default_expression));
            let mut value = sql::name(name);
            if column.type_name != encoded_type {
                // An ordinary cast would wrap a number that does not fit.
                value = format!("accurateCast({value}, {})", sql::text(&column.type_name));
            }
            columns.push(Selected { column, value });
        }
        // A DEFAULT or a sharding key may refer to a computed column.
        for column in &table.description.columns {
            let is_encoded = encoded_columns.iter().any(|(name, _)| *name == column.name);
            if column.is_computed() && !is_encoded {
                structure.push(definition(
                    &column.name,
                    &column.type_name,
                    &column.default_expression,
                ));
            }
        }
        let structure = sql::text(&structure.join(", "));
        let mut from = format!("format({}, {structure}, unhex('", body.format());
        for byte in body.bytes.iter().flatten() {
            let _ = write!(from, "{byte:02x}");
        }
        from.push_str("'))");
        Self {
            table,
            from,
            has_json: body.has_json,
            columns,
        }
    }

    fn inline(&self, text: String) -> Inline {
        Inline {
            text,
            has_json: self.has_json,
        }
    }

    /// `INSERT INTO table (columns)`.
    fn insert_into(&self) -> String {
        format!(
            "INSERT INTO {} ({})",
            sql::table(&self.table.name),
            names(&self.columns)
        )
    }

    /// Inserts the rows, converted to the types that the table has now.
    pub fn insert(&self) -> Inline {
        let start = self.insert_into();
        let values = values(&self.columns);
        self.inline(format!("{start} SELECT {values} FROM {}", self.from))
    }

    /// Fails if a value does not fit the type that its column has now.
    pub fn try_converting(&self) -> Inline {
        let values = values(&self.columns);
        self.inline(format!("SELECT sum(ignore({values})) FROM {}", self.from))
    }

    /// Gives a line for each row, in order: the remainder by which a Distributed table chooses its shard.
    pub fn sharding_slots(&self, sharding_key: &str, total_weight: u64) -> Inline {
        self.inline(format!(
            "SELECT reinterpretAsUInt64({sharding_key}) % {total_weight} FROM {}",
            self.from
        ))
    }

    /// Gives a line for each row, in order: `1` if it breaks the constraint with this expression.
    pub fn breaking(&self, expression: &str) -> Inline {
        self.inline(format!(
            "SELECT toUInt8(ifNull(({expression}) = 0, 0)) FROM {}",
            self.from
        ))
    }

    /// A condition on the rows of `sent`: true for one that the table does not hold. Rows are compared by a hash of the
    /// columns whose values are the same on every insert.
    fn is_missing(&self) -> String {
        let is_stable = |column: &ColumnDescription| {
            column.default_kind != "EPHEMERAL"
                && !dedup::is_volatile(&column.default_expression, &self.table.description)
        };
        let stable = self
            .columns
            .iter()
            .filter(|selected| is_stable(selected.column));
        let sent_hash = format!("sipHash128(toString(tuple({})))", values(stable.clone()));
        let stored_hash = format!("sipHash128(toString(tuple({})))", names(stable.clone()));
        let mut filter = format!("{stored_hash} IN (SELECT {sent_hash} FROM sent)");
        // A condition on the sort key spares the server from reading the whole table.
        for Selected { column, value } in stable {
            if column.in_sort_key && equals_itself(&column.type_name) {
                filter += &format!(
                    " AND {} IN (SELECT {value} FROM sent)",
                    sql::name(&column.name)
                );
                break;
            }
        }
        let table = sql::table(&self.table.name);
        format!("{sent_hash} NOT IN (SELECT {stored_hash} FROM {table} WHERE {filter})")
    }

    /// Counts the rows that the table does not hold.
    pub fn count_missing(&self) -> Inline {
        let is_missing = self.is_missing();
        self.inline(format!(
            "WITH sent AS (SELECT * FROM {}) SELECT count() FROM sent WHERE {is_missing}",
            self.from
        ))
    }

    /// Inserts only the rows that the table does not hold.
    pub fn insert_missing(&self) -> Inline {
        let start = self.insert_into();
        let values = values(&self.columns);
        let is_missing = self.is_missing();
        let from = &self.from;
        self.inline(format!("{start} WITH sent AS (SELECT * FROM {from}) SELECT {values} FROM sent WHERE {is_missing}"))
    }
}

fn names<'a>(columns: impl IntoIterator<Item = &'a Selected<'a>>) -> String {
    let names: Vec<_> = columns
        .into_iter()
        .map(|selected| sql::name(&selected.column.name))
        .collect();
    names.join(", ")
}

fn values<'a>(columns: impl IntoIterator<Item = &'a Selected<'a>>) -> String {
    let values: Vec<_> = columns
        .into_iter()
        .map(|selected| selected.value.as_str())
        .collect();
    values.join(", ")
}

fn definition(name: &str, type_name: &str, default: &str) -> String {
    let keyword = if default.is_empty() { "" } else { " DEFAULT " };
    format!("{} {type_name}{keyword}{default}", sql::name(name))
}

/// Whether every value of a type equals itself in SQL. NULL and NaN do not.
fn equals_itself(type_name: &str) -> bool {
    match Type::parse(type_name, "UTC") {
        Some(Type::Float32 | Type::Float64 | Type::BFloat16) | None => false,
        Some(kind) => kind == Type::String || kind.width().is_some(),
    }
}
