//! A column that rows can be encoded for.

use super::description::ColumnDescription;
use super::metadata_column::MetadataColumn;
use super::types::Type;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Debug)]
pub struct Column {
    pub described: ColumnDescription,
    pub kind: Type,
    /// What the host writes if the record has no field for this column.
    pub fill: Option<MetadataColumn>,
    /// Whether the engine uses this column as the row's version.
    pub is_version: bool,
    /// Its DEFAULT, encoded, if that is a literal.
    pub(crate) literal_default: Option<Vec<u8>>,
    /// Whether any record so far has had a field for this column.
    pub(crate) supplied: AtomicBool,
}

impl Column {
    /// `role` is the job that the engine's arguments give the column.
    pub(super) fn new(
        described: ColumnDescription,
        kind: Type,
        role: Option<MetadataColumn>,
        literal_default: Option<Vec<u8>>,
    ) -> Self {
        let is_version = role == Some(MetadataColumn::Version);
        // The host's version is built from the offset, so it makes no sense as a time. A DEFAULT such as now() is the
        // user's own way to version rows.
        let is_versioned_by_user =
            is_version && (kind.is_time() || !described.default_kind.is_empty());
        let mut fill = MetadataColumn::named(&described.name);
        if fill.is_none() && !is_versioned_by_user {
            fill = role;
        }
        Self {
            described,
            kind,
            fill,
            is_version,
            literal_default,
            supplied: AtomicBool::new(false),
        }
    }

    pub fn name(&self) -> &str {
        &self.described.name
    }

    pub fn is_supplied(&self) -> bool {
        self.supplied.load(Ordering::Relaxed)
    }

    pub(crate) fn has_default(&self) -> bool {
        !self.described.default_kind.is_empty()
    }

    /// Whether the server has to compute the value for a row that has none.
    #[inline]
    pub(crate) fn has_computed_default(&self) -> bool {
        self.has_default() && self.literal_default.is_none()
    }
}
