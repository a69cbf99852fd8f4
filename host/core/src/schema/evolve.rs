//! The statements that make a table follow a schema: new columns, and wider ones.

use super::ddl::{
    Alteration, ShardColumns, Step, columns_for, decimal_of, definition, is_own, is_own_storage,
};
use super::topology::Topology;
use super::types::{Int, Type};
use super::{ColumnDescription, Description, MetadataColumn, Server, Table, rebuild, sql};
use crate::problem::Problem;
use crate::record::{Shape, TableName};
use wasmhouse_values::schema::Schema;

/// What lets `table` hold all that a shape's schema allows, if it needs anything.
pub fn evolve(
    table: &Table,
    shape: &Shape,
    server: &Server,
    topology: &Topology,
) -> Result<Option<Alteration>, Problem> {
    let storage = table.description.storage();
    let wanted = wanted_columns(table, shape, server, topology)?;
    let mut steps = Vec::new();
    let mut result = with_columns(&table.description, &wanted);
    match table.distributed_target() {
        None => steps.extend(alter(&table.name, storage, &wanted, topology)),
        // The shards come first. They would convert a wider value to their own type, and wrap it.
        Some(target) => {
            steps.extend(alter(&target.table, storage, &wanted, topology));
            result.shard = Some(Box::new(with_columns(storage, &wanted)));
            let changed = wanted
                .iter()
                .filter(|column| !has(&table.description, column));
            let columns = changed.map(|column| column.name.clone()).collect();
            let after = Some(ShardColumns {
                cluster: target.cluster,
                table: target.table,
                columns,
            });
            steps.extend(
                alter(&table.name, &table.description, &wanted, topology)
                    .map(|step| Step { after, ..step }),
            );
        }
    }
    Ok((!steps.is_empty()).then_some(Alteration { steps, result }))
}

/// The column that each field needs in the table that holds the rows: as it is there, or wider, or new.
fn wanted_columns(
    table: &Table,
    shape: &Shape,
    server: &Server,
    topology: &Topology,
) -> Result<Vec<ColumnDescription>, Problem> {
    let storage = table.description.storage();
    let is_own = is_own(table);
    let fields = shape
        .value_schema
        .iter()
        .flat_map(|schema| schema.tree.fields());
    let mut wanted = Vec::new();
    for (name, field) in fields.filter(|(name, _)| MetadataColumn::named(name).is_none()) {
        // In our own tables the names are the source's, where `a` and `A` may both exist.
        let alike = || {
            table
                .find(name)
                .filter(|_| !is_own)
                .map(|at| &table.columns[at].described)
        };
        let Some(old) = storage.column(name).or_else(alike) else {
            let is_nested = table.columns.iter().any(|it| {
                it.name()
                    .strip_prefix(name)
                    .is_some_and(|it| it.starts_with('.'))
            });
            if is_own || !is_nested {
                wanted.extend(columns_for(
                    name,
                    &Schema {
                        optional: true,
                        ..field.clone()
                    },
                    false,
                    shape,
                    server,
                ));
            }
            continue;
        };
        // A key is never null, though the row's schema may allow it.
        let field = Schema {
            optional: field.optional && !old.in_sort_key,
            ..field.clone()
        };
        let mut needed = columns_for(name, &field, false, shape, server);
        let new = needed.remove(0);
        // A geometry's second column, which the shards may have got while their Distributed table did not.
        wanted.extend(
            needed
                .iter()
                .filter_map(|second| storage.column(&second.name))
                .cloned(),
        );
        let parse = |column: &ColumnDescription| Type::parse(&column.type_name, &server.zone);
        let (Some(has), Some(needs), "" | "DEFAULT") =
            (parse(old), parse(&new), &*old.default_kind)
        else {
            continue;
        };
        match widen(&has, &old.type_name, &needs, &new.type_name, is_own) {
            Widened::Enough => wanted.push(old.clone()),
            Widened::To(type_name) if !old.in_sort_key && !old.in_partition_key => {
                let comment = if is_own { new.comment } else { String::new() };
                wanted.push(ColumnDescription {
                    type_name,
                    comment,
                    ..old.clone()
                });
            }
            // The user chose this type, so each value is judged by whether it fits.
            _ if !is_own => {}
            Widened::To(wider) => return Err(rebuild::advice(table, old, &wider, topology)),
            Widened::Impossible => {
                return Err(rebuild::advice(table, old, &new.type_name, topology));
            }
        }
    }
    Ok(wanted)
}

fn has(description: &Description, wanted: &ColumnDescription) -> bool {
    description
        .column(&wanted.name)
        .is_some_and(|column| column.type_name == wanted.type_name)
}

