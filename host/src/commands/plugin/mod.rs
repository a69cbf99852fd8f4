//! For a plugin's author: starting a plugin, building it, testing it, and seeing what it changes.

mod build;
mod changes;
pub mod command;
mod compilers;
mod embedded;
mod project;
mod rows;
mod samples;
mod tools;

pub use build::{build, watch};
pub use changes::Changes;
pub use project::{Language, Project, create};
pub use rows::row_line;
pub use samples::test;

use anyhow::{Context, Result};
use std::path::Path;
use wasmhouse_core::config::{Config, PluginSpec};

/// The plugin in this file, with the settings that a bare `[[plugin]]` has.
pub fn spec_for(file: &Path) -> Result<PluginSpec> {
    let mut config = Config::default();
    config.add_plugin(&std::path::absolute(file)?);
    let spec = config
        .chain()?
        .pop()
        .context("the chain lacks the plugin")?;
    Ok(PluginSpec {
        name: file.display().to_string(),
        ..spec
    })
}
