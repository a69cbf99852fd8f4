//! Turns encoded rows into the body of an insert in the Native format, which every release reads, and at least cost.
//!
//! Everything before the insert keeps rows, since those can be split and staged. Native has no DEFAULT for a single
//! row, so rows that leave out different columns go in different blocks of one insert. The server fills each block's
//! missing columns, and joins the blocks again before it writes.

mod column;
mod dictionary;
mod dynamic;
mod grouping;
mod output;
mod qbit;
#[cfg(test)]
mod tests;

pub use crate::schema::order::RowOrder;

use super::binary;
use super::binary::{PRESENT, Reader, Rows};
use crate::schema::types::Type;
use bytes::Bytes;
use column::Column;
use output::Output;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    OneBlock,
    SeveralBlocks,
    /// Not Native but the rows as they are, for a batch that may have been sent so by an earlier release.
    Rows,
}

/// What an insert sends.
#[derive(Debug, Clone)]
pub struct Body {
    pub form: Form,
    /// Those that the statement names.
    pub columns: Vec<String>,
    pub has_json: bool,
    /// Whether a column can hold NULL.
    pub has_null: bool,
    pub bytes: Vec<Bytes>,
}

impl Body {
    /// The same rows and order always give the same blocks. Newer servers recognise a repeated insert only by its
    /// token and its number of blocks together.
    ///
    /// With no rows, the body still has all the columns and their types for the server to check. None if the rows are
    /// not what their header says.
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
            return Some(layout.body(Form::OneBlock, &given, output));
        }
        Self::of_some(rows, order, |_| true)
    }

    /// Just the rows whose index `is_wanted`, in the blocks that they are in among all. That is how a Distributed table
    /// hands them to one shard.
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
        Some(layout.body(
            Form::SeveralBlocks,
            &vec![true; layout.columns.len()],
            output,
        ))
    }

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

    pub fn format(&self) -> &'static str {
        match self.form {
            Form::OneBlock | Form::SeveralBlocks => "Native",
            Form::Rows => binary::FORMAT,
        }
    }
}

/// The length of each row. None if the rows are not what their header says.
pub fn row_lengths(rows: &Rows) -> Option<Vec<usize>> {
    let layout = Layout::of(rows)?;
    let mut lengths = Vec::new();
    let mut cells = Vec::new();
    for piece in &rows.pieces {
        let mut reader = Reader(piece);
        while !reader.0.is_empty() {
            lengths.push(layout.read_row(&mut reader, &mut cells)?.len());
        }
    }
    Some(lengths)
}

fn any_type(columns: &[(&str, &str)], test: fn(&Type) -> bool) -> bool {
    columns
        .iter()
        .any(|(_, type_name)| Type::parse(type_name, "UTC").is_some_and(|kind| test(&kind)))
}

/// The columns that some rows were encoded for.
struct Layout<'a> {
    names_and_types: Vec<(&'a str, &'a str)>,
    /// Without values. Each block fills a copy.
    columns: Vec<Column<'a>>,
}

impl<'a> Layout<'a> {
    fn of(rows: &'a Rows) -> Option<Self> {
        let names_and_types = rows.columns();
        let columns: Option<Vec<_>> = names_and_types
            .iter()
            .map(|(_, type_name)| Column::new(type_name))
            .collect();
        // A row of no columns has no bytes, so reading such rows would never end.
        let columns = columns.filter(|columns| !columns.is_empty() || rows.pieces.is_empty())?;
        Some(Self {
            names_and_types,
            columns,
        })
    }

    /// Gives the next row, and puts each column's value into `cells`: None where the row leaves it to its DEFAULT.
    fn read_row(
        &self,
        reader: &mut Reader<'a>,
        cells: &mut Vec<Option<&'a [u8]>>,
    ) -> Option<&'a [u8]> {
        let start = reader.0;
        cells.clear();
        for column in &self.columns {
            let is_given = reader.array()? == [PRESENT];
            cells.push(if is_given {
                Some(column.read(reader)?)
            } else {
                None
            });
        }
        Some(reader.since(start))
    }

    /// Writes the rows in `pieces` as one block, and gives which columns it has. Writes nothing and gives None if
    /// the rows do not all leave out the same columns.
    fn write_block(&self, pieces: &[&'a [u8]], output: &mut Output) -> Option<Vec<bool>> {
        let mut given = vec![true; self.columns.len()];
        let mut columns = self.columns.clone();
        if let Some(first) = pieces.first() {
            let mut cells = Vec::new();
            let first_row = self.read_row(&mut Reader(first), &mut cells)?;
            given = cells.iter().map(Option::is_some).collect();
            let expected_rows =
                pieces.iter().map(|piece| piece.len()).sum::<usize>() / first_row.len();
            for (column, cell) in columns.iter_mut().zip(&cells) {
                column.reserve(expected_rows, cell.map_or(0, <[u8]>::len));
            }
        }
        let mut rows = 0;
        for piece in pieces {
            let mut reader = Reader(piece);
            while !reader.0.is_empty() {
                for (column, &is_given) in columns.iter_mut().zip(&given) {
                    if (reader.array()? == [PRESENT]) != is_given {
                        return None;
                    }
                    if is_given {
                        column.take(&mut reader)?;
                    }
                }
                rows += 1;
            }
        }
        output.length(given.iter().filter(|is_given| **is_given).count());
        output.length(rows);
        for (index, column) in columns
            .into_iter()
            .enumerate()
            .filter(|(index, _)| given[*index])
        {
            let (name, type_name) = self.names_and_types[index];
            output.text(name);
            output.text(type_name);
            if rows > 0 {
                column.write_prefix(output);
                column.write(output);
            }
        }
        Some(given)
    }

    fn body(&self, form: Form, named: &[bool], output: Output) -> Body {
        let columns = self
            .names_and_types
            .iter()
            .zip(named)
            .filter(|(_, is_named)| **is_named);
        Body {
            form,
            columns: columns.map(|((name, _), _)| (*name).to_owned()).collect(),
            has_json: any_type(&self.names_and_types, Type::has_json),
            has_null: any_type(&self.names_and_types, Type::has_null),
            bytes: output.finish(),
        }
    }
}
