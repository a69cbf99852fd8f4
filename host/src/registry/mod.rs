//! Fetches schemas from a registry that has Confluent's REST interface.

mod agent;
mod api;
mod failure;
mod lookup;
mod oauth;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tls_tests;

pub use lookup::Registry;
