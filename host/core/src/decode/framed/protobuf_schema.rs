//! Turns a Protobuf message's type into a Connect schema.

use super::budget::Budget;
use super::connect::{self, required};
use prost_reflect::{ExtensionDescriptor, FieldDescriptor, Kind, MapKey, MessageDescriptor};
use wasmhouse_values::schema::{Layout, Schema};

/// The field that a wrapper such as `google.protobuf.StringValue` exists to make nullable.
pub fn wrapped_field(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    message
        .get_field(1)
        .filter(|_| message.parent_file().name() == "google/protobuf/wrappers.proto")
}

/// Whether it is Struct, Value or ListValue, which stand for a JSON value.
pub fn is_json(message: &MessageDescriptor) -> bool {
    matches!(
        message.full_name(),
        "google.protobuf.Struct" | "google.protobuf.Value" | "google.protobuf.ListValue"
    )
}

/// An extension's name in the row: its own, or its full name if a field or another extension has that too.
pub fn extension_name(extension: &ExtensionDescriptor) -> &str {
    let name = extension.name();
    let message = extension.containing_message();
    let namesakes = message.extensions().filter(|other| other.name() == name);
    if namesakes.count() > 1 || message.get_field_by_name(name).is_some() {
        return extension.full_name();
    }
    name
}

/// One of the parameters that Connect's converter puts in a field's options.
fn parameter(field: &FieldDescriptor, name: &str) -> Option<String> {
    let extension = field
        .parent_pool()
        .get_extension_by_name("confluent.field_meta")?;
    let options = field.options();
    let meta = options.get_extension(&extension);
    let parameters = meta.as_message()?.get_field_by_name("params")?;
    let value = parameters.as_map()?.get(&MapKey::String(name.into()))?;
    value.as_str().map(String::from)
}

pub fn convert(message: &MessageDescriptor) -> Result<Schema, String> {
    Converter::default().message(message)
}

#[derive(Default)]
struct Converter {
    /// The messages that the current field is inside of.
    open: Vec<MessageDescriptor>,
    budget: Budget,
}

impl Converter {
    fn message(&mut self, message: &MessageDescriptor) -> Result<Schema, String> {
        if self.open.contains(message) {
            return Ok(connect::json_text());
        }
        self.open.push(message.clone());
        let mut fields = Vec::new();
        for field in message.fields() {
            fields.push((field.name().to_owned(), self.field(&field)?));
        }
        for extension in message.extensions() {
            let name = extension_name(&extension).to_owned();
            fields.push((name, self.extension(&extension)?));
        }
        self.open.pop();
        Ok(required(Layout::Struct(fields)).named(message.full_name()))
    }

    fn field(&mut self, field: &FieldDescriptor) -> Result<Schema, String> {
        self.budget.spend(self.open.len())?;
        Ok(match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let keys = self.single(&entry.map_entry_key_field())?;
                let values = self.single(&entry.map_entry_value_field())?;
                required(Layout::Map(Box::new(keys), Box::new(values)))
            }
            _ if field.is_list() => required(Layout::Array(Box::new(self.single(field)?))),
            _ => Schema {
                optional: field.supports_presence() && !field.is_required(),
                ..self.single(field)?
            },
        })
    }

    fn extension(&mut self, extension: &ExtensionDescriptor) -> Result<Schema, String> {
        self.budget.spend(self.open.len())?;
        let single = self.of_kind(extension.kind(), &|_| None)?;
        if extension.is_list() {
            return Ok(required(Layout::Array(Box::new(single))));
        }
        Ok(Schema {
            optional: true,
            ..single
        })
    }

    /// The schema of one of a field's values, whether or not the field is repeated.
    fn single(&mut self, field: &FieldDescriptor) -> Result<Schema, String> {
        self.of_kind(field.kind(), &|name| parameter(field, name))
    }

    /// `parameter` gives Connect's parameters of the field, by name.
    fn of_kind(
        &mut self,
        kind: Kind,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Schema, String> {
        let kind = match kind.as_message().and_then(wrapped_field) {
            Some(wrapped) => wrapped.kind(),
            None => kind,
        };
        Ok(match kind {
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => {
                let declared =
                    parameter("connect.type").and_then(|name| connect::layout_named(&name));
                required(declared.unwrap_or(Layout::Int32))
            }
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
            Kind::Message(message) if is_json(&message) => connect::json_text(),
            Kind::Message(message) => match (message.full_name(), parameter("scale")) {
                ("google.protobuf.Timestamp", _) => connect::instant(9),
                ("google.type.Date", _) => {
                    required(Layout::String).named("io.debezium.time.IsoDate")
                }
                ("google.type.TimeOfDay", _) => {
                    required(Layout::Int64).named("io.debezium.time.NanoTime")
                }
                ("confluent.type.Decimal", Some(scale)) => {
                    connect::decimal(parameter("precision").as_deref(), &scale)
                }
                ("confluent.type.Decimal", None) => {
                    required(Layout::String).named("io.debezium.data.VariableScaleDecimal")
                }
                _ => self.message(&message)?,
            },
        })
    }
}
