//! Installs and fetches the servers, compilers and linters that a task needs.

mod apt;
mod conda;
pub mod download;
mod environment;
mod need;

pub use environment::Environment;
pub use need::{Need, provide};
