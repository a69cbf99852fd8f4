//! `wasmhouse import`.

use anyhow::Result;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use wasmhouse_core::config::as_utf8;
use wasmhouse_core::problem::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    /// The ClickHouse sink's config, and perhaps its Debezium source's and its worker's: REST JSON or properties.
    /// - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<()> {
    let files = arguments
        .files
        .iter()
        .map(|path| read(path))
        .collect::<Result<Vec<_>, _>>()?;
    let imported = super::import(&files)?;
    std::io::stdout().write_all(imported.text.as_bytes())?;
    imported
        .warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    Ok(())
}

fn read(path: &Path) -> Result<(String, String), Usage> {
    let (name, mut text) = (path.display().to_string(), String::new());
    let read = match name.as_str() {
        "-" => as_utf8(std::io::stdin()).read_to_string(&mut text),
        _ => std::fs::File::open(path).and_then(|file| as_utf8(file).read_to_string(&mut text)),
    };
    read.map_err(|error| {
        Usage::new(
            format!("cannot read {name}: {error}"),
            "name a connector's config, saved as UTF-8",
        )
    })?;
    Ok((
        if name == "-" {
            "standard input".into()
        } else {
            name
        },
        text,
    ))
}
