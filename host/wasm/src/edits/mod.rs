//! Makes whole rows of the edits that a plugin returns. docs/plugin-interface.md has their form.

mod editor;
mod retype;
mod splice;

pub use editor::{Base, EXTRA, apply};
