//! The body of an insert.

use super::grouping;
use super::layout::Layout;
use super::output::Output;
use crate::encode::binary::{self, Rows};
use crate::schema::order::RowOrder;
use crate::schema::types::Type;
use bytes::Bytes;

/// How a body holds its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    OneBlock,
    SeveralBlocks,
    /// RowBinary, not Native. An earlier release may have sent a staged batch this way, and a repeat has to match it.
    Rows,
}

/// What an insert sends.
#[derive(Debug, Clone)]
pub struct Body {
    pub form: Form,
    /// The columns that the INSERT statement names.
    pub columns: Vec<String>,
    pub has_json: bool,
    /// Whether a column can hold NULL.
    pub has_null: bool,
    pub bytes: Vec<Bytes>,
}

impl Body {
    /// The same rows and order always give the same blocks. That matters because newer servers recognise a repeated
    /// insert only by its token and its number of blocks together.
    ///
    /// With no rows, the body still has all the columns and their types for the server to check. None if the rows do
    /// not match their header.
    pub fn new(rows: &Rows, order: &RowOrder) -> Option<Self> {
        let layout = Layout::of(rows)?;
        let mut output = Output::default();
        let pieces: Vec<&[u8]> = rows
            .pieces
            .iter()
            .map(|piece| &piece[..])
            .filter(|piece| !piece.is_empty())
            .collect();
        // Nearly always, all rows leave out the same columns.
        if let Some(given) = layout.write_block(&pieces, &mut output) {
            return Some(Self::of_blocks(Form::OneBlock, &layout, &given, output));
        }
        Self::of_some(rows, order, |_| true)
    }

    /// Only the rows whose index `is_wanted`, split into blocks as they would be among all the rows. That is what a
    /// Distributed table sends to one shard.
    pub fn of_some(
        rows: &Rows,
        order: &RowOrder,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let layout = Layout::of(rows)?;
        let mut output = Output::default();
        for block in grouping::into_blocks(&layout, &rows.pieces, order, is_wanted)? {
            if !block.is_empty() {
                layout.write_block(&block, &mut output)?;
            }
        }
        let all = vec![true; layout.names_and_types.len()];
        Some(Self::of_blocks(Form::SeveralBlocks, &layout, &all, output))
    }

    /// `named` says for each column of the layout whether the statement names it.
    fn of_blocks(form: Form, layout: &Layout<'_>, named: &[bool], output: Output) -> Self {
        let mut columns = Vec::new();
        for (&(name, _), &is_named) in layout.names_and_types.iter().zip(named) {
            if is_named {
                columns.push(name.to_owned());
            }
        }
        Self {
            form,
            columns,
            has_json: any_type(&layout.names_and_types, Type::has_json),
            has_null: any_type(&layout.names_and_types, Type::has_null),
            bytes: output.finish(),
        }
    }

    /// The rows as they are, in [`Form::Rows`].
    pub fn as_rows(rows: &Rows) -> Self {
        let columns = rows.columns();
        Self {
            form: Form::Rows,
            columns: columns.iter().map(|(name, _)| (*name).to_owned()).collect(),
            has_json: any_type(&columns, Type::has_json),
            has_null: any_type(&columns, Type::has_null),
            bytes: [std::slice::from_ref(&rows.header), &rows.pieces].concat(),
        }
    }

    /// One block of String columns, each given as its name and its values. Long values are not copied.
    pub fn of_strings(columns: &[(&str, Vec<Bytes>)]) -> Self {
        let mut output = Output::default();
        output.length(columns.len());
        output.length(columns.first().map_or(0, |(_, values)| values.len()));
        for (name, values) in columns {
            output.text(name);
            output.text("String");
            for value in values {
                output.length(value.len());
                output.append(value.clone());
            }
        }
        let columns = columns.iter().map(|(name, _)| (*name).to_owned()).collect();
        Self {
            form: Form::OneBlock,
            columns,
            has_json: false,
            has_null: false,
            bytes: output.finish(),
        }
    }

    /// The name of the format, for the INSERT statement.
    pub fn format(&self) -> &'static str {
        match self.form {
            Form::OneBlock | Form::SeveralBlocks => "Native",
            Form::Rows => binary::FORMAT,
        }
    }
}

/// Whether `test` holds for the type of any of these columns.
fn any_type(columns: &[(&str, &str)], test: fn(&Type) -> bool) -> bool {
    columns
        .iter()
        .any(|(_, type_name)| Type::parse(type_name, "UTC").is_some_and(|kind| test(&kind)))
}
