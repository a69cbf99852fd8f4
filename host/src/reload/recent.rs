//! Keeps each topic's latest records, for a new generation to be tried on.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use wasmhouse_core::record::Chunk;

const RECORDS_A_TOPIC: usize = 100;
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Recent(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The oldest chunk is first.
    topics: HashMap<Arc<str>, VecDeque<Arc<Chunk>>>,
    bytes: usize,
}

impl Recent {
    pub fn keep(&self, chunk: &Arc<Chunk>) {
        let Kept { topics, bytes } = &mut *self.0.lock().unwrap();
        let chunks = topics.entry(chunk.partition.topic.clone()).or_default();
        chunks.push_back(chunk.clone());
        *bytes += chunk.memory();
        while records_without_oldest(chunks) >= RECORDS_A_TOPIC {
            *bytes -= forget_oldest(chunks);
        }
        while *bytes > MAX_BYTES {
            let nonempty = topics.values_mut().filter(|chunks| !chunks.is_empty());
            let Some(with_oldest) = nonempty.min_by_key(|chunks| chunks[0].opened) else {
                break;
            };
            *bytes -= forget_oldest(with_oldest);
        }
    }

    pub fn chunks(&self) -> Vec<Arc<Chunk>> {
        let kept = self.0.lock().unwrap();
        kept.topics.values().flatten().cloned().collect()
    }
}

fn records_without_oldest(chunks: &VecDeque<Arc<Chunk>>) -> usize {
    chunks
        .iter()
        .skip(1)
        .map(|chunk| chunk.entries().len())
        .sum()
}

/// Returns the bytes that are freed.
fn forget_oldest(chunks: &mut VecDeque<Arc<Chunk>>) -> usize {
    chunks.pop_front().map_or(0, |oldest| oldest.memory())
}