/// None if the table has all of `wanted`.
fn alter(
    name: &TableName,
    description: &Description,
    wanted: &[ColumnDescription],
    topology: &Topology,
) -> Option<Step> {
    let mut changes = Vec::new();
    for column in wanted.iter().filter(|column| !has(description, column)) {
        let command = if description.column(&column.name).is_some() {
            "MODIFY COLUMN"
        } else {
            "ADD COLUMN IF NOT EXISTS"
        };
        changes.push(format!("{command} {}", definition(column)));
    }
    if changes.is_empty() {
        return None;
    }
    let statement = format!(
        "ALTER TABLE {}{}\n    {}",
        sql::table(name),
        topology.on_cluster(),
        changes.join(",\n    ")
    );
    let created_on = match topology {
        Topology::Cluster(cluster) if is_own_storage(description) => Some(cluster.name.clone()),
        _ => None,
    };
    Some(Step {
        table: name.clone(),
        statement,
        before: description.columns.clone(),
        after: None,
        created_on,
    })
}

fn with_columns(description: &Description, wanted: &[ColumnDescription]) -> Description {
    let mut result = description.clone();
    for column in wanted {
        match result
            .columns
            .iter_mut()
            .find(|old| old.name == column.name)
        {
            Some(old) => old.type_name.clone_from(&column.type_name),
            None => result.columns.push(column.clone()),
        }
    }
    result
}

enum Widened {
    Enough,
    To(String),
    Impossible,
}

/// What a column of one type has to become to hold the values of another as well.
fn widen(
    has: &Type,
    has_name: &str,
    needs: &Type,
    needs_name: &str,
    across_kinds: bool,
) -> Widened {
    let inside = |name: &str, wrapper: &str| match sql::call(name) {
        (family, arguments) if family == wrapper && arguments.len() == 1 => arguments[0].to_owned(),
        _ => name.to_owned(),
    };
    let bare = |name: &str| inside(&inside(name, "LowCardinality"), "Nullable");
    let digits = |kind: &Type| match kind {
        Type::Int(Int { bytes, signed }) => Some((
            (f64::from(*bytes as u32 * 8 - u32::from(*signed)) * 2_f64.log10()).ceil() as i64,
            0,
        )),
        Type::Decimal { precision, scale } => {
            Some((i64::from(precision - scale), i64::from(*scale)))
        }
        _ => None,
    };
    let wider = match (has.without_null(), needs.without_null()) {
        (Type::Array(old), Type::Array(new)) => {
            return match widen(
                old,
                &inside(has_name, "Array"),
                new,
                &inside(needs_name, "Array"),
                across_kinds,
            ) {
                Widened::To(items) => Widened::To(format!("Array({items})")),
                other => other,
            };
        }
        (Type::Map(..), Type::Map(..)) | (Type::Tuple(_), Type::Tuple(_)) => {
            return Widened::Enough;
        }
        (Type::String, _)
        | (Type::Int(_), Type::Bool)
        | (Type::Float64, Type::Float32 | Type::Int(_)) => None,
        (Type::DateTime { .. }, Type::Date32) => None,
        (old, new) if old == new => None,
        (Type::Int(old), Type::Int(new)) if old.signed == new.signed => {
            (new.bytes > old.bytes).then(|| bare(needs_name))
        }
        (Type::Int(old), Type::Int(new)) if old.signed && old.bytes > new.bytes => None,
        (
            Type::DateTime { digits: old, .. },
            Type::DateTime {
                digits: Some(new), ..
            },
        ) => (*new > old.unwrap_or(0)).then(|| {
            let zone = sql::call(&bare(has_name))
                .1
                .iter()
                .find(|it| it.starts_with('\''))
                .map(|it| format!(", {it}"));
            format!("DateTime64({new}{})", zone.unwrap_or_default())
        }),
        (Type::Time { digits: old }, Type::Time { digits: new }) => {
            (new > old).then(|| bare(needs_name))
        }
        (Type::Float32, Type::Float64) | (Type::Date, Type::Date32) => Some(bare(needs_name)),
        (Type::Int(_) | Type::Decimal { .. }, new)
            if let Some((old, new)) = digits(has.without_null()).zip(digits(new))
                && (across_kinds || matches!(has.without_null(), Type::Decimal { .. })) =>
        {
            (new.0 > old.0 || new.1 > old.1).then(|| decimal_of(old.0.max(new.0), old.1.max(new.1)))
        }
        _ if !across_kinds => return Widened::Impossible,
        (Type::Array(_) | Type::Map(..) | Type::Tuple(_), _) => return Widened::Impossible,
        (_, Type::String) | (Type::Bool, Type::Int(_)) | (Type::Date32, Type::DateTime { .. }) => {
            Some(bare(needs_name))
        }
        (Type::Int(Int { bytes: ..=4, .. }), Type::Float32 | Type::Float64) => {
            Some("Float64".into())
        }
        _ => return Widened::Impossible,
    };
    let (was_nullable, needs_null) = (
        matches!(has, Type::Nullable(_)),
        matches!(needs, Type::Nullable(_)),
    );
    if wider.is_none() && (was_nullable || !needs_null) {
        return Widened::Enough;
    }
    let keeps_dictionary = wider.is_none() && has_name.starts_with("LowCardinality");
    let wider = wider.unwrap_or_else(|| bare(has_name));
    let wider = if was_nullable || needs_null {
        format!("Nullable({wider})")
    } else {
        wider
    };
    Widened::To(if keeps_dictionary {
        format!("LowCardinality({wider})")
    } else {
        wider
    })
}
