//! A chunk's records as JSON, between decoding and encoding.

use super::{Cause, Change, TableName};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmhouse_values::schema::Schema;

const USUAL_KEY: usize = 32;

/// A Connect schema, parsed once.
#[derive(Debug)]
pub struct SchemaText {
    pub text: String,
    pub tree: Schema,
}

impl PartialEq for SchemaText {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.text == other.text
    }
}

/// Where rows go and what they look like.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub table: TableName,
    pub key_schema: Option<Arc<SchemaText>>,
    pub value_schema: Option<Arc<SchemaText>>,
    pub extras: Vec<(String, String)>,
}

impl Shape {
    /// For rows that `unwrap` found to be Debezium's, the connector's name, which is empty without a schema.
    pub fn debezium(&self) -> Option<&str> {
        self.extras
            .iter()
            .find(|(name, _)| name == "debezium")
            .map(|(_, connector)| connector.as_str())
    }
}

/// JSON texts in one string, each followed by a line feed, as plugins take them.
#[derive(Debug, Default)]
pub struct Lines {
    pub text: String,
    ends: Vec<u32>,
}

impl Lines {
    /// None unless every line is ended.
    pub fn split(text: String) -> Option<Self> {
        let ends = memchr::memchr_iter(b'\n', text.as_bytes())
            .map(|at| at as u32 + 1)
            .collect();
        (text.is_empty() || text.ends_with('\n')).then_some(Self { text, ends })
    }

    /// Adds a line that holds no line feed.
    #[inline]
    pub fn push(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
        self.ends.push(self.text.len() as u32);
    }

    /// Adds valid JSON, in which a line feed can only be spacing.
    pub fn push_json(&mut self, json: &str) {
        match memchr::memchr(b'\n', json.as_bytes()) {
            Some(_) => self.push(&json.replace('\n', " ")),
            None => self.push(json),
        }
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize - 1]
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// The index in the chunk of the record that it came from.
    pub origin: u32,
    pub change: Change,
}

/// The rows of one shape. An empty key is none, and an empty value is a tombstone.
#[derive(Debug)]
pub struct Group {
    pub shape: Shape,
    pub rows: Vec<Row>,
    pub keys: Lines,
    pub values: Lines,
}

#[derive(Debug, Default)]
pub struct Flow {
    pub groups: Vec<Group>,
    /// Every row as its group and its index there, in the order of the records.
    pub order: Vec<(u32, u32)>,
    /// The records that are dead letters. Rows that they made before they failed no longer count.
    pub failures: BTreeMap<u32, Cause>,
}

impl Flow {
    /// The index of the group for a shape. A new one gets room for about so many rows, and bytes of values.
    pub fn group(&mut self, shape: &Shape, rows: usize, bytes: usize) -> usize {
        self.groups
            .iter()
            .position(|group| group.shape == *shape)
            .unwrap_or_else(|| {
                // The first shape is nearly always the common one.
                let (rows, bytes) = if self.groups.is_empty() {
                    (rows + rows / 8, bytes)
                } else {
                    (0, 0)
                };
                let lines = |bytes| Lines {
                    text: String::with_capacity(bytes),
                    ends: Vec::with_capacity(rows),
                };
                let (keys, values) = (lines(rows * USUAL_KEY), lines(bytes));
                self.order.reserve(rows);
                self.groups.push(Group {
                    shape: shape.clone(),
                    rows: Vec::with_capacity(rows),
                    keys,
                    values,
                });
                self.groups.len() - 1
            })
    }

    /// Adds a row, and gives its group for the caller to add one key and one value to.
    #[inline]
    pub fn push(&mut self, group: usize, row: Row) -> &mut Group {
        let into = &mut self.groups[group];
        self.order.push((group as u32, into.rows.len() as u32));
        into.rows.push(row);
        into
    }

    pub fn fail(&mut self, origin: u32, cause: Cause) {
        self.failures.entry(origin).or_insert(cause);
    }

    /// The rows that still count, in order: the index of each one's group, its index there, and itself.
    pub fn rows(&self) -> impl Iterator<Item = (usize, usize, Row)> {
        let rows = self.order.iter().map(|&(group, index)| {
            (
                group as usize,
                index as usize,
                self.groups[group as usize].rows[index as usize],
            )
        });
        rows.filter(|(_, _, row)| !self.failures.contains_key(&row.origin))
    }
}
