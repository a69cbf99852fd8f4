//! Compiles a registered Protobuf schema with the files that it imports.

use crate::decode::lookup::Registered;
use prost_reflect::FileDescriptor;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use std::collections::HashMap;

const ROOT: &str = "<registered>.proto";

/// Files that are built into a registry, which therefore does not list them as references. These versions declare only
/// what is needed to read their wire format.
const KNOWN: [(&str, &str); 4] = [
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// The text of each file, by its name.
struct Texts(HashMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.get(name) {
            Some(text) => File::from_source(name, text),
            None => Err(protox::Error::file_not_found(name)),
        }
    }
}

pub fn compile(registered: &Registered) -> Result<FileDescriptor, String> {
    let mut texts: HashMap<_, _> = KNOWN
        .map(|(name, text)| (name.to_owned(), format!("syntax = 'proto3'; {text}")))
        .into();
    texts.extend(registered.references.clone());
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
