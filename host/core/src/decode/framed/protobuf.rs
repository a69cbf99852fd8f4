//! Protobuf messages as JSON, and their types as Connect schemas.

use super::scalars;
use super::scalars::{Budget, TOO_LARGE, close, required};
use crate::record::zigzag;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, FileDescriptor, Kind, MapKey, MessageDescriptor,
    ReflectMessage, Value,
};
use wasmhouse_values::json::{ToJson, push_quoted};
use wasmhouse_values::schema::{Layout, Schema};
use wasmhouse_values::time::{self, Moment};

/// The path to a message in its file, which precedes it. An empty one stands for the first message.
pub fn indexes(bytes: &mut &[u8]) -> Option<Vec<usize>> {
    let mut next = || usize::try_from(zigzag::take(bytes)?).ok();
    match next()? {
        0 => Some(vec![0]),
        count => (0..count).map(|_| next()).collect(),
    }
}

/// `text` is the schema as the registry has it.
pub fn message(file: &FileDescriptor, text: &str, indexes: &[usize]) -> Option<MessageDescriptor> {
    let (first, inner) = indexes.split_first()?;
    // A map's entries are messages too. They count where the text spells them out, as it does when the producer
    // registered a compiled descriptor.
    let counts = |it: &MessageDescriptor| {
        !it.is_map_entry() || text.contains(&format!("message {} ", it.name()))
    };
    let child =
        |parent: MessageDescriptor, &at: &usize| parent.child_messages().filter(counts).nth(at);
    inner.iter().try_fold(file.messages().nth(*first)?, child)
}

/// The field that a wrapper such as `google.protobuf.StringValue` exists to make nullable.
fn wrapped(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    message
        .get_field(1)
        .filter(|_| message.parent_file().name() == "google/protobuf/wrappers.proto")
}

/// What Connect's converter has noted on a field.
fn parameter(field: &FieldDescriptor, name: &str) -> Option<String> {
    let (options, extension) = (
        field.options(),
        field
            .parent_pool()
            .get_extension_by_name("confluent.field_meta")?,
    );
    let meta = options.get_extension(&extension);
    let parameters = meta.as_message()?.get_field_by_name("params")?;
    parameters
        .as_map()?
        .get(&MapKey::String(name.into()))?
        .as_str()
        .map(String::from)
}

pub fn schema(message: &MessageDescriptor) -> Result<Schema, String> {
    Describer::default().message(message)
}

#[derive(Default)]
struct Describer {
    open: Vec<MessageDescriptor>,
    budget: Budget,
}

impl Describer {
    fn message(&mut self, message: &MessageDescriptor) -> Result<Schema, String> {
        if self.open.contains(message) {
            return Ok(scalars::json_text());
        }
        self.open.push(message.clone());
        let fields = message
            .fields()
            .map(|field| Ok((field.name().to_owned(), self.field(&field)?)));
        let fields = fields.collect::<Result<_, String>>()?;
        self.open.pop();
        Ok(required(Layout::Struct(fields)).named(message.full_name()))
    }

    fn field(&mut self, field: &FieldDescriptor) -> Result<Schema, String> {
        self.budget.spend(self.open.len())?;
        Ok(match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let (keys, values) = (
                    self.single(&entry.map_entry_key_field())?,
                    self.single(&entry.map_entry_value_field())?,
                );
                required(Layout::Map(Box::new(keys), Box::new(values)))
            }
            _ if field.is_list() => required(Layout::Array(Box::new(self.single(field)?))),
            _ => Schema {
                optional: field.supports_presence() && !field.is_required(),
                ..self.single(field)?
            },
        })
    }

    fn single(&mut self, field: &FieldDescriptor) -> Result<Schema, String> {
        let kind = field.kind();
        let kind = kind
            .as_message()
            .and_then(wrapped)
            .map_or(kind.clone(), |inner| inner.kind());
        Ok(match kind {
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => required(
                parameter(field, "connect.type")
                    .and_then(|it| scalars::connect_type(&it))
                    .unwrap_or(Layout::Int32),
            ),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => {
                required(Layout::Int64)
            }
            // Connect has no unsigned types. This is how Debezium marks one.
            Kind::Uint64 | Kind::Fixed64 => required(Layout::Int64)
                .with_parameter("__debezium.source.column.type", "BIGINT UNSIGNED"),
            Kind::Float => required(Layout::Float),
            Kind::Double => required(Layout::Double),
            Kind::Bool => required(Layout::Boolean),
            Kind::String => required(Layout::String),
            Kind::Bytes => required(Layout::Bytes),
            Kind::Enum(_) => required(Layout::String).named("io.debezium.data.Enum"),
            Kind::Message(message) => match (message.full_name(), parameter(field, "scale")) {
                ("google.protobuf.Timestamp", _) => scalars::instant(9),
                ("google.type.Date", _) => {
                    required(Layout::String).named("io.debezium.time.IsoDate")
                }
                ("google.type.TimeOfDay", _) => {
                    required(Layout::Int64).named("io.debezium.time.NanoTime")
                }
                ("confluent.type.Decimal", Some(scale)) => {
                    scalars::decimal(parameter(field, "precision").as_deref(), &scale)
                }
                ("confluent.type.Decimal", None) => {
                    required(Layout::String).named("io.debezium.data.VariableScaleDecimal")
                }
                _ => self.message(&message)?,
            },
        })
    }
}

