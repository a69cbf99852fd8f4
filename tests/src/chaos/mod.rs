//! The chaos run: three instances on 24 partitions, under a seeded series of faults.
//!
//! A plugin sends each record to one of three tables at random, and is swapped before every fault. So a record that is
//! transformed twice is likely to end up in two tables, where no deduplication would hide it.

mod deployment;
mod plan;
mod run;

pub use plan::{KINDS, Kind, Outcome, Plan, Target};
pub use run::run;
