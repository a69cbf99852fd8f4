//! ClickHouse tables as values: their types, which topic goes to which, and rows encoded for them.

pub mod account;
pub mod advice;
pub mod ddl;
pub mod dedup;
pub mod engine;
pub mod evolve;
pub mod logical_type;
pub mod order;
pub mod placement;
pub mod rebuild;
pub mod route;
pub mod server;
pub mod source;
pub mod sql;
pub mod topology;
pub mod types;

pub use server::Server;

use crate::encode::native::{Body, RowOrder};
use crate::encode::{self, binary};
use crate::record::TableName;
use bytes::Bytes;
use engine::{Engine, Family};
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use types::Type;

/// A table as the server's system tables describe it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Description {
    pub engine_full: String,
    pub comment: String,
    pub partition_key: String,
    pub sorting_key: String,
    /// The statement that would create it.
    pub statement: String,
    pub view_databases: Vec<String>,
    pub view_names: Vec<String>,
    pub columns: Vec<ColumnDescription>,
    /// Whether a table that its views feed depends on the order of rows. Asked only where rows could be regrouped.
    #[serde(skip)]
    pub views_need_order: bool,
    /// For a Distributed table, the table on its shards if that can be seen.
    #[serde(skip)]
    pub shard: Option<Box<Description>>,
}

impl Description {
    /// Takes the keys of the table on a Distributed table's shards, since that is where rows meet.
    pub fn adopt(&mut self, shard: Self) {
        for column in &mut self.columns {
            let Some(theirs) = shard.columns.iter().find(|it| it.name == column.name) else {
                continue;
            };
            (column.in_sort_key, column.in_partition_key) =
                (theirs.in_sort_key, theirs.in_partition_key);
        }
        self.shard = Some(Box::new(shard));
    }

    /// The table that holds the rows.
    pub fn storage(&self) -> &Self {
        self.shard.as_deref().unwrap_or(self)
    }

    pub fn engine(&self) -> Engine {
        Engine::parse(&self.engine_full)
    }

    pub fn is_distributed(&self) -> bool {
        self.engine().family == Family::Distributed
    }

    pub fn column(&self, name: &str) -> Option<&ColumnDescription> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The views that an insert feeds.
    pub fn views(&self) -> impl Iterator<Item = TableName> {
        let tables = [self].into_iter().chain(self.shard.as_deref());
        tables
            .flat_map(|it| it.view_databases.iter().zip(&it.view_names))
            .map(|(database, name)| TableName::new(database, name))
    }
}

/// The arguments of a Distributed engine.
#[derive(Debug, Clone)]
pub struct DistributedTarget {
    pub cluster: String,
    /// The table on each shard.
    pub table: TableName,
    /// An expression, or nothing where there is one shard.
    pub sharding_key: String,
}

impl DistributedTarget {
    /// None for a table of any other engine.
    pub fn of(description: &Description, name: &TableName) -> Option<Self> {
        let Engine {
            family: Family::Distributed,
            arguments,
            ..
        } = description.engine()
        else {
            return None;
        };
        let word = |at: usize| arguments.get(at).map(|argument| sql::take_word(argument).0);
        let database = word(1)
            .filter(|database| !database.is_empty())
            .unwrap_or_else(|| name.database.to_string());
        let sharding_key = arguments.get(3).cloned().unwrap_or_default();
        Some(Self {
            cluster: word(0)?,
            table: TableName::new(&database, &word(2)?),
            sharding_key,
        })
    }
}

/// The server gives these as a tuple, in this order.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct ColumnDescription {
    pub name: String,
    pub type_name: String,
    pub default_kind: String,
    pub default_expression: String,
    pub comment: String,
    pub in_sort_key: bool,
    pub in_partition_key: bool,
}

impl ColumnDescription {
    /// Whether only the server gives it a value.
    pub fn is_computed(&self) -> bool {
        matches!(&*self.default_kind, "MATERIALIZED" | "ALIAS")
    }
}

/// What the host puts in a column that the record has no field for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MetadataColumn {
    Deleted,
    Sign,
    Version,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Generation,
}

impl MetadataColumn {
    /// In the order of `HOST_COLUMNS`.
    const ALL: [Self; 8] = {
        use MetadataColumn::*;
        [
            Deleted, Sign, Version, Topic, Partition, Offset, Timestamp, Generation,
        ]
    };

    pub fn named(name: &str) -> Option<Self> {
        wasmhouse_values::HOST_COLUMNS
            .iter()
            .position(|ours| *ours == name)
            .map(|at| Self::ALL[at])
    }
}

