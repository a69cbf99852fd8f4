//! ClickHouse tables as values: their types, which topic goes to which, and rows encoded for them.

pub mod advice;
pub mod binary;
pub mod ddl;
pub mod dead_letters;
pub mod encode;
pub mod letters;
mod meaning;
pub mod native;
pub mod once;
pub mod outbox;
pub mod restate;
pub mod route;
pub mod sql;
pub mod truncates;
pub mod types;

use crate::record::TableName;
use bytes::Bytes;
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use types::Type;

/// What differs between servers.
#[derive(Debug, Clone, Deserialize)]
pub struct Server {
    pub version: String,
    /// Of time columns that name none.
    pub zone: String,
    /// Whether Date32 holds the years 0 to 9999, not just 1900 to 2299.
    pub wide_dates: bool,
    /// Likewise DateTime64.
    pub wide_times: bool,
    pub has_time_type: bool,
    /// Whether the user's settings turn deduplication off.
    pub ignores_tokens: bool,
    /// Whether a setting changes where it cuts an insert's rows into blocks.
    pub cuts_blocks: bool,
    /// The deduplication window of a plain MergeTree that names none.
    #[serde(default)]
    pub default_window: u64,
}

impl Default for Server {
    /// A current one, for when there is none to ask.
    fn default() -> Self {
        Self {
            version: String::new(),
            zone: "UTC".into(),
            wide_dates: true,
            wide_times: true,
            has_time_type: true,
            ignores_tokens: false,
            cuts_blocks: false,
            default_window: 0,
        }
    }
}

/// A table as the server's system tables describe it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Description {
    pub engine_full: String,
    pub comment: String,
    pub partition_key: String,
    pub view_databases: Vec<String>,
    pub view_names: Vec<String>,
    #[serde(default)]
    pub columns: Vec<ColumnDescription>,
    /// For a Distributed table, the table on its shards if that can be seen.
    #[serde(skip)]
    pub shard: Option<Box<Description>>,
}

impl Description {
    /// Takes the keys of the table on a Distributed table's shards, since that is where rows meet.
    pub fn adopt(&mut self, shard: Self) {
        for column in &mut self.columns {
            let Some(theirs) = shard.columns.iter().find(|it| it.name == column.name) else { continue };
            (column.in_sort_key, column.in_partition_key) = (theirs.in_sort_key, theirs.in_partition_key);
        }
        self.shard = Some(Box::new(shard));
    }

    /// The table that holds the rows.
    pub fn storage(&self) -> &Self {
        self.shard.as_deref().unwrap_or(self)
    }

    pub fn is_distributed(&self) -> bool {
        self.engine_full.starts_with("Distributed(")
    }

    /// The views that an insert feeds.
    pub fn views(&self) -> impl Iterator<Item = TableName> {
        let tables = [self].into_iter().chain(self.shard.as_deref());
        tables
            .flat_map(|it| it.view_databases.iter().zip(&it.view_names))
            .map(|(database, name)| TableName::new(database, name))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct ColumnDescription {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub default_kind: String,
    pub default_expression: String,
    pub comment: String,
    pub in_sort_key: bool,
    pub in_partition_key: bool,
}

/// What the host puts in a column that the record has no field for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fill {
    Deleted,
    Sign,
    Version,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Generation,
}

impl Fill {
    /// In the order of `HOST_COLUMNS`.
    const ALL: [Self; 8] = {
        use Fill::*;
        [Deleted, Sign, Version, Topic, Partition, Offset, Timestamp, Generation]
    };

    pub fn named(name: &str) -> Option<Self> {
        wasmhouse_values::HOST_COLUMNS.iter().position(|ours| *ours == name).map(|at| Self::ALL[at])
    }
}

/// A column that can be inserted into.
#[derive(Debug)]
pub struct Column {
    pub described: ColumnDescription,
    pub kind: Type,
    pub fill: Option<Fill>,
    /// Whether the engine takes this for the row's version.
    pub is_version: bool,
    /// Whether records have been seen to bring this column themselves.
    supplied: AtomicBool,
}

impl Column {
    pub fn name(&self) -> &str {
        &self.described.name
    }

