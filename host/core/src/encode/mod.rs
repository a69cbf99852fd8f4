//! JSON rows as RowBinary. ClickHouse checks no ranges in binary input, so everything is checked here.

pub mod binary;
mod container;
mod dynamic;
mod geo;
pub mod inline_rows;
mod literal;
pub mod native;
mod number;
mod row;
mod table;
mod text;
mod time;
mod value;

pub use row::{RowEncoder, Stamp, not_an_object};

use crate::config::{Decimals, OutOfRange};
use crate::schema::Server;
use binary::{push_length, push_string};

use std::collections::BTreeSet;

/// The settings that decide how values are read.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub decimals: Option<Decimals>,
    pub out_of_range: OutOfRange,
    pub server: &'a Server,
    /// Whether the rows are known to come from Debezium.
    pub debezium: bool,
}

/// What happened to values that the user should know of, though their rows were stored.
#[derive(Debug, Default)]
pub struct Notes {
    /// Each of these is to be logged once.
    pub warnings: BTreeSet<String>,
    pub fields_without_column: u64,
    /// Dates that `out_of_range` clamped or made NULL.
    pub dates_replaced: u64,
}

impl Notes {
    pub fn add(&mut self, mut other: Self) {
        self.warnings.append(&mut other.warnings);
        self.fields_without_column += other.fields_without_column;
        self.dates_replaced += other.dates_replaced;
    }
}

/// Why a value cannot go into a column. `why` reads on into the column's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ConversionError {
    why: &'static str,
    help: &'static str,
}

impl ConversionError {
    const RANGE: Self = Self {
        why: "does not fit",
        help: "widen the column",
    };
    const KIND: Self = Self {
        why: "cannot be converted to",
        help: "change the column's type, or convert the field in a plugin",
    };
}

type Fit = Result<(), ConversionError>;
