//! The subcommands of `wasmhouse plugin`, and their arguments.

use super::language::Language;
use super::project::{self, Project};
use super::{build, samples};
use anyhow::Result;
use std::path::PathBuf;
use tokio::runtime::Handle;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a plugin that masks the field `email`, with sample records to test it on
    New {
        /// A new or empty folder
        dir: PathBuf,
        #[arg(long)]
        lang: Language,
    },
    /// Compile a plugin to DIR/plugin.wasm
    Build {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Build again whenever a source file changes
        #[arg(long)]
        watch: bool,
    },
    /// Run DIR/tests/NAME.records.jsonl through the plugin, and compare with NAME.expected.jsonl
    Test {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Take what comes out as expected from now on
        #[arg(long)]
        update: bool,
    },
}

pub fn main(command: &Command, runtime: &Handle) -> Result<()> {
    match command {
        Command::New { dir, lang } => project::create(dir, *lang),
        Command::Build { dir, watch: false } => build::build(&Project::open(dir)?),
        Command::Build { dir, watch: true } => build::watch(&Project::open(dir)?),
        Command::Test { dir, update } => samples::test(dir, *update, runtime),
    }
}
