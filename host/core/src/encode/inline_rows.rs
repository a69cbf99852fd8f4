//! Statements that carry rows in their own text, to ask the server something about rows that it has not stored.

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
    from: String,
    has_json: bool,
    /// The columns that the table still has, each with the expression that gives its type of today.
    columns: Vec<(&'a ColumnDescription, String)>,
}

impl<'a> InlineRows<'a> {
    /// `body` is `rows` in the form in which to send them.
    pub fn new(table: &'a Table, rows: &Rows, body: &Body) -> Self {
        let mut structure = Vec::new();
        let mut columns = Vec::new();
        for (name, old_type) in rows.columns() {
            let now = table
                .columns
                .iter()
                .map(|column| &column.described)
                .find(|column| column.name == name);
            structure.push(definition(
                name,
                old_type,
                now.map_or("", |now| &now.default_expression),
            ));
            let Some(now) = now else { continue };
            let mut value = sql::name(name);
            if now.type_name != old_type {
                // An ordinary cast would wrap a number that does not fit.
                value = format!("accurateCast({value}, {})", sql::text(&now.type_name));
            }
            columns.push((now, value));
        }
        // A DEFAULT or a sharding key may use these.
        for computed in table
            .description
            .columns
            .iter()
            .filter(|column| column.is_computed())
        {
            if !rows
                .columns()
                .iter()
                .any(|(name, _)| *name == computed.name)
            {
                structure.push(definition(
                    &computed.name,
                    &computed.type_name,
                    &computed.default_expression,
                ));
            }
        }
        let mut from = format!(
            "format({}, {}, unhex('",
            body.format(),
            sql::text(&structure.join(", "))
        );
        for byte in body.bytes.iter().flatten() {
            let _ = write!(from, "{byte:02x}");
        }
        Self {
            table,
            from: from + "'))",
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

    /// The start of an insert into the table, and the values to select for it.
    fn lists(&self) -> (String, String) {
        let (names, values): (Vec<_>, Vec<_>) = self
            .columns
            .iter()
            .map(|(it, value)| (sql::name(&it.name), value.as_str()))
            .unzip();
        (
            format!(
                "INSERT INTO {} ({})",
                sql::table(&self.table.name),
                names.join(", ")
            ),
            values.join(", "),
        )
    }

    /// Inserts the rows, converted to the types that the table has now.
    pub fn insert(&self) -> Inline {
        let (start, values) = self.lists();
        self.inline(format!("{start} SELECT {values} FROM {}", self.from))
    }

    /// Fails if a value does not fit the type that its column has now.
    pub fn try_converting(&self) -> Inline {
        let (_, values) = self.lists();
        self.inline(format!("SELECT sum(ignore({values})) FROM {}", self.from))
    }

    /// Gives a line for each row, in order: the remainder by which a Distributed table chooses its shard.
    pub fn sharding_slots(&self, sharding_key: &str, total_weight: u64) -> Inline {
        self.inline(format!(
            "SELECT reinterpretAsUInt64({sharding_key}) % {total_weight} FROM {}",
            self.from
        ))
    }

    /// True for a row that the table does not hold, going by the columns whose values are sure to come out the same.
    fn is_missing(&self) -> String {
        let description = &self.table.description;
        let is_stable = |it: &ColumnDescription| {
            it.default_kind != "EPHEMERAL"
                && !dedup::is_volatile(&it.default_expression, description)
        };
        let stable: Vec<_> = self
            .columns
            .iter()
            .filter(|(column, _)| is_stable(column))
            .collect();
        let hash =
            |values: Vec<String>| format!("sipHash128(toString(tuple({})))", values.join(", "));
        let ours = hash(stable.iter().map(|(_, value)| value.clone()).collect());
        let theirs = hash(
            stable
                .iter()
                .map(|(column, _)| sql::name(&column.name))
                .collect(),
        );
        // The sort key keeps this from reading the whole table.
        let key = stable
            .iter()
            .find(|(column, _)| column.in_sort_key && equals_itself(&column.type_name));
        let near = key.map(|(column, value)| {
            format!(
                " AND {} IN (SELECT {value} FROM sent)",
                sql::name(&column.name)
            )
        });
        let (table, near) = (sql::table(&self.table.name), near.unwrap_or_default());
        format!(
            "{ours} NOT IN (SELECT {theirs} FROM {table} WHERE {theirs} IN (SELECT {ours} FROM sent){near})"
        )
    }

    pub fn count_missing(&self) -> Inline {
        let is_missing = self.is_missing();
        self.inline(format!(
            "WITH sent AS (SELECT * FROM {}) SELECT count() FROM sent WHERE {is_missing}",
            self.from
        ))
    }

    pub fn insert_missing(&self) -> Inline {
        let (start, values) = self.lists();
        let is_missing = self.is_missing();
        let from = &self.from;
        self.inline(format!("{start} WITH sent AS (SELECT * FROM {from}) SELECT {values} FROM sent WHERE {is_missing}"))
    }
}

fn definition(name: &str, type_name: &str, default: &str) -> String {
    let keyword = if default.is_empty() { "" } else { " DEFAULT " };
    format!("{} {type_name}{keyword}{default}", sql::name(name))
}

/// NULL and NaN do not.
fn equals_itself(type_name: &str) -> bool {
    match Type::parse(type_name, "UTC") {
        Some(Type::Float32 | Type::Float64 | Type::BFloat16) | None => false,
        Some(kind) => kind == Type::String || kind.width().is_some(),
    }
}