pub fn read(message: MessageDescriptor, bytes: &[u8], max_json: usize) -> Result<String, String> {
    let message = DynamicMessage::decode(message, bytes).map_err(|error| error.to_string())?;
    let mut writer = Writer {
        out: String::with_capacity(bytes.len() * 4),
        open: Vec::new(),
        is_in_text: false,
        max_json,
    };
    writer.fields(&message)?;
    // Lists and maps nest the JSON deeper than the messages are.
    wasmhouse_values::json::validate(&writer.out).map_err(|error| error.to_string())?;
    Ok(writer.out)
}

struct Writer {
    out: String,
    open: Vec<MessageDescriptor>,
    is_in_text: bool,
    max_json: usize,
}

impl Writer {
    fn fields(&mut self, message: &DynamicMessage) -> Result<(), &'static str> {
        if message.unknown_fields().next().is_some() {
            return Err("it has a field that the schema lacks");
        }
        let descriptor = message.descriptor();
        self.open.push(descriptor.clone());
        self.out.push('{');
        for field in descriptor.fields() {
            push_quoted(&mut self.out, field.name());
            self.out.push(':');
            if field.supports_presence() && !message.has_field(&field) {
                self.out.push_str("null");
            } else {
                self.value(&message.get_field(&field), &field.kind())?;
            }
            self.out.push(',');
        }
        close(&mut self.out, '}');
        self.open.pop();
        Ok(())
    }

    fn message(&mut self, message: &DynamicMessage) -> Result<(), &'static str> {
        let descriptor = message.descriptor();
        if let Some(field) = wrapped(&descriptor) {
            return self.value(&message.get_field(&field), &field.kind());
        }
        let part = |number: u32| message.get_field_by_number(number);
        let int = |number: u32| {
            part(number)
                .and_then(|it| it.as_i64().or(it.as_i32().map(i64::from)))
                .unwrap_or(0)
        };
        match descriptor.full_name() {
            "google.protobuf.Timestamp" => {
                let nanos = u32::try_from(int(2))
                    .ok()
                    .filter(|&it| it < 1_000_000_000)
                    .ok_or("a Timestamp's nanos are out of range")?;
                scalars::push_instant(
                    &mut self.out,
                    Moment {
                        seconds: int(1),
                        nanos,
                    },
                    9,
                );
            }
            "google.type.Date" => {
                format!("{:04}-{:02}-{:02}", int(1), int(2), int(3)).write_json(&mut self.out)
            }
            "google.type.TimeOfDay" => {
                let seconds = Some(int(1) * 3600 + int(2) * 60 + int(3))
                    .filter(|it| (0..=time::DAY).contains(it));
                scalars::push_integer(
                    &mut self.out,
                    seconds.ok_or("a TimeOfDay is out of range")? * 1_000_000_000 + int(4),
                );
            }
            "confluent.type.Decimal" => {
                let bytes = part(1)
                    .and_then(|it| it.as_bytes().cloned())
                    .filter(|bytes| !bytes.is_empty());
                scalars::push_decimal(
                    &mut self.out,
                    bytes.as_deref().unwrap_or(&[0]),
                    int(3) as i32,
                )?;
            }
            _ if self.open.contains(&descriptor) && !self.is_in_text => {
                let start = self.out.len();
                self.is_in_text = true;
                self.fields(message)?;
                self.is_in_text = false;
                self.out.split_off(start).write_json(&mut self.out);
            }
            _ => self.fields(message)?,
        }
        Ok(())
    }

    fn value(&mut self, value: &Value, kind: &Kind) -> Result<(), &'static str> {
        if self.out.len() > self.max_json {
            return Err(TOO_LARGE);
        }
        let out = &mut self.out;
        match value {
            Value::Bool(truth) => truth.write_json(out),
            Value::I32(number) => scalars::push_integer(out, *number),
            Value::I64(number) => scalars::push_integer(out, *number),
            Value::U32(number) => scalars::push_integer(out, *number),
            Value::U64(number) => scalars::push_integer(out, *number),
            Value::F32(number) => scalars::push_float(out, *number),
            Value::F64(number) => scalars::push_float(out, *number),
            Value::String(text) => push_quoted(out, text),
            Value::Bytes(bytes) => scalars::push_bytes(out, bytes),
            Value::EnumNumber(number) => {
                let label = kind.as_enum().and_then(|labels| labels.get_value(*number));
                label
                    .map_or(number.to_string(), |label| label.name().to_owned())
                    .write_json(out);
            }
            Value::Message(message) => self.message(message)?,
            Value::List(items) => {
                out.push('[');
                for item in items {
                    self.value(item, kind)?;
                    self.out.push(',');
                }
                close(&mut self.out, ']');
            }
            Value::Map(entries) => self.map(
                entries.iter().collect(),
                kind.as_message().ok_or("a map has no entries")?,
            )?,
        }
        Ok(())
    }

    /// In the order of the keys, so that a record always gives the same text.
    fn map(
        &mut self,
        mut entries: Vec<(&MapKey, &Value)>,
        entry: &MessageDescriptor,
    ) -> Result<(), &'static str> {
        entries.sort_by_key(|(key, _)| *key);
        let (keys, values) = (
            entry.map_entry_key_field().kind(),
            entry.map_entry_value_field().kind(),
        );
        let [open, before, between, after] = if keys == Kind::String {
            ["{", "", ":", ","]
        } else {
            ["[", "[", ",", "],"]
        };
        self.out.push_str(open);
        for (key, value) in entries {
            self.out.push_str(before);
            self.value(&key.clone().into(), &keys)?;
            self.out.push_str(between);
            self.value(value, &values)?;
            self.out.push_str(after);
        }
        close(&mut self.out, if keys == Kind::String { '}' } else { ']' });
        Ok(())
    }
}
