//! Tells whether several URLs lead to the same rows. If they do not, a failover would split a key's history, store a
//! retried insert twice, or lose sight of a staged batch.

mod home;
mod sharing;
mod survey;
#[cfg(test)]
mod tests;

pub use home::{Home, home};
pub use sharing::{require_one_server, shared_by};
pub use survey::{Found, Paths, Pins, Placement, SERVER_IDENTITY, Survey};
