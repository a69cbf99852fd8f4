//! How wasmhouse recognises the tables that it created. The comments are stored in ClickHouse, so they never change.

/// The name of the outbox, whose format is in `formats/outbox`.
pub const OUTBOX_TABLE: &str = "wasmhouse_outbox";
