//! Turns a chunk's bytes into JSON text and Connect schemas.

pub mod decimal;
mod framed;
mod schemas;
mod wrapper;

pub use framed::{Language, Lookup, Miss, Registered, SchemaId};
pub use schemas::Schemas;
pub use wrapper::Prefixes;

use crate::config::Format;
use crate::problem::Problem;
use crate::record::{
    Cause, Change, Chunk, Entry, Flow, Headers, Packed, Row, Shape, Stage, TableName,
};
use base64::prelude::*;
use bytesize::ByteSize;
use framed::{Frame, Framed};
use schemas::Known;
use std::borrow::Cow;
use std::sync::Arc;
use wasmhouse_values::json::{self, Value};

pub struct Decoder {
    format: Format,
    max_record: usize,
    framed: Framed,
    pub schemas: Schemas,
}

/// A key or a value. Its JSON is empty where there is none.
#[derive(Default)]
struct Decoded<'a> {
    schema: Option<Arc<Known>>,
    json: Cow<'a, str>,
}

/// The headers in which a producer can name a record's schemas.
#[derive(Default)]
struct SchemaIds<'a> {
    read_from: Headers<'a>,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl<'a> SchemaIds<'a> {
    fn read(&mut self, headers: Headers<'a>) {
        if !std::ptr::eq(headers.0, self.read_from.0) {
            let [key, value] =
                [&b"__key_schema_id"[..], b"__value_schema_id"].map(|name| headers.get(name));
            *self = Self {
                read_from: headers,
                key,
                value,
            };
        }
    }
}

impl Decoder {
    pub fn new(format: Format, max_record: usize, registry: Option<Arc<dyn Lookup>>) -> Self {
        let framed = Framed::new(registry, max_record.saturating_mul(4));
        Self {
            format,
            max_record,
            framed,
            schemas: Schemas::default(),
        }
    }

    /// Gives the records up to the first that has to wait for the registry, and that one.
    pub fn decode(&mut self, chunk: &Chunk, table: &TableName) -> (Flow, Option<(u32, Problem)>) {
        let mut flow = Flow::default();
        let mut shape = Shape {
            table: table.clone(),
            key_schema: None,
            value_schema: None,
            extras: Vec::new(),
        };
        let (mut group, mut ids) = (None, SchemaIds::default());
        for (origin, entry) in (0..).zip(chunk.entries()) {
            ids.read(chunk.headers(entry));
            let (key, value) = match self.record(chunk, entry, &ids) {
                Ok(decoded) => decoded,
                Err(Miss::Wait(problem)) => return (flow, Some((origin, problem))),
                Err(Miss::Bad(problem)) => {
                    flow.fail(
                        origin,
                        Cause {
                            stage: Stage::Decode,
                            problem,
                        },
                    );
                    continue;
                }
            };
            // A record with no key, or a tombstone, fits the shape of its neighbours.
            for (decoded, schema) in [
                (&key, &mut shape.key_schema),
                (&value, &mut shape.value_schema),
            ] {
                let own = decoded.schema.as_ref().map(|known| &known.schema);
                if !decoded.json.is_empty()
                    && own.map(Arc::as_ptr) != schema.as_ref().map(Arc::as_ptr)
                {
                    *schema = own.cloned();
                    group = None;
                }
            }
            let index = *group.get_or_insert_with(|| {
                flow.group(
                    &shape,
                    chunk.entries().len(),
                    chunk.packed_size() + chunk.entries().len(),
                )
            });
            let into = flow.push(
                index,
                Row {
                    origin,
                    change: Change::Upsert,
                },
            );
            into.keys.push_json(&key.json);
            into.values.push_json(&value.json);
        }
        (flow, None)
    }

