//! Compiles each registered schema into a reader once, and decodes records with it.

use super::avro_plan::Plan;
use super::frame::Frame;
use super::{avro, avro_schema, json_schema, protobuf, protobuf_files, protobuf_schema};
use crate::decode::decoded::Decoded;
use crate::decode::lookup::{Language, Lookup, Miss, Registered, SchemaId};
use crate::decode::schemas::{CachedSchema, Schemas};
use crate::problem::Problem;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use wasmhouse_values::json::{ToJson, Value};

/// With this many readers, the cache is emptied.
const MAX_READERS: usize = 1000;

pub struct FramedDecoder {
    registry: Option<Arc<dyn Lookup>>,
    /// A schema that does not compile is kept with the reason, so that it is not compiled again for each record.
    readers: BTreeMap<SchemaId, Result<Reader, String>>,
    /// The most bytes of JSON that one record may become.
    max_json: usize,
}

impl FramedDecoder {
    pub fn new(registry: Option<Arc<dyn Lookup>>, max_json: usize) -> Self {
        Self {
            registry,
            readers: BTreeMap::new(),
            max_json,
        }
    }

    /// Blocks on the registry if the frame's schema is new.
    pub fn decode(
        &mut self,
        frame: &Frame<'_>,
        schemas: &mut Schemas,
    ) -> Result<Decoded<'static>, Miss> {
        let id = frame.id;
        if !self.readers.contains_key(&id) {
            self.add_reader(id, schemas)?;
        }
        let problem = match self.readers.get_mut(&id).expect("it was added above") {
            Ok(reader) => match reader.read(frame, schemas, self.max_json) {
                Ok(decoded) => return Ok(decoded),
                Err(reason) => Problem::new(
                    format!("the record cannot be read with its schema {id}: {reason}"),
                    "fix the producer",
                )
                .with_code("schema-mismatch"),
            },
            Err(reason) => Problem::new(
                format!("the schema {id} cannot be read: {reason}"),
                "correct it in the registry",
            )
            .with_code("bad-schema"),
        };
        Err(Miss::Bad(problem))
    }

    fn add_reader(&mut self, id: SchemaId, schemas: &mut Schemas) -> Result<(), Miss> {
        let Some(registry) = &self.registry else {
            return Err(Miss::Bad(Problem::new(
                format!(
                    "the value is not JSON, and starts like one written with the schema {id} of a registry"
                ),
                "set `url` under [registry], or for other binary records format = \"bytes\" under [kafka]",
            )
            .with_code("no-registry")));
        };
        let registered = registry.schema(id)?;
        if self.readers.len() == MAX_READERS {
            self.readers.clear();
        }
        self.readers.insert(id, Reader::new(&registered, schemas));
        Ok(())
    }
}

enum Reader {
    Avro {
        plan: Plan,
        schema: Arc<CachedSchema>,
    },
    Json {
        schema: Arc<CachedSchema>,
    },
    Protobuf(ProtobufReader),
}

impl Reader {
    fn new(registered: &Registered, schemas: &mut Schemas) -> Result<Self, String> {
        let Registered {
            language,
            text,
            references,
        } = registered;
        Ok(match language {
            Language::Avro => {
                let (plan, schema) = avro_schema::compile(text, references)?;
                let schema = schemas.cached(&schema.to_json())?;
                Self::Avro { plan, schema }
            }
            Language::Json => {
                let schema = json_schema::convert(text, references)?;
                let schema = schemas.cached(&schema.to_json())?;
                Self::Json { schema }
            }
            Language::Protobuf => Self::Protobuf(ProtobufReader {
                file: protobuf_files::compile(registered)?,
                text: text.clone(),
                messages: HashMap::new(),
            }),
        })
    }

    fn read(
        &mut self,
        frame: &Frame<'_>,
        schemas: &mut Schemas,
        max_json: usize,
    ) -> Result<Decoded<'static>, String> {
        match self {
            Self::Avro { plan, schema } => Ok(Decoded {
                json: avro::read(plan, frame.body, max_json)?.into(),
                schema: Some(schema.clone()),
            }),
            Self::Json { schema } => {
                let text = str::from_utf8(frame.body).map_err(|error| error.to_string())?;
                let value = Value::parse(text).map_err(|error| error.to_string())?;
                let decoded =
                    Decoded::with_schema(value, schema.clone()).map_err(|problem| problem.text)?;
                Ok(decoded.into_owned())
            }
            Self::Protobuf(reader) => reader.read(frame, schemas, max_json),
        }
    }
}

/// A Protobuf schema is a file of several messages, and each record says which of them it is.
struct ProtobufReader {
    file: FileDescriptor,
    /// The schema as the registry has it.
    text: String,
    /// The messages that records have used so far, by their message indexes.
    messages: HashMap<Vec<usize>, (MessageDescriptor, Arc<CachedSchema>)>,
}

impl ProtobufReader {
    fn read(
        &mut self,
        frame: &Frame<'_>,
        schemas: &mut Schemas,
        max_json: usize,
    ) -> Result<Decoded<'static>, String> {
        let mut body = frame.body;
        let indexes = match frame.rest_of_header {
            Some(mut rest) => protobuf::take_indexes(&mut rest),
            None => protobuf::take_indexes(&mut body),
        };
        let indexes = indexes.ok_or("it does not say which message it is")?;
        if !self.messages.contains_key(&indexes) {
            let message = protobuf::find_message(&self.file, &self.text, &indexes)
                .ok_or("it names a message that is not there")?;
            let schema = schemas.cached(&protobuf_schema::convert(&message)?.to_json())?;
            self.messages.insert(indexes.clone(), (message, schema));
        }
        let (message, schema) = self.messages[&indexes].clone();
        Ok(Decoded {
            json: protobuf::read(message, body, max_json)?.into(),
            schema: Some(schema),
        })
    }
}
