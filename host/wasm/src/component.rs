//! Makes a component of a plain core module, so that a plugin's author needs only their own compiler.

use anyhow::{Context, Result, bail};
use std::borrow::Cow;
use wasi_preview1_component_adapter_provider as adapter;
use wasmparser::{Parser, Payload, Validator, WasmFeatures};
use wit_component::{ComponentEncoder, StringEncoding};

const WIT: &str = include_str!("../../../wit/0.1.0/plugin.wit");

/// Says why a file is no WebAssembly. That takes a while for a large one, so ask only after it has failed to load.
pub fn diagnose(bytes: &[u8]) -> Result<()> {
    if !bytes.starts_with(b"\0asm") {
        bail!(if bytes.is_empty() {
            "the file is empty"
        } else {
            "the file is not WebAssembly"
        });
    }
    if let Err(error) = Validator::new_with_features(WasmFeatures::all()).validate_all(bytes) {
        let is_cut =
            error.message().contains("end-of-file") || error.message().contains("out of bounds");
        bail!(
            "the file is {}: {error}",
            if is_cut {
                "cut short, perhaps half-written"
            } else {
                "not valid WebAssembly"
            }
        );
    }
    Ok(())
}

pub fn from_file(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    if Parser::is_component(bytes) {
        return Ok(bytes.into());
    }
    diagnose(bytes)?;
    let names_its_world = |payload| matches!(payload, Ok(Payload::CustomSection(section)) if section.name().starts_with("component-type"));
    let mut module = bytes.to_vec();
    if !Parser::new(0).parse_all(bytes).any(names_its_world) {
        let mut resolve = wit_parser::Resolve::new();
        let package = resolve.push_str("plugin.wit", WIT)?;
        let world = resolve.select_world(&[package], Some("plugin"))?;
        wit_component::embed_component_metadata(
            &mut module,
            &resolve,
            world,
            StringEncoding::UTF8,
        )?;
    }
    let encode = || {
        ComponentEncoder::default()
            .module(&module)?
            .adapter(
                adapter::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
                adapter::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
            )?
            .encode()
    };
    encode()
        .map(Cow::from)
        .context("the module does not implement wasmhouse:plugin@0.1.0")
}
