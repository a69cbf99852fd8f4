//! `wasmhouse demo`: the real pipeline, between a Kafka and a ClickHouse of its own.

mod command;
mod download;
mod feed;
pub mod library;
mod server;
mod tour;

pub use command::{Arguments, main};
