//! Exactly-once delivery: stage a batch in the outbox, commit, apply it, and verify.

pub mod apply;
pub mod outbox;
pub mod sweep;
pub mod transaction;
pub mod verify;
