//! The statements that rebuild a table which ClickHouse cannot alter, for the user to run.
//!
//! They create a spare table with the new columns or key, copy the rows, and exchange the two. They drop nothing, so
//! the old rows stay under the spare's name.

use super::convert;
use crate::record::TableName;
use crate::schema::ddl::sharding_key;
use crate::schema::description::{ColumnDescription, Description, DistributedTarget};
use crate::schema::engine::Replication;
use crate::schema::table::Table;
use crate::schema::topology::Topology;
use crate::schema::{sql, types};
use crate::text::fingerprint;

/// How a created table is to differ from what it is.
pub struct Rebuild {
    pub columns: Vec<NewColumn>,
    /// None keeps the one that it has.
    pub sort_key: Option<Vec<String>>,
}

pub struct NewColumn {
    pub name: String,
    pub type_name: String,
    /// The old column whose place it takes, if any.
    pub replaces: Option<String>,
    /// An expression over the old columns.
    pub value: String,
}

impl Rebuild {
    /// The statements with what to do before and after them. It continues a sentence such as "rebuild the table:".
    pub fn instructions(&self, table: &Table, topology: &Topology) -> String {
        let script = Script::new(self, table, topology);
        let mut spares = vec![script.spare_for(&script.storage_name).to_string()];
        if script.target.is_some() {
            spares.push(script.spare_for(&table.name).to_string());
        }
        format!(
            "stop wasmhouse, and run these in order, stopping at any error:\n{};\nthey keep the old rows; remove {} \
             once you have checked the new ones",
            script.statements().join(";\n"),
            spares.join(" and "),
        )
    }

    fn replacement_of(&self, old: &str) -> Option<&NewColumn> {
        let mut columns = self.columns.iter();
        columns.find(|column| column.replaces.as_deref() == Some(old))
    }

    fn added(&self) -> impl Iterator<Item = &NewColumn> {
        self.columns
            .iter()
            .filter(|column| column.replaces.is_none())
    }
}

struct Script<'a> {
    rebuild: &'a Rebuild,
    table: &'a Table,
    topology: &'a Topology,
    /// The table that holds the rows. Without a Distributed table, that is `table`.
    storage: &'a Description,
    storage_name: TableName,
    target: Option<DistributedTarget>,
    /// Ends the spare's name and its path in Keeper. It differs from that of an earlier rebuild, whose spare may still
    /// be there.
    suffix: String,
}

impl<'a> Script<'a> {
    fn new(rebuild: &'a Rebuild, table: &'a Table, topology: &'a Topology) -> Self {
        let storage = table.description.storage();
        let target = table.distributed_target();
        let storage_name = target.as_ref().map_or(&table.name, |target| &target.table);
        Self {
            rebuild,
            table,
            topology,
            storage,
            storage_name: storage_name.clone(),
            target,
            suffix: format!("_rebuilt_{}", fingerprint(&storage.statement)),
        }
    }

    fn spare_for(&self, table: &TableName) -> TableName {
        TableName::new(&table.database, &format!("{}{}", table.table, self.suffix))
    }

    fn statements(&self) -> Vec<String> {
        let on_cluster = self.topology.on_cluster();
        let stored = sql::table(&self.storage_name);
        let spare_name = self.spare_for(&self.storage_name);
        let spare_stored = sql::table(&spare_name);
        let mut statements = vec![format!(
            "CREATE TABLE {spare_stored}{on_cluster} ({}) ENGINE = {}{} COMMENT {}",
            self.definitions(),
            self.engine(),
            self.keys_and_settings(),
            sql::text(&self.storage.comment),
        )];
        // A replica that lags would copy only some of the rows.
        if self.table.engine.replication == Replication::Keeper {
            let on_shards = match &self.target {
                Some(target) => sql::on_cluster(&target.cluster),
                None => String::new(),
            };
            statements.push(format!(
                "SYSTEM SYNC REPLICA{on_shards} {stored} LIGHTWEIGHT"
            ));
        }
        let exchange = format!("EXCHANGE TABLES {stored} AND {spare_stored}{on_cluster}");
        let Some(target) = &self.target else {
            statements.extend([self.copy(), exchange]);
            return statements;
        };

        // Another key, or one of another type, has another hash. So the copy goes through a Distributed table, to be
        // sharded again.
        let sharding_key = self.sharding_key(target);
        let spare = sql::table(&self.spare_for(&self.table.name));
        let spare_engine = sql::distributed(&target.cluster, &spare_name, &sharding_key);
        let settings = "distributed_foreground_insert = 1, parallel_distributed_insert_select = 0";
        statements.extend([
            format!("CREATE TABLE {spare}{on_cluster} AS {spare_stored} ENGINE = {spare_engine}"),
            format!("{}, {settings}", self.copy()),
            exchange,
            self.follow_shards(target, &sharding_key),
        ]);
        statements
    }