/// A column that can be inserted into.
#[derive(Debug)]
pub struct Column {
    pub described: ColumnDescription,
    pub kind: Type,
    pub fill: Option<MetadataColumn>,
    /// Whether the engine takes this for the row's version.
    pub is_version: bool,
    /// Its DEFAULT, encoded, where that is a literal.
    pub(crate) literal_default: Option<Vec<u8>>,
    /// Whether records have been seen to bring this column themselves.
    pub(crate) supplied: AtomicBool,
}

impl Column {
    pub fn name(&self) -> &str {
        &self.described.name
    }

    pub fn is_supplied(&self) -> bool {
        self.supplied.load(std::sync::atomic::Ordering::Relaxed)
    }

    pub(crate) fn has_default(&self) -> bool {
        !self.described.default_kind.is_empty()
    }

    /// Whether a row without it has to leave it to the server.
    #[inline]
    pub(crate) fn has_computed_default(&self) -> bool {
        self.has_default() && self.literal_default.is_none()
    }
}

#[derive(Debug)]
pub struct Table {
    pub name: TableName,
    pub description: Description,
    /// Of the table that holds the rows.
    pub engine: Engine,
    pub columns: Vec<Column>,
    /// Those of a type that no record can be written to.
    pub unwritable: Vec<ColumnDescription>,
    /// The names and types of `columns`.
    pub header: Bytes,
    pub order: RowOrder,
    /// By how much a row can grow in a Native block, through wide columns that are NULL.
    pub null_padding: usize,
    /// Whether an insert that is sent again with its token is stored only once.
    pub deduplicates: bool,
    by_name: HashMap<String, usize>,
}

impl Table {
    pub fn new(name: TableName, description: Description, server: &Server) -> Self {
        let engine = description.storage().engine();
        let roles = engine.roles();
        let (mut columns, mut unwritable) = (Vec::new(), Vec::new());
        for described in description
            .columns
            .iter()
            .filter(|column| !column.is_computed())
        {
            let kind = Type::parse(&described.type_name, &server.zone);
            let Some(kind) = kind.filter(|kind| server.takes_json_text || !kind.has_json()) else {
                unwritable.push(described.clone());
                continue;
            };
            let role = roles
                .iter()
                .find(|(column, _)| *column == described.name)
                .map(|(_, role)| *role);
            let is_version = role == Some(MetadataColumn::Version);
            // An offset is no time, and a DEFAULT such as now() is the user's own way to version rows.
            let is_users = is_version && (kind.is_time() || !described.default_kind.is_empty());
            let fill = MetadataColumn::named(&described.name).or(role.filter(|_| !is_users));
            let literal_default = encode::literal(&kind, &described.default_expression, server);
            let described = described.clone();
            columns.push(Column {
                described,
                kind,
                fill,
                is_version,
                literal_default,
                supplied: false.into(),
            });
        }
        Self {
            header: binary::header(
                columns
                    .iter()
                    .map(|column| (column.name(), column.described.type_name.as_str())),
            ),
            null_padding: columns
                .iter()
                .map(|column| column.kind.null_padding())
                .sum(),
            order: order::of(&description, &columns),
            deduplicates: dedup::window(description.storage(), server)
                .is_some_and(|window| window.parts > 0),
            by_name: columns
                .iter()
                .enumerate()
                .map(|(index, column)| (column.name().to_owned(), index))
                .collect(),
            name,
            description,
            engine,
            columns,
            unwritable,
        }
    }

    /// The index of the column for a field: by name, else by a unique match that ignores case.
    pub fn find(&self, field: &str) -> Option<usize> {
        self.by_name.get(field).copied().or_else(|| {
            let mut alike = (0..self.columns.len())
                .filter(|&at| self.columns[at].name().eq_ignore_ascii_case(field));
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    /// The body that inserts rows which were encoded for this table.
    pub fn body(&self, pieces: Vec<Bytes>) -> Body {
        let rows = binary::Rows {
            header: self.header.clone(),
            pieces,
        };
        Body::new(&rows, &self.order).expect("the encoder writes rows as the header says")
    }

    pub fn distributed_target(&self) -> Option<DistributedTarget> {
        DistributedTarget::of(&self.description, &self.name)
    }

    pub fn filled(&self, fill: MetadataColumn) -> Option<&Column> {
        self.columns.iter().find(|column| column.fill == Some(fill))
    }
}
