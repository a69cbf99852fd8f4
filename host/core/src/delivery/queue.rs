//! The queue for one table: one insert in flight, in order, since many tables break ties by arrival.

use super::{ChunkId, Policy};
use crate::problem::Problem;
use crate::record::DeadLetter;
use std::collections::VecDeque;
use std::time::Instant;

pub type BatchId = u64;

#[derive(Debug)]
pub enum Payload<P> {
    Rows(P),
    Dead(Vec<DeadLetter>),
}

/// What one insert stores: rows for one table, or dead letters.
#[derive(Debug)]
pub struct Batch<P> {
    pub id: BatchId,
    pub payload: Vec<Payload<P>>,
}

#[derive(Debug)]
pub struct Waiting<P> {
    pub chunk: ChunkId,
    pub rows: usize,
    pub bytes: usize,
    pub since: Instant,
    pub payload: Payload<P>,
}

#[derive(Debug)]
pub struct InFlight {
    pub id: BatchId,
    pub chunks: Vec<ChunkId>,
    pub sent: Instant,
    /// What a person has to mend before it can be stored.
    pub blocked: Option<Problem>,
}

#[derive(Debug)]
pub struct TableQueue<P> {
    waiting: VecDeque<Waiting<P>>,
    rows: usize,
    bytes: usize,
    pub in_flight: Option<InFlight>,
}

impl<P> Default for TableQueue<P> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            rows: 0,
            bytes: 0,
            in_flight: None,
        }
    }
}

impl<P> TableQueue<P> {
    pub fn push(&mut self, waiting: Waiting<P>) {
        self.rows += waiting.rows;
        self.bytes += waiting.bytes;
        self.waiting.push_back(waiting);
    }

    pub fn retain(&mut self, keep: impl Fn(&ChunkId) -> bool) {
        let waiting = std::mem::take(&mut self.waiting);
        (self.rows, self.bytes) = (0, 0);
        waiting
            .into_iter()
            .filter(|it| keep(&it.chunk))
            .for_each(|it| self.push(it));
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_none()
    }

    pub fn is_full(&self, policy: &Policy) -> bool {
        self.rows >= policy.max_rows || self.bytes >= policy.max_bytes
    }

    pub fn blocked(&self) -> Option<&Problem> {
        self.in_flight.as_ref()?.blocked.as_ref()
    }

    pub fn chunks(&self) -> impl Iterator<Item = &ChunkId> {
        self.in_flight
            .iter()
            .flat_map(|it| &it.chunks)
            .chain(self.waiting.iter().map(|it| &it.chunk))
    }

    /// When the next batch has waited long enough. None while it could not be sent anyway.
    pub fn deadline(&self, policy: &Policy) -> Option<Instant> {
        self.waiting
            .front()
            .filter(|_| self.in_flight.is_none())
            .map(|first| first.since + policy.max_wait)
    }

    pub fn cut(&mut self, id: BatchId, policy: &Policy, now: Instant) -> Batch<P> {
        let (mut chunks, mut payload, mut rows, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
        while let Some(next) = self.waiting.pop_front_if(|next| {
            payload.is_empty() || rows + next.rows <= policy.max_rows && bytes < policy.max_bytes
        }) {
            rows += next.rows;
            bytes += next.bytes;
            chunks.push(next.chunk);
            payload.push(next.payload);
        }
        self.rows -= rows;
        self.bytes -= bytes;
        self.in_flight = Some(InFlight {
            id,
            chunks,
            sent: now,
            blocked: None,
        });
        Batch { id, payload }
    }
}
