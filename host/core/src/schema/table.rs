//! A table's description, parsed once into what encoding and inserting need.
//!
//! `Table::new` and `Table::body` are in `encode/table.rs`, because they encode values.

use super::column::Column;
use super::dedup;
use super::description::{ColumnDescription, Description, DistributedTarget};
use super::engine::Engine;
use super::metadata_column::MetadataColumn;
use super::order::{self, RowOrder};
use super::server::Server;
use super::sql;
use super::types::Type;
use crate::record::TableName;
use bytes::Bytes;
use std::collections::HashMap;

#[derive(Debug)]
pub struct Table {
    pub name: TableName,
    pub description: Description,
    /// The engine of the table that holds the rows, which for a Distributed table is the one on its shards.
    pub engine: Engine,
    /// The columns that an insert names.
    pub columns: Vec<Column>,
    /// The columns of a type that no record can be written to, such as AggregateFunction.
    pub unwritable: Vec<ColumnDescription>,
    /// The names and types of `columns`, encoded.
    pub header: Bytes,
    pub order: RowOrder,
    /// How many bytes a row can grow by in a Native block, where a NULL takes the full width of its column.
    pub null_padding: usize,
    /// Whether an insert that is sent again with its token is stored only once.
    pub deduplicates: bool,
    by_name: HashMap<String, usize>,
}

/// The encoder's functions for the parts of a table that are encoded once, not for each row.
pub(crate) struct TableEncoding {
    /// Encodes a DEFAULT expression if it is a literal.
    pub literal: fn(&Type, &str, &Server) -> Option<Vec<u8>>,
    pub header: fn(&[Column]) -> Bytes,
}

impl Table {
    pub(crate) fn with_encoding(
        name: TableName,
        description: Description,
        server: &Server,
        encoding: &TableEncoding,
    ) -> Self {
        let engine = description.storage().engine();
        let mut columns = Vec::new();
        let mut unwritable = Vec::new();
        let mut by_name = HashMap::new();
        for described in &description.columns {
            if described.is_computed() {
                continue;
            }
            let Some(kind) = writable_type(described, server) else {
                unwritable.push(described.clone());
                continue;
            };
            let role = engine.role_of(&described.name);
            let default = (encoding.literal)(&kind, &described.default_expression, server);
            by_name.insert(described.name.clone(), columns.len());
            columns.push(Column::new(described.clone(), kind, role, default));
        }
        let null_paddings = columns.iter().map(|column| column.kind.null_padding());
        let window = dedup::window(description.storage(), server);
        Self {
            header: (encoding.header)(&columns),
            null_padding: null_paddings.sum(),
            order: order::of(&description, &columns),
            deduplicates: window.is_some_and(|window| window.parts > 0),
            by_name,
            name,
            description,
            engine,
            columns,
            unwritable,
        }
    }

    /// The index of the column for a field: the one with its name, or else the only one that differs just in case.
    pub fn find(&self, field: &str) -> Option<usize> {
        if let Some(&index) = self.by_name.get(field) {
            return Some(index);
        }
        let mut matches = (0..self.columns.len())
            .filter(|&index| self.columns[index].name().eq_ignore_ascii_case(field));
        match (matches.next(), matches.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    }

    pub fn distributed_target(&self) -> Option<DistributedTarget> {
        DistributedTarget::of(&self.description, &self.name)
    }

    /// The names of the sort key's columns, in its order as far as it is made of bare columns.
    pub fn sort_key(&self) -> Vec<String> {
        let list = format!("({})", self.description.storage().sorting_key);
        let (_, expressions) = sql::call(&list);
        let columns = self.description.columns.iter();
        let mut names: Vec<_> = columns
            .filter(|column| column.in_sort_key)
            .map(|column| column.name.clone())
            .collect();
        names.sort_by_key(|name| {
            let mut expressions = expressions.iter();
            expressions.position(|expression| sql::unquote(expression) == *name)
        });
        names
    }

    /// The column that the host fills with `fill`.
    pub fn filled(&self, fill: MetadataColumn) -> Option<&Column> {
        self.columns.iter().find(|column| column.fill == Some(fill))
    }
}

/// None if no record can be written to the column on this server.
fn writable_type(column: &ColumnDescription, server: &Server) -> Option<Type> {
    let kind = Type::parse(&column.type_name, &server.zone)?;
    if kind.has_json() && !server.takes_json_text {
        return None;
    }
    Some(kind)
}
