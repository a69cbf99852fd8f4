//! What a table needs so that an insert that is sent twice, with one deduplication token, is stored once.

mod check;
#[cfg(test)]
mod tests;
mod views;
mod volatile;
mod window;

pub use check::DedupCheck;
pub use views::view_target;
pub use volatile::is_volatile;
pub use window::{Window, window};
