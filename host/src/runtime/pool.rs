//! The worker threads. Any of them takes any chunk; the ledger restores the order.

use super::event::{Event, Events};
use crate::reload::Supervisor;
use crossbeam_channel::{Receiver, Sender};
use std::sync::Arc;
use wasmhouse_core::delivery::ChunkId;
use wasmhouse_core::record::Chunk;
use wasmhouse_wasm::Generation;

pub struct Job {
    pub id: ChunkId,
    pub chunk: Arc<Chunk>,
    /// It is chosen in the order of reading, so that a partition never goes back to an older one.
    pub generation: Arc<Generation>,
}

/// Its threads end when it is dropped.
pub struct Pool {
    jobs: Sender<Job>,
    workers: usize,
}

impl Pool {
    /// Starts a thread for each supervisor.
    pub fn start(supervisors: Vec<Supervisor>, events: &Events) -> std::io::Result<Self> {
        let workers = supervisors.len();
        let (jobs, queue) = crossbeam_channel::unbounded();
        for supervisor in supervisors {
            let queue = queue.clone();
            let events = events.clone();
            std::thread::Builder::new()
                .name("worker".into())
                .spawn(move || work(supervisor, queue, &events))?;
        }
        Ok(Self { jobs, workers })
    }

    pub fn workers(&self) -> usize {
        self.workers
    }

    pub fn send(&self, job: Job) {
        // If all workers have panicked, the driver hears of that as an event.
        let _ = self.jobs.send(job);
    }
}

fn work(mut supervisor: Supervisor, queue: Receiver<Job>, events: &Events) {
    let _guard = events.crash_guard();
    for job in queue {
        let finished = supervisor.process(&job.chunk, job.generation);
        events.send(Event::Finished(job.id, finished));
    }
}
