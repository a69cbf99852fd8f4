//! The statements that rebuild a table whose column ClickHouse cannot alter, for the user to run.

use super::engine::Replication;
use super::topology::Topology;
use super::{ColumnDescription, Description, Table, sql};
use crate::problem::Problem;
use crate::record::TableName;

/// `old` has to become `type_name`.
pub fn advice(
    table: &Table,
    old: &ColumnDescription,
    type_name: &str,
    topology: &Topology,
) -> Problem {
    let column = sql::name(&old.name);
    let text = format!(
        "{column} in {} is {}, and cannot be altered to hold the source's {type_name}",
        table.name, old.type_name
    );
    let statements = statements(table, old, type_name, topology);
    let start = "rebuild the table, converting the column in the SELECT if it needs that:";
    Problem::new(text, format!("{start}\n{};", statements.join(";\n")))
}

fn spare_for(table: &TableName) -> TableName {
    TableName::new(&table.database, &format!("{}_rebuilt", table.table))
}

fn statements(
    table: &Table,
    old: &ColumnDescription,
    type_name: &str,
    topology: &Topology,
) -> Vec<String> {
    let storage = table.description.storage();
    let target = table.distributed_target();
    let stored_in = target.as_ref().map_or(&table.name, |target| &target.table);
    let spare_storage = spare_for(stored_in);
    let on_cluster = topology.on_cluster();
    let [name, spare, stored, spare_stored] = [
        &table.name,
        &spare_for(&table.name),
        stored_in,
        &spare_storage,
    ]
    .map(sql::table);
    let copied = storage
        .columns
        .iter()
        .filter(|column| matches!(&*column.default_kind, "" | "DEFAULT"));
    let copied = copied
        .map(|column| sql::name(&column.name))
        .collect::<Vec<_>>()
        .join(", ");

    let mut statements = vec![format!(
        "CREATE TABLE {spare_stored}{on_cluster} ({}) ENGINE = {} COMMENT {}",
        definitions(storage, old, type_name),
        engine_clause(storage, topology),
        sql::text(&storage.comment),
    )];
    // A replica that lags would copy only some of the rows.
    if table.engine.replication == Replication::Keeper {
        let everywhere = match &target {
            Some(target) => sql::on_cluster(&target.cluster),
            None => String::new(),
        };
        statements.push(format!(
            "SYSTEM SYNC REPLICA{everywhere} {stored} LIGHTWEIGHT"
        ));
    }
    let copy = format!("INSERT INTO {spare} ({copied}) SELECT {copied} FROM {name}");
    let exchange = format!("EXCHANGE TABLES {stored} AND {spare_stored}{on_cluster}");
    match target {
        None => statements.extend([copy, exchange]),
        // A key of another type has another hash, so the rows go to their shards anew.
        Some(target) => statements.extend([
            format!(
                "CREATE TABLE {spare}{on_cluster} AS {spare_stored} ENGINE = {}",
                sql::distributed(&target.cluster, &spare_storage, &target.sharding_key)
            ),
            format!("{copy} SETTINGS distributed_foreground_insert = 1, parallel_distributed_insert_select = 0"),
            exchange,
            format!("ALTER TABLE {name}{on_cluster} MODIFY COLUMN {} {type_name}", sql::name(&old.name)),
            format!("DROP TABLE {spare}{on_cluster}"),
        ]),
    }
    statements.push(format!("DROP TABLE {spare_stored}{on_cluster}"));
    statements
}

/// The table's own list of columns, indexes and constraints, which keeps each DEFAULT, CODEC and TTL.
fn definitions(storage: &Description, old: &ColumnDescription, type_name: &str) -> String {
    let column = sql::name(&old.name);
    let old_start = format!("{column} {}", old.type_name);
    let (_, definitions) = sql::call(sql::skip_to(&storage.statement, '('));
    let retyped =
        definitions
            .into_iter()
            .map(|definition| match definition.strip_prefix(&old_start) {
                Some(rest) => format!("{column} {type_name}{rest}"),
                None => definition.to_owned(),
            });
    retyped.collect::<Vec<_>>().join(", ")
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
    format!(
        "{}({}){}",
        engine.name,
        arguments.join(", "),
        sql::after_call(&storage.engine_full)
    )
}
