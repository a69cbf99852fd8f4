//! Hot reload: watching plugins, trying new ones, and rolling back.

pub mod rollout;
pub mod swap;
pub mod trial;
mod watch;

pub use watch::Watcher;
