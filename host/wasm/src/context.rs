//! What the chain needs from its caller for one chunk, and what it reports back besides the rows.

use std::sync::Arc;
use wasmhouse_core::decode::Schemas;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Chunk, TableName};
use wasmhouse_core::schema::Table;

pub struct Context<'a> {
    /// The records that the rows came from.
    pub chunk: &'a Chunk,
    /// The database of a returned shape that names none.
    pub database: &'a str,
    pub schemas: &'a mut Schemas,
    /// Looks up the table that rows are routed to, which plugins are shown.
    pub tables: &'a mut dyn FnMut(&TableName) -> Option<Arc<Table>>,
    /// How many more records may trap. The chain counts it down and stops at zero, since each trap
    /// may take a plugin's whole time limit.
    pub max_traps: usize,
    /// Set by the chain if it skipped records because those before them cost too much. It has the
    /// index in the chunk of the first skipped record, and the reason.
    pub cut: Option<(u32, Problem)>,
}

impl Context<'_> {
    /// Notes that records were skipped from this one on. The earliest cut counts.
    pub(crate) fn cut_at(&mut self, record: u32, reason: Problem) {
        if self.cut.as_ref().is_none_or(|(first, _)| record < *first) {
            self.cut = Some((record, reason));
        }
    }
}
