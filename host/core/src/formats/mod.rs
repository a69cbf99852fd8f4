//! All that a release stores, and that every later release has to read.

pub mod dead_letters;
pub mod letters;
pub mod offset_metadata;
pub mod outbox;
pub mod pieces;
pub mod truncates;
