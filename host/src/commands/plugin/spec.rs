//! The settings of a plugin that is named on the command line, and not in a config.

use anyhow::{Context, Result};
use std::path::Path;
use wasmhouse_core::config::{Config, PluginSpec};

/// The plugin in this file, with the settings that a bare `[[plugin]]` has.
pub fn spec_for(file: &Path) -> Result<PluginSpec> {
    let mut config = Config::default();
    config.add_plugin(&std::path::absolute(file)?);
    let mut chain = config.chain()?;
    let mut spec = chain.pop().context("the chain lacks the plugin")?;
    spec.name = file.display().to_string();
    Ok(spec)
}