    fn record<'a>(
        &mut self,
        chunk: &'a Chunk,
        entry: &Entry,
        ids: &SchemaIds<'_>,
    ) -> Result<(Decoded<'a>, Decoded<'a>), Miss> {
        let (key, value) = (chunk.key(entry), chunk.value(entry));
        let size = key.map_or(0, Packed::size) + value.map_or(0, Packed::size);
        if size > self.max_record {
            return Err(Problem::new(
                format!(
                    "the record has {size} bytes, and the limit is {}",
                    ByteSize(self.max_record as u64)
                ),
                "raise `record` under [limits]",
            )
            .into());
        }
        let key = key.map(|key| self.key(key, ids.key)).transpose()?;
        let value = value.map(|value| match Frame::find(value.rest, ids.value) {
            Some(frame) if self.format == Format::Auto && value.prefix.is_none() => {
                self.framed.decode(&frame, &mut self.schemas)
            }
            _ => Ok(self.value(value)?),
        });
        Ok((
            key.unwrap_or_default(),
            value.transpose()?.unwrap_or_default(),
        ))
    }

    fn key<'a>(&mut self, key: Packed<'a>, header: Option<&[u8]>) -> Result<Decoded<'a>, Miss> {
        // A binary number can start as a frame does, so a key that is none after all is no fault.
        if let Some(frame) = Frame::find(key.rest, header).filter(|_| key.prefix.is_none())
            && let framed @ (Ok(_) | Err(Miss::Wait(_))) =
                self.framed.decode(&frame, &mut self.schemas)
        {
            return framed;
        }
        Ok(self.json(key).unwrap_or_else(|_| {
            let bytes = key.whole();
            let text = str::from_utf8(&bytes)
                .map_or_else(|_| BASE64_STANDARD.encode(&bytes).into(), Cow::from);
            Decoded {
                schema: None,
                json: json::quoted(&text).into(),
            }
        }))
    }

    fn value<'a>(&mut self, value: Packed<'a>) -> Result<Decoded<'a>, Problem> {
        let wrapped = |layout: &str, text: &str, schemas: &mut Schemas| {
            let schema =
                format!(r#"{{"type":"struct","fields":[{{"type":"{layout}","field":"value"}}]}}"#);
            let json = format!(r#"{{"value":{}}}"#, json::quoted(text)).into();
            Ok(Decoded {
                schema: Some(schemas.known(&schema).expect("this schema is valid")),
                json,
            })
        };
        match self.format {
            Format::Auto => self.json(value),
            Format::Text => wrapped("string", utf8(&value.whole())?, &mut self.schemas),
            Format::Bytes => wrapped(
                "bytes",
                &BASE64_STANDARD.encode(value.whole()),
                &mut self.schemas,
            ),
        }
    }

    fn json<'a>(&mut self, packed: Packed<'a>) -> Result<Decoded<'a>, Problem> {
        let Some(prefix) = packed.prefix else {
            return self.unwrapped(packed.rest);
        };
        let payload = packed
            .rest
            .trim_ascii_end()
            .strip_suffix(b"}")
            .and_then(|rest| Value::parse(utf8(rest).ok()?).ok());
        if let Some((payload, known)) =
            payload.and_then(|payload| Some((payload, self.schemas.of_prefix(prefix)?)))
        {
            return with_schema(payload, known);
        }
        // Something is amiss, and only the whole record can say what.
        let whole = packed.whole();
        self.unwrapped(&whole).map(|it| Decoded {
            schema: it.schema,
            json: it.json.into_owned().into(),
        })
    }

    fn unwrapped<'a>(&mut self, bytes: &'a [u8]) -> Result<Decoded<'a>, Problem> {
        let text = utf8(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))?;
        let value = Value::parse(text).map_err(|error| not_json(&error.to_string()))?;
        match wrapper::open(value) {
            None => Ok(Decoded {
                schema: None,
                json: value.json().into(),
            }),
            Some((schema, payload)) if schema.is_null() => Ok(Decoded {
                schema: None,
                json: payload.json().into(),
            }),
            Some((schema, payload)) => with_schema(
                payload,
                self.schemas.known(schema.json()).map_err(|error| {
                    Problem::new(
                        format!("the record's schema cannot be read: {error}"),
                        "fix the producer",
                    )
                })?,
            ),
        }
    }
}

fn with_schema(payload: Value<'_>, known: Arc<Known>) -> Result<Decoded<'_>, Problem> {
    let json = match &known.decimals {
        Some(decimals) => decimals.as_text(payload)?.into(),
        None => payload.json().into(),
    };
    Ok(Decoded {
        schema: Some(known),
        json,
    })
}

fn utf8(bytes: &[u8]) -> Result<&str, Problem> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| {
        let at = str::from_utf8(bytes)
            .err()
            .map_or(0, |error| error.valid_up_to());
        Problem::new(
            format!("the value is not UTF-8 text at byte {at}"),
            "fix the producer, or for binary records set format = \"bytes\" under [kafka]",
        )
    })
}

fn not_json(error: &str) -> Problem {
    Problem::new(
        format!("the value is not valid JSON: {error}"),
        "fix the producer, or for records that are not JSON set format = \"text\" under [kafka]",
    )
}
