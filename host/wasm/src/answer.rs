//! Builds a plugin's input, and checks its output before anything trusts it.

use crate::edits::Base;
use crate::instance::Fault;
use crate::{edits, wit};
use std::collections::BTreeSet;
use std::ops::Range;
use wasmhouse_core::decode::Schemas;
use wasmhouse_core::problem::{Problem, excerpt};
use wasmhouse_core::record::{Change, Chunk, Group, Lines, Shape, TableName};
use wasmhouse_core::schema::{MetadataColumn, Table};
use wasmhouse_values::json::validate;

/// A plugin's outcomes for some rows of a group.
#[derive(Default)]
pub struct Answer {
    pub outcomes: Vec<wit::Outcome>,
    pub values: Lines,
    pub shapes: Vec<Shape>,
    /// For each shape, what its rows were edits of. The host writes such rows itself, so they are valid JSON.
    pub bases: Vec<Option<Base>>,
    /// The failures that are exceptions, which the SDK caught. They count as traps: nobody meant them.
    pub crashed: BTreeSet<usize>,
}

/// The input for these rows, without their keys and values.
pub fn input(
    chunk: &Chunk,
    group: &Group,
    rows: Range<usize>,
    table: Option<&Table>,
    headers: bool,
) -> wit::Chunk {
    let (shape, rows) = (&group.shape, &group.rows[rows]);
    let entries = || rows.iter().map(|row| chunk.entry(row.origin));
    let header = |(name, value): (&[u8], Option<&[u8]>)| wit::Header {
        name: String::from_utf8_lossy(name).into_owned(),
        value: value.map(<[u8]>::to_vec),
    };
    wit::Chunk {
        topic: chunk.partition.topic.to_string(),
        partition: chunk.partition.index,
        shape: wit::Shape {
            database: Some(shape.table.database.to_string()),
            table: shape.table.table.to_string(),
            key_schema: shape.key_schema.as_ref().map(|schema| schema.text.clone()),
            value_schema: shape
                .value_schema
                .as_ref()
                .map(|schema| schema.text.clone()),
            extras: Some(shape.extras.clone()),
        },
        target: table.map(target),
        offsets: entries().map(|entry| entry.offset).collect(),
        timestamps_ms: entries().map(|entry| entry.timestamp_ms).collect(),
        changes: rows.iter().map(|row| row.change.into()).collect(),
        keys: String::new(),
        values: String::new(),
        headers: entries()
            .filter(|_| headers)
            .map(|entry| chunk.headers(entry).iter().map(header).collect())
            .collect(),
        extras: None,
    }
}

fn target(table: &Table) -> wit::Target {
    let columns = table.columns.iter().map(|column| {
        let role = match column.fill {
            Some(MetadataColumn::Deleted) => Some("deleted"),
            Some(MetadataColumn::Sign) => Some("sign"),
            fill => {
                (column.is_version || fill == Some(MetadataColumn::Version)).then_some("version")
            }
        };
        wit::Column {
            name: column.name().to_owned(),
            type_name: column.described.type_name.clone(),
            in_sort_key: column.described.in_sort_key,
            extras: role.map(|role| vec![("role".to_owned(), role.to_owned())]),
        }
    });
    wit::Target {
        engine: table.engine.name.clone(),
        columns: columns.collect(),
        extras: None,
    }
}

impl Answer {
    pub fn bytes(&self) -> usize {
        let emitted = self.outcomes.iter().flat_map(|it| {
            if let wit::Outcome::Emit(rows) = it {
                &rows[..]
            } else {
                &[]
            }
        });
        self.values.text.len()
            + emitted
                .map(|row| size_of::<wit::Row>() + row.value.len())
                .sum::<usize>()
    }

