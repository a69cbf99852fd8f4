//! The workers: they decode a chunk, run the plugins on it, and encode its rows.

pub mod attempt;
pub mod encoded_rows;
pub mod encoding;
pub mod worker;
