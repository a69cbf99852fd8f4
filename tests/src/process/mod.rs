//! Child processes that end when their owner does.

mod running;
mod server;
mod system;

pub use running::{Ended, Running};
pub use rustix::process::Signal;
pub use server::{Scratch, Server};
pub use system::{free_port, is_root, signal};
