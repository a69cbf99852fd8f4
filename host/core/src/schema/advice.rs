//! Warns of tables and sources that will give wrong answers though every insert succeeds.

use super::ddl::Sample;
use super::engine::Family;
use super::types::Type;
use super::{Column, ColumnDescription, MetadataColumn, Table, dedup, sql};
use wasmhouse_values::schema::Logical;

/// The column that gets the offset alone for a version, having no room for more.
pub fn narrow_version(table: &Table) -> Option<&Column> {
    table
        .filled(MetadataColumn::Version)
        .filter(|column| matches!(column.kind.without_null(), Type::Int(int) if int.bytes <= 8))
}

pub fn warnings(table: &Table, sample: &Sample<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    if table.engine.supersedes_rows() {
        keys(table, sample, &mut warnings);
        sharding(table, sample, &mut warnings);
        version(table, sample, &mut warnings);
    }
    if sample.shape.debezium().is_some() {
        source(table, sample, &mut warnings);
    }
    warnings
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(
        names
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
            .join(", "),
    )
    .filter(|list| !list.is_empty())
}

fn keys(table: &Table, sample: &Sample<'_>, warnings: &mut Vec<String>) {
    let key: Vec<_> = sample
        .key
        .iter()
        .flat_map(|key| key.fields())
        .map(|field| field.name())
        .collect();
    if key.is_empty() {
        return;
    }
    let columns = || table.description.columns.iter();
    let placing =
        columns().filter(|it| (it.in_sort_key || it.in_partition_key) && it.name != "__topic");
    let outside = placing
        .map(|it| it.name.as_str())
        .filter(|name| !key.iter().any(|it| it.eq_ignore_ascii_case(name)));
    if let Some(outside) = listed(outside).filter(|_| table.engine.family == Family::Replacing) {
        warnings.push(format!(
            "{} is sorted or partitioned by {outside}, which is not in the record's key: where the source sends no \
             whole old row (PostgreSQL without REPLICA IDENTITY FULL), a delete or a change of it leaves the old row alive",
            table.name
        ));
    }
    let unsorted = key
        .iter()
        .map(|it| &**it)
        .filter(|name| columns().any(|it| it.name == *name && !it.in_sort_key));
    if let Some(unsorted) = listed(unsorted) {
        warnings.push(format!(
            "{} is not sorted by {unsorted} of the record's key, so different rows of the source can replace each other",
            table.name
        ));
    }
}

/// Rows replace each other only within a shard, so all changes of a key have to go to one.
fn sharding(table: &Table, sample: &Sample<'_>, warnings: &mut Vec<String>) {
    let Some(target) = table.distributed_target() else {
        return;
    };
    let record_key: Vec<_> = sample
        .key
        .iter()
        .flat_map(|key| key.fields())
        .map(|field| field.name())
        .collect();
    let is_in_key = |column: &&ColumnDescription| match record_key.is_empty() {
        true => column.in_sort_key,
        false => {
            column.name == "__topic"
                || record_key
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(&column.name))
        }
    };
    let used = table
        .description
        .columns
        .iter()
        .filter(|column| sql::mentions(&target.sharding_key, &column.name));
    let why = match listed(
        used.filter(|column| !is_in_key(column))
            .map(|column| column.name.as_str()),
    ) {
        _ if dedup::is_volatile(&target.sharding_key, &table.description) => {
            "which differs from row to row".to_owned()
        }
        Some(outside) => format!("and {outside} is not in the record's key"),
        None => return,
    };
    warnings.push(format!(
        "{} is sharded by {}, {why}: a change can reach another shard than its old row, which then stays alive; \
         shard it by a hash of the key",
        table.name, target.sharding_key
    ));
}

fn version(table: &Table, sample: &Sample<'_>, warnings: &mut Vec<String>) {
    let Some(column) = table.columns.iter().find(|column| column.is_version) else {
        return;
    };
    let (table_name, name) = (&table.name, column.name());
    let problem = if sample.value.get(name).is_some() {
        "which comes from the source: a change that lowers it is lost, and one that does not raise it wins only by coming later"
    } else if table.engine.family == Family::VersionedCollapsing {
        "but a cancelling row needs the version of the row that it cancels, which only a column of the source can give"
    } else if narrow_version(table).is_some() {
        "which has room for the offset alone: that falls when the topic is created again or gains partitions"
    } else {
        return;
    };
    warnings.push(format!(
        "{table_name} is versioned by `{name}`, {problem}; ReplacingMergeTree(__version, __deleted) with `__version UInt128` is safe"
    ));
}

fn source(table: &Table, sample: &Sample<'_>, warnings: &mut Vec<String>) {
    let fields = || {
        sample
            .shape
            .value_schema
            .iter()
            .flat_map(|schema| schema.tree.fields())
    };
    let defaulted = fields()
        .filter(|(_, it)| it.optional && it.default.is_some())
        .map(|(name, _)| name.as_str());
    if let Some(defaulted) = listed(defaulted) {
        warnings.push(format!(
            "the source of {} has defaults on the nullable {defaulted}: Connect's converter sends the default in place of \
             a NULL unless the connector has value.converter.replace.null.with.default=false",
            table.name
        ));
    }
    let bits = fields()
        .filter(|(_, it)| it.logical() == Some(Logical::Bits))
        .map(|(name, _)| name.as_str());
    if let Some(bits) = listed(bits).filter(|_| sample.shape.debezium() == Some("postgresql")) {
        warnings.push(format!(
            "Debezium sends {bits} of {} as a number, so in a varbit the count of leading zeros is lost before Kafka",
            table.name
        ));
    }
}
