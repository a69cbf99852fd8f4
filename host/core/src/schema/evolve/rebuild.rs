//! The statements that rebuild a table whose column ClickHouse cannot alter, for the user to run.
//!
//! They create a spare table with the new type, copy the rows, exchange the two, and drop the old one.

use super::plan::NeedsRebuild;
use crate::problem::Problem;
use crate::record::TableName;
use crate::schema::description::Description;
use crate::schema::engine::Replication;
use crate::schema::sql;
use crate::schema::table::Table;
use crate::schema::topology::Topology;

pub fn advice(table: &Table, needed: &NeedsRebuild, topology: &Topology) -> Problem {
    let text = format!(
        "{} in {} is {}, and cannot be altered to hold the source's {}",
        sql::name(&needed.column.name),
        table.name,
        needed.column.type_name,
        needed.type_name,
    );
    let help = format!(
        "rebuild the table, converting the column in the SELECT if it needs that:\n{};",
        statements(table, needed, topology).join(";\n")
    );
    Problem::new(text, help)
}

fn spare_for(table: &TableName) -> TableName {
    TableName::new(&table.database, &format!("{}_rebuilt", table.table))
}

fn statements(table: &Table, needed: &NeedsRebuild, topology: &Topology) -> Vec<String> {
    let storage = table.description.storage();
    let target = table.distributed_target();
    let storage_name = target.as_ref().map_or(&table.name, |target| &target.table);
    let on_cluster = topology.on_cluster();
    // Without a Distributed table, the first two are the same as the last two.
    let name = sql::table(&table.name);
    let spare = sql::table(&spare_for(&table.name));
    let stored = sql::table(storage_name);
    let spare_stored = sql::table(&spare_for(storage_name));

    let mut statements = vec![format!(
        "CREATE TABLE {spare_stored}{on_cluster} ({}) ENGINE = {} COMMENT {}",
        definitions(storage, needed),
        engine_clause(storage, topology),
        sql::text(&storage.comment),
    )];
    // A replica that lags would copy only some of the rows.
    if table.engine.replication == Replication::Keeper {
        let on_shards = match &target {
            Some(target) => sql::on_cluster(&target.cluster),
            None => String::new(),
        };
        statements.push(format!(
            "SYSTEM SYNC REPLICA{on_shards} {stored} LIGHTWEIGHT"
        ));
    }

    let copied = storage.columns.iter().filter(|column| column.is_ordinary());
    let copied = sql::names(copied.map(|column| column.name.as_str()));
    let copy = format!("INSERT INTO {spare} ({copied}) SELECT {copied} FROM {name}");
    let exchange = format!("EXCHANGE TABLES {stored} AND {spare_stored}{on_cluster}");
    if let Some(target) = &target {
        // A key of another type has another hash, so the copy goes through a Distributed table to be sharded again.
        let engine = sql::distributed(
            &target.cluster,
            &spare_for(storage_name),
            &target.sharding_key,
        );
        let settings = "distributed_foreground_insert = 1, parallel_distributed_insert_select = 0";
        let column = format!("{} {}", sql::name(&needed.column.name), needed.type_name);
        statements.extend([
            format!("CREATE TABLE {spare}{on_cluster} AS {spare_stored} ENGINE = {engine}"),
            format!("{copy} SETTINGS {settings}"),
            exchange,
            format!("ALTER TABLE {name}{on_cluster} MODIFY COLUMN {column}"),
            format!("DROP TABLE {spare}{on_cluster}"),
        ]);
    } else {
        statements.extend([copy, exchange]);
    }
    statements.push(format!("DROP TABLE {spare_stored}{on_cluster}"));
    statements
}

/// The columns, indexes and constraints, with the one type changed. They come from the table's CREATE statement so
/// that each DEFAULT, CODEC and TTL is kept.
fn definitions(storage: &Description, needed: &NeedsRebuild) -> String {
    let column = sql::name(&needed.column.name);
    let old_start = format!("{column} {}", needed.column.type_name);
    let (_, definitions) = sql::call(sql::skip_to(&storage.statement, '('));
    let retyped: Vec<_> = definitions
        .into_iter()
        .map(|definition| match definition.strip_prefix(&old_start) {
            Some(rest) => format!("{column} {}{rest}", needed.type_name),
            None => definition.to_owned(),
        })
        .collect();
    retyped.join(", ")
}

/// The table's engine with its keys and settings, at a path in Keeper that the old table does not have.
fn engine_clause(storage: &Description, topology: &Topology) -> String {
    let engine = storage.engine();
    let Some(path) = engine.keeper_path() else {
        return storage.engine_full.clone();
    };
    let mut arguments = engine.arguments.clone();
    if matches!(topology, Topology::ReplicatedDatabase(_) | Topology::Cloud) {
        // These choose the path themselves, and refuse one that is given.
        arguments = engine.own_arguments().to_vec();
    } else if !path.contains("{uuid}") {
        arguments[0] = sql::text(&format!("{path}_rebuilt"));
    }
    let keys_and_settings = sql::after_call(&storage.engine_full);
    format!(
        "{}({}){keys_and_settings}",
        engine.name,
        arguments.join(", ")
    )
}
