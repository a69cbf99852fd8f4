//! The cache of ClickHouse's tables, and applying migrations to them.

pub mod cache;
pub mod changes;
pub mod requirements;
pub mod tables;