    /// Gives the Distributed table, which holds no rows itself, the columns and the key of its new shards.
    fn follow_shards(&self, target: &DistributedTarget, sharding_key: &str) -> String {
        let name = sql::table(&self.table.name);
        let on_cluster = self.topology.on_cluster();
        if self.rebuild.sort_key.is_some() {
            return format!(
                "CREATE OR REPLACE TABLE {name}{on_cluster} AS {} ENGINE = {} COMMENT {}",
                sql::table(&target.table),
                sql::distributed(&target.cluster, &target.table, sharding_key),
                sql::text(&self.table.description.comment),
            );
        }
        let modify = |column: &NewColumn| {
            format!(
                "MODIFY COLUMN {} {}",
                sql::name(&column.name),
                column.type_name
            )
        };
        let commands: Vec<_> = self.rebuild.columns.iter().map(modify).collect();
        format!("ALTER TABLE {name}{on_cluster} {}", commands.join(", "))
    }

    fn sharding_key(&self, target: &DistributedTarget) -> String {
        let Some(sort_key) = &self.rebuild.sort_key else {
            return target.sharding_key.clone();
        };
        let mut columns = Vec::new();
        for name in sort_key {
            match self.rebuild.columns.iter().find(|new| new.name == *name) {
                Some(new) => columns.push(ColumnDescription {
                    name: name.clone(),
                    type_name: new.type_name.clone(),
                    ..Default::default()
                }),
                None => columns.extend(self.storage.column(name).cloned()),
            }
        }
        sharding_key(columns.iter())
    }

    /// The INSERT, which ends with its settings.
    fn copy(&self) -> String {
        let mut names = Vec::new();
        let mut values = Vec::new();
        for old in self.storage.columns.iter().filter(|old| old.is_ordinary()) {
            if self.rebuild.replacement_of(&old.name).is_none() {
                names.push(old.name.as_str());
                values.push(sql::name(&old.name));
            }
        }
        for new in &self.rebuild.columns {
            names.push(&new.name);
            values.push(new.value.clone());
        }
        // Under another key, an old version of a row would no longer be replaced by the latest.
        let latest = match self.rebuild.sort_key {
            Some(_) => " FINAL",
            None => "",
        };
        format!(
            "INSERT INTO {} ({}) SELECT {} FROM {}{latest} SETTINGS {}",
            sql::table(&self.spare_for(&self.table.name)),
            sql::names(names.into_iter()),
            values.join(", "),
            sql::table(&self.table.name),
            convert::SETTINGS,
        )
    }

    /// The columns, indexes and constraints. They come from the table's CREATE statement so that each DEFAULT, CODEC
    /// and TTL is kept.
    fn definitions(&self) -> String {
        let (_, old) = sql::call(sql::skip_to(&self.storage.statement, '('));
        let mut definitions = Vec::new();
        for new in self.rebuild.added() {
            definitions.push(format!("{} {}", sql::name(&new.name), new.type_name));
        }
        for definition in old {
            definitions.push(self.redefined(definition).unwrap_or(definition.to_owned()));
        }
        definitions.join(", ")
    }

    /// None if the definition stays. A column's starts with a quoted name, unlike that of an index.
    fn redefined(&self, definition: &str) -> Option<String> {
        if !definition.starts_with('`') {
            return None;
        }
        let (name, rest) = types::element(definition);
        let new = self.rebuild.replacement_of(&name)?;
        let after_type = sql::after_call(rest);
        Some(format!(
            "{} {}{after_type}",
            sql::name(&new.name),
            new.type_name
        ))
    }

    /// The table's engine, at a path in Keeper that the old table does not have.
    fn engine(&self) -> String {
        let engine = self.storage.engine();
        let mut arguments = engine.arguments.clone();
        if let Some(path) = engine.keeper_path() {
            if matches!(
                self.topology,
                Topology::ReplicatedDatabase(_) | Topology::Cloud
            ) {
                // These choose the path themselves, and refuse one that is given.
                arguments = engine.own_arguments().to_vec();
            } else if !path.contains("{uuid}") {
                arguments[0] = sql::text(&format!("{path}{}", self.suffix));
            }
        }
        format!("{}({})", engine.name, arguments.join(", "))
    }

    /// What follows the engine, with its leading space.
    fn keys_and_settings(&self) -> String {
        let old = sql::after_call(&self.storage.engine_full);
        let (Some(sort_key), Some((before, rest))) =
            (&self.rebuild.sort_key, old.split_once(" ORDER BY "))
        else {
            return old.to_owned();
        };
        // A primary key has to be the start of the sort key, which is its default.
        let before = before.split(" PRIMARY KEY ").next().unwrap_or(before);
        let sort_key = sql::names(sort_key.iter().map(String::as_str));
        format!("{before} ORDER BY ({sort_key}){}", sql::after_call(rest))
    }
}
