//! Confluent's framing: the id of a schema in a registry, then Avro, Protobuf or JSON. Each becomes the JSON and the
//! Connect schema that Connect's JsonConverter would have written.

mod avro;
mod avro_schema;
mod json_schema;
mod protobuf;
mod protobuf_files;
mod scalars;

use super::Decoded;
use super::schemas::{Known, Schemas};
use crate::problem::Problem;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use wasmhouse_values::json::{ToJson, Value};
use wasmhouse_values::schema::Schema;

const MAX_READERS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => f.write_str(&scalars::uuid(*guid)),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Language {
    Avro,
    Protobuf,
    Json,
}

#[derive(Debug)]
pub struct Registered {
    pub language: Language,
    pub text: String,
    /// The text of each schema that it refers to, directly or not, by the name that it is known under.
    pub references: HashMap<String, String>,
}

/// Why a key or a value was not decoded.
#[derive(Debug, Clone)]
pub enum Miss {
    /// The record is at fault.
    Bad(Problem),
    /// The registry is, so the record has to come again.
    Wait(Problem),
}

impl From<Problem> for Miss {
    fn from(problem: Problem) -> Self {
        Self::Bad(problem)
    }
}

pub trait Lookup: Send + Sync {
    fn schema(&self, id: SchemaId) -> Result<Arc<Registered>, Miss>;
}

pub struct Frame<'a> {
    id: SchemaId,
    /// What follows the id in a header, if that is where the id is.
    in_header: Option<&'a [u8]>,
    body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The id starts the bytes, unless the producer has put it in a `header`.
    pub fn find(bytes: &'a [u8], header: Option<&'a [u8]>) -> Option<Self> {
        let (id, rest) = match header.unwrap_or(bytes).split_first()? {
            (0, rest) => rest
                .split_first_chunk()
                .map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest))?,
            (1, rest) => rest
                .split_first_chunk()
                .map(|(id, rest)| (SchemaId::Guid(u128::from_be_bytes(*id)), rest))?,
            _ => return None,
        };
        Some(Self {
            id,
            in_header: header.map(|_| rest),
            body: if header.is_some() { bytes } else { rest },
        })
    }
}

enum Reader {
    Avro(avro::Types, Arc<Known>),
    Json(Arc<Known>),
    Protobuf {
        file: FileDescriptor,
        text: String,
        /// The messages that have been met, by their indexes.
        met: HashMap<Vec<usize>, (MessageDescriptor, Arc<Known>)>,
    },
}

/// One thread's readers.
pub struct Framed {
    registry: Option<Arc<dyn Lookup>>,
    readers: BTreeMap<SchemaId, Result<Reader, String>>,
    /// The most JSON that one record may become.
    max_json: usize,
}

impl Framed {
    pub fn new(registry: Option<Arc<dyn Lookup>>, max_json: usize) -> Self {
        Self {
            registry,
            readers: BTreeMap::new(),
            max_json,
        }
    }

    pub(super) fn decode(
        &mut self,
        frame: &Frame<'_>,
        schemas: &mut Schemas,
    ) -> Result<Decoded<'static>, Miss> {
        let id = frame.id;
        if !self.readers.contains_key(&id) {
            let registry = self.registry.as_ref().ok_or_else(|| {
                Problem::new(
                    format!("the value is not JSON, and starts like one written with the schema {id} of a registry"),
                    "set `url` under [registry], or for other binary records format = \"bytes\" under [kafka]",
                )
            })?;
            let reader = Reader::new(&*registry.schema(id)?, schemas);
            if self.readers.len() == MAX_READERS {
                self.readers.clear();
            }
            self.readers.insert(id, reader);
        }
        let reader = self
            .readers
            .get_mut(&id)
            .expect("it was put there above")
            .as_mut();
        let reader = reader.map_err(|reason| {
            Problem::new(
                format!("the schema {id} cannot be read: {reason}"),
                "correct it in the registry",
            )
        })?;
        let (known, json) = reader
            .read(frame, schemas, self.max_json)
            .map_err(|reason| {
                Problem::new(
                    format!("the record cannot be read with its schema {id}: {reason}"),
                    "fix the producer",
                )
            })?;
        Ok(Decoded {
            schema: Some(known),
            json: json.into(),
        })
    }
}

fn known(schema: &Schema, schemas: &mut Schemas) -> Result<Arc<Known>, String> {
    schemas.known(&schema.to_json())
}

impl Reader {
    fn new(registered: &Registered, schemas: &mut Schemas) -> Result<Self, String> {
        Ok(match registered.language {
            Language::Avro => {
                let (types, schema) =
                    avro_schema::compile(&registered.text, &registered.references)?;
                Self::Avro(types, known(&schema, schemas)?)
            }
            Language::Json => Self::Json(known(
                &json_schema::convert(&registered.text, &registered.references)?,
                schemas,
            )?),
            Language::Protobuf => Self::Protobuf {
                file: protobuf_files::compile(registered)?,
                text: registered.text.clone(),
                met: HashMap::new(),
            },
        })
    }

    fn read(
        &mut self,
        frame: &Frame<'_>,
        schemas: &mut Schemas,
        max_json: usize,
    ) -> Result<(Arc<Known>, String), String> {
        match self {
            Self::Avro(types, known) => Ok((known.clone(), types.read(frame.body, max_json)?)),
            Self::Json(known) => {
                let text = str::from_utf8(frame.body).map_err(|error| error.to_string())?;
                let value = Value::parse(text).map_err(|error| error.to_string())?;
                let decoded =
                    super::with_schema(value, known.clone()).map_err(|problem| problem.text)?;
                Ok((known.clone(), decoded.json.into_owned()))
            }
            Self::Protobuf { file, text, met } => {
                let mut rest = frame.in_header.unwrap_or(frame.body);
                let indexes =
                    protobuf::indexes(&mut rest).ok_or("it does not say which message it is")?;
                if !met.contains_key(&indexes) {
                    let message = protobuf::message(file, text, &indexes)
                        .ok_or("it names a message that is not there")?;
                    let known = known(&protobuf::schema(&message)?, schemas)?;
                    met.insert(indexes.clone(), (message, known));
                }
                let (message, known) = met[&indexes].clone();
                let body = if frame.in_header.is_some() {
                    frame.body
                } else {
                    rest
                };
                Ok((known, protobuf::read(message, body, max_json)?))
            }
        }
    }
}
