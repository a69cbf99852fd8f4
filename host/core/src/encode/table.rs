//! The methods of [`Table`] that encode. They are here so that `schema` does not depend on `encode`.

use super::binary::{self, Rows};
use super::literal::literal;
use super::native::Body;
use crate::record::TableName;
use crate::schema::{Column, Description, Server, Table, TableEncoding};
use bytes::Bytes;

impl Table {
    /// Parses a description, and encodes the table's header and its literal defaults.
    pub fn new(name: TableName, description: Description, server: &Server) -> Self {
        let encoding = TableEncoding { literal, header };
        Self::with_encoding(name, description, server, &encoding)
    }

    /// The body that inserts rows which were encoded for this table.
    pub fn body(&self, pieces: Vec<Bytes>) -> Body {
        let rows = Rows {
            header: self.header.clone(),
            pieces,
        };
        Body::new(&rows, &self.order).expect("the encoder writes rows as the header says")
    }
}

fn header(columns: &[Column]) -> Bytes {
    let names_and_types = columns
        .iter()
        .map(|column| (column.name(), column.described.type_name.as_str()));
    binary::header(names_and_types)
}
