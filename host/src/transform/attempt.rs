//! What a generation makes of a chunk.

use super::encoded_rows::EncodedRows;
use std::sync::Arc;
use wasmhouse_core::delivery::{Finished, Halt, TableRows};
use wasmhouse_core::encode::Notes;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Chunk, DeadLetter, Flow, Stage};
use wasmhouse_wasm::Generation;

#[derive(Default)]
pub struct Attempt {
    pub flow: Flow,
    pub parts: Vec<EncodedRows>,
    /// The first record that cannot go on until a person acts.
    pub halt: Option<(u32, Problem)>,
    pub notes: Notes,
    /// Whether the chain stopped at too many traps. Then there is nothing but those.
    pub gave_up: bool,
}

impl Attempt {
    /// The records that a plugin trapped on, with the plugin.
    pub fn traps(&self) -> impl Iterator<Item = (u32, &str, &Problem)> {
        self.flow
            .failures
            .iter()
            .filter_map(|(origin, cause)| match &cause.stage {
                Stage::Trap(plugin) => Some((*origin, &**plugin, &cause.problem)),
                _ => None,
            })
    }

    /// Why a record did not get through, if it did not.
    pub fn obstacle(&self, origin: u32) -> Option<&Problem> {
        let halt = self
            .halt
            .as_ref()
            .filter(|(at, _)| *at <= origin)
            .map(|(_, problem)| problem);
        self.flow
            .failures
            .get(&origin)
            .map(|cause| &cause.problem)
            .or(halt)
    }

    pub fn into_finished(
        self,
        chunk: &Arc<Chunk>,
        generation: &Generation,
    ) -> Finished<EncodedRows> {
        let records = self
            .halt
            .as_ref()
            .map_or(chunk.entries().len() as u32, |(at, _)| *at);
        let mut stored: Vec<_> = self
            .parts
            .iter()
            .flat_map(|part| part.origins().into_iter().chain(part.truncate))
            .collect();
        stored.sort_unstable();
        stored.dedup();
        let failures = self
            .flow
            .failures
            .into_iter()
            .filter(|(index, _)| *index < records);
        let dead: Vec<_> = failures
            .map(|(index, cause)| DeadLetter {
                chunk: chunk.clone(),
                index,
                generation: generation.id,
                cause,
            })
            .collect();
        let table_rows = self.parts.into_iter().map(|part| TableRows {
            table: part.table.name.clone(),
            rows: part.rows.len(),
            bytes: part.memory(),
            payload: part,
        });
        Finished {
            table_rows: table_rows.collect(),
            stored: stored.len(),
            last_stored: stored.last().copied(),
            dropped: records as usize - stored.len() - dead.len(),
            dead,
            halt: self.halt.map(|(at, problem)| Halt {
                at: chunk.entry(at).cursor(),
                problem,
            }),
        }
    }
}