    pub fn is_supplied(&self) -> bool {
        self.supplied.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn has_default(&self) -> bool {
        !self.described.default_kind.is_empty()
    }
}

#[derive(Debug)]
pub struct Table {
    pub name: TableName,
    pub description: Description,
    pub engine: String,
    pub columns: Vec<Column>,
    /// Those of a type that no record can be written to.
    pub unwritable: Vec<ColumnDescription>,
    /// The statement that every insert starts with, and the names and types that start its body.
    pub insert: String,
    pub header: Bytes,
    /// Whether an insert that is sent again with its token is stored only once.
    pub deduplicates: bool,
    by_name: HashMap<String, usize>,
}

impl Table {
    pub fn new(name: TableName, description: Description, server: &Server) -> Self {
        let (engine, roles) = engine_roles(&description.storage().engine_full);
        let (mut columns, mut unwritable) = (Vec::new(), Vec::new());
        for described in description.columns.iter().filter(|it| !matches!(&*it.default_kind, "MATERIALIZED" | "ALIAS"))
        {
            let Some(kind) = Type::parse(&described.type_name, &server.zone) else {
                unwritable.push(described.clone());
                continue;
            };
            let role = roles.iter().find(|(column, _)| *column == described.name).map(|(_, role)| *role);
            let is_version = role == Some(Fill::Version);
            // An offset is no time, and a DEFAULT such as now() is the user's own way to version rows.
            let is_users = is_version && (kind.is_time() || !described.default_kind.is_empty());
            let fill = Fill::named(&described.name).or(role.filter(|_| !is_users));
            columns.push(Column { described: described.clone(), kind, fill, is_version, supplied: false.into() });
        }
        let layout = || columns.iter().map(|column| (column.name(), column.described.type_name.as_str()));
        Self {
            insert: binary::statement(&name, layout()),
            header: binary::header(layout()),
            deduplicates: once::window(description.storage(), server).is_some_and(|window| window > 0),
            by_name: columns.iter().enumerate().map(|(index, column)| (column.name().to_owned(), index)).collect(),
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
            let mut alike = (0..self.columns.len()).filter(|&at| self.columns[at].name().eq_ignore_ascii_case(field));
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    pub fn has_json(&self) -> bool {
        self.columns.iter().any(|column| column.described.type_name.contains("JSON"))
    }

    pub fn filled(&self, fill: Fill) -> Option<&Column> {
        self.columns.iter().find(|column| column.fill == Some(fill))
    }
}

/// The engine's name, and the columns that its arguments give a job.
fn engine_roles(engine_full: &str) -> (String, Vec<(String, Fill)>) {
    let (engine, arguments) = sql::call(engine_full);
    let roles: &[Fill] = match engine.trim_start_matches("Replicated").trim_start_matches("Shared") {
        "ReplacingMergeTree" => &[Fill::Version, Fill::Deleted],
        "CollapsingMergeTree" => &[Fill::Sign],
        "VersionedCollapsingMergeTree" => &[Fill::Sign, Fill::Version],
        _ => &[],
    };
    // A replicated engine's path and replica come first, as strings.
    let columns = arguments.iter().filter(|it| !it.starts_with('\'')).map(|it| sql::take_word(it).0);
    let roles = columns.zip(roles.iter().copied()).collect();
    (engine, roles)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replicated_engine_gives_its_columns_the_same_roles() {
        let roles = [("created at".to_owned(), Fill::Version), ("__deleted".to_owned(), Fill::Deleted)];
        for engine in [
            "ReplacingMergeTree(`created at`, __deleted) ORDER BY id",
            "ReplicatedReplacingMergeTree('/t/{shard}/a,b)', '{replica}', `created at`, __deleted) ORDER BY (a, b)",
            "SharedReplacingMergeTree('/t/{uuid}', '{replica}', `created at`, __deleted) ORDER BY id",
        ] {
            assert_eq!(engine_roles(engine).1, roles, "{engine}");
        }
        assert_eq!(engine_roles("ReplicatedReplacingMergeTree('/t', 'r') ORDER BY (a, b)").1, []);
    }
}
