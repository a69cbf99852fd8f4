//! Picks the rows of a group that its table is checked against.

use super::attempt::HaltAt;
use crate::catalog::Identity;
use wasmhouse_core::record::{Change, Flow, Group, Partition};
use wasmhouse_core::schema::Table;
use wasmhouse_core::schema::ddl::Sample;
use wasmhouse_core::schema::identity::key;
use wasmhouse_core::schema::route::Routed;
use wasmhouse_values::json::Value;

/// Rows are named by their index in the group.
pub struct Samples<'a> {
    pub partition: &'a Partition,
    pub routed: &'a Routed,
    pub flow: &'a Flow,
    pub group: &'a Group,
}

impl<'a> Samples<'a> {
    pub fn is_from_plugin(&self) -> bool {
        self.group.shape.table != self.routed.table
    }

    /// The first row that is to be stored.
    pub fn first(&self) -> Option<usize> {
        (0..self.group.rows.len()).find(|&index| self.is_stored(index))
    }

    fn is_stored(&self, index: usize) -> bool {
        let row = self.group.rows[index];
        row.change != Change::Truncate
            && !self.flow.failures.contains_key(&row.origin)
            && self.group.values.get(index).starts_with('{')
    }

    pub fn get(&self, index: usize) -> Sample<'a> {
        let group = self.group;
        let key = group.keys.get(index);
        Sample {
            shape: &group.shape,
            key: (!key.is_empty()).then(|| Value::trusted(key)),
            value: Value::trusted(group.values.get(index)),
            is_delete: group.rows[index].change == Change::Delete,
            topic: &self.partition.topic,
            is_from_plugin: self.is_from_plugin(),
            shared: self.routed.shared,
        }
    }

    /// The first row after `first` whose key is not the table's. Without a schema, a key can change within a group.
    pub fn key_change(&self, first: usize, table: &Table, identity: &Identity) -> Option<HaltAt> {
        if !key::is_checked(table, &self.get(first)) {
            return None;
        }
        let mut checked = first;
        for index in first + 1..self.group.rows.len() {
            if self.is_like(index, checked) || !self.is_stored(index) {
                continue;
            }
            if let Err(problem) = identity.require_key(table, &self.get(index), self.routed) {
                let origin = self.group.rows[index].origin;
                return Some(HaltAt { origin, problem });
            }
            checked = index;
        }
        None
    }

    /// Whether a row needs no check after the one at `checked` has passed.
    #[inline]
    fn is_like(&self, index: usize, checked: usize) -> bool {
        let Group {
            shape, rows, keys, ..
        } = self.group;
        // A delete may lack fields, so it says less than a whole row.
        if rows[checked].change == Change::Delete && rows[index].change != Change::Delete {
            return false;
        }
        let key = keys.get(index);
        let known = keys.get(checked);
        if !key.starts_with('{') || !known.starts_with('{') {
            let is_absent = |key: &str| key.is_empty() || key == "null";
            return key.starts_with('{') == known.starts_with('{')
                && is_absent(key) == is_absent(known);
        }
        if shape.key_schema.is_some() {
            return true;
        }
        let mut fields = Value::trusted(key).fields();
        let mut known = Value::trusted(known).fields();
        known.all(|field| fields.next_if_key(field.key).is_some()) && fields.next().is_none()
    }
}
