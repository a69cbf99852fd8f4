//! Compiles a registered Protobuf schema with the files that it imports.

use super::{protobuf_built_in, protobuf_editions, protobuf_features};
use crate::decode::lookup::Registered;
use prost_reflect::FileDescriptor;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use std::collections::HashMap;

const ROOT: &str = "<registered>.proto";

/// The text of each registered file, by its name.
struct Texts(HashMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let registered = self.0.get(name).cloned();
        let Some(text) = registered.or_else(|| protobuf_built_in::text(name)) else {
            return Err(protox::Error::file_not_found(name));
        };
        let text = protobuf_editions::as_proto2(&text).unwrap_or(text);
        let parsed = File::from_source(name, &text)?;
        let mut descriptor = parsed.file_descriptor_proto().clone();
        protobuf_features::apply(&mut descriptor);
        Ok(File::from_file_descriptor_proto(descriptor))
    }
}

pub fn compile(registered: &Registered) -> Result<FileDescriptor, String> {
    let mut texts = registered.references.clone();
    texts.insert(ROOT.to_owned(), registered.text.clone());
    let mut files = ChainFileResolver::new();
    files.add(GoogleFileResolver::new());
    files.add(Texts(texts));
    let mut compiler = protox::Compiler::with_file_resolver(files);
    compiler
        .open_file(ROOT)
        .map_err(|error| error.to_string())?;
    compiler
        .descriptor_pool()
        .get_file_by_name(ROOT)
        .ok_or_else(|| "it declares nothing".into())
}
