//! Fetches schemas from a registry that has Confluent's REST interface.

mod agent;
mod api;
mod lookup;
#[cfg(test)]
mod tests;

pub use lookup::Registry;