    /// Checks all but the JSON, which can fail one record alone.
    pub fn check(
        output: wit::Output,
        records: usize,
        input: &Shape,
        database: &str,
        schemas: &mut Schemas,
    ) -> Result<Self, Fault> {
        let wit::Output {
            outcomes,
            values,
            shapes,
            extras,
        } = output;
        if outcomes.len() != records {
            return Err(Fault::new(format!(
                "returned {} outcomes for {records} records",
                outcomes.len()
            )));
        }
        let replaced = outcomes
            .iter()
            .filter(|outcome| matches!(outcome, wit::Outcome::Replace(_)))
            .count();
        let values = Lines::split(values)
            .ok_or_else(|| Fault::new("did not end its last value with a line feed"))?;
        if values.count() != replaced {
            let lines = values.count();
            return Err(Fault::new(format!(
                "returned {lines} lines for {replaced} replaced records; each value has to be on one"
            )));
        }
        let is_known =
            |index: &Option<u32>| index.is_none_or(|index| (index as usize) < shapes.len());
        let shapes_are_known = outcomes.iter().all(|outcome| match outcome {
            wit::Outcome::Replace(index) => is_known(index),
            wit::Outcome::Emit(rows) => rows.iter().all(|row| is_known(&row.shape)),
            _ => true,
        });
        if !shapes_are_known {
            return Err(Fault::new(
                "returned the index of a shape that it did not return",
            ));
        }
        let base = |shape: &wit::Shape| {
            shape
                .extras
                .iter()
                .flatten()
                .find(|(name, _)| name == edits::EXTRA)
                .map(|(_, base)| Base::named(base))
        };
        let bases = shapes
            .iter()
            .map(|shape| base(shape).transpose())
            .collect::<Result<_, _>>()?;
        let shapes = shapes
            .into_iter()
            .map(|shape| self::shape(shape, input, database, schemas))
            .collect::<Result<_, _>>()?;
        let crashed = extras
            .iter()
            .flatten()
            .filter(|(name, _)| name == "crashed")
            .flat_map(|it| it.1.split(' '));
        let crashed = crashed
            .filter_map(|index| index.parse().ok().filter(|index| *index < records))
            .collect();
        Ok(Self {
            outcomes,
            values,
            shapes,
            bases,
            crashed,
        })
    }

    /// Checks the value of a row of this shape.
    pub fn check_value(&self, shape: Option<u32>, value: &str) -> Result<(), Problem> {
        if shape.is_some_and(|shape| self.bases[shape as usize].is_some()) {
            Ok(())
        } else {
            check_json(value)
        }
    }
}

fn shape(
    shape: wit::Shape,
    input: &Shape,
    database: &str,
    schemas: &mut Schemas,
) -> Result<Shape, Fault> {
    let mut parse = |text: Option<String>| {
        let parsed = text.map(|text| schemas.parse(&text)).transpose();
        parsed
            .map_err(|error| Fault::new(format!("returned a schema that cannot be read: {error}")))
    };
    let mut extras = shape.extras.unwrap_or_default();
    extras.retain(|(name, _)| name != edits::EXTRA);
    let inherited: Vec<_> = input
        .extras
        .iter()
        .filter(|(name, _)| !extras.iter().any(|(own, _)| own == name))
        .collect();
    extras.extend(inherited.into_iter().cloned());
    Ok(Shape {
        table: TableName::new(shape.database.as_deref().unwrap_or(database), &shape.table),
        key_schema: parse(shape.key_schema)?,
        value_schema: parse(shape.value_schema)?,
        extras,
    })
}

pub fn check_json(text: &str) -> Result<(), Problem> {
    validate(text).map_err(|error| {
        Fault::new(format!(
            "returned broken JSON ({error}): {}",
            excerpt(text, 100)
        ))
        .problem
    })
}

impl From<Change> for wit::Change {
    fn from(change: Change) -> Self {
        match change {
            Change::Upsert => Self::Upsert,
            Change::Delete => Self::Delete,
            Change::Truncate => Self::Truncate,
        }
    }
}

impl From<wit::Change> for Change {
    fn from(change: wit::Change) -> Self {
        match change {
            wit::Change::Upsert => Self::Upsert,
            wit::Change::Delete => Self::Delete,
            wit::Change::Truncate => Self::Truncate,
        }
    }
}
