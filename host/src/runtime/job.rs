//! A chunk on its way to a worker.

use std::sync::Arc;
use wasmhouse_core::delivery::ChunkId;
use wasmhouse_core::record::Chunk;
use wasmhouse_wasm::Generation;

pub struct Job {
    pub id: ChunkId,
    pub chunk: Arc<Chunk>,
    /// It is chosen in the order of reading, so that a partition never goes back to an older one.
    pub generation: Arc<Generation>,
    /// False once the ledger has said that it is this chunk's turn.
    pub may_defer: bool,
}
