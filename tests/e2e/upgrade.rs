//! Today's build goes on from what earlier releases stored. Each test starts from the bytes in tests/stored.

pub mod batches;
mod freeze;
mod letters;
pub mod mirrors;
mod plugins;
