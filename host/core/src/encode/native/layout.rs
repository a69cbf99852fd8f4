//! Reads encoded rows by the types in their header, and writes them as a Native block.

use super::column::Column;
use super::output::Output;
use crate::encode::binary::{PRESENT, Reader, Rows};

/// The columns that some rows were encoded for.
pub struct Layout<'a> {
    pub names_and_types: Vec<(&'a str, &'a str)>,
    /// Empty columns. Each block fills a copy of them.
    columns: Vec<Column<'a>>,
}

impl<'a> Layout<'a> {
    /// None if a column has a type that cannot be written.
    pub fn of(rows: &'a Rows) -> Option<Self> {
        let names_and_types = rows.columns();
        // A row of no columns has no bytes, so reading such rows would never end.
        if names_and_types.is_empty() && !rows.pieces.is_empty() {
            return None;
        }
        let mut columns = Vec::new();
        for (_, type_name) in &names_and_types {
            columns.push(Column::new(type_name)?);
        }
        Some(Self {
            names_and_types,
            columns,
        })
    }

    /// Gives the next row, and puts each column's value into `cells`: None where the row leaves it to its DEFAULT.
    pub fn read_row(
        &self,
        reader: &mut Reader<'a>,
        cells: &mut Vec<Option<&'a [u8]>>,
    ) -> Option<&'a [u8]> {
        let start = reader.0;
        cells.clear();
        for column in &self.columns {
            let is_given = reader.array()? == [PRESENT];
            let cell = if is_given {
                Some(column.read(reader)?)
            } else {
                None
            };
            cells.push(cell);
        }
        Some(reader.since(start))
    }

    /// Writes the rows in `pieces` as one block, and gives which columns it has. Writes nothing and gives None if
    /// the rows do not all leave out the same columns.
    pub fn write_block(&self, pieces: &[&'a [u8]], output: &mut Output) -> Option<Vec<bool>> {
        let mut given = vec![true; self.columns.len()];
        let mut columns = self.columns.clone();
        if let Some(first) = pieces.first() {
            // The first row decides which columns the block has, and gives an estimate of their sizes.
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
        for (index, column) in columns.into_iter().enumerate() {
            if !given[index] {
                continue;
            }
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
