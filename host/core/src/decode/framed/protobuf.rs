//! Reads a Protobuf message as JSON text.

use super::budget::TOO_LARGE;
use super::output::{self, close};
use super::protobuf_schema::{extension_name, is_json, wrapped_field};
use super::protobuf_size;
use crate::record::zigzag;
use prost_reflect::{
    DynamicMessage, FileDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value,
};
use wasmhouse_values::json::{ToJson, push_quoted};
use wasmhouse_values::time::{self, Moment};

/// Why a record cannot be read.
type Fault = &'static str;

/// Reads the message indexes, which are the path to a record's message in its file. An empty list means the first
/// message.
pub fn take_indexes(bytes: &mut &[u8]) -> Option<Vec<usize>> {
    let mut next = || usize::try_from(zigzag::take(bytes)?).ok();
    match next()? {
        0 => Some(vec![0]),
        count => (0..count).map(|_| next()).collect(),
    }
}

/// The message at some indexes. `text` is the schema as the registry has it.
pub fn find_message(
    file: &FileDescriptor,
    text: &str,
    indexes: &[usize],
) -> Option<MessageDescriptor> {
    // The compiler makes a nested message for the entries of each map. The producer counted that one only if the text
    // spells it out, which it does when a compiled descriptor was registered.
    let is_counted = |message: &MessageDescriptor| {
        !message.is_map_entry() || text.contains(&format!("message {} ", message.name()))
    };
    let (first, nested) = indexes.split_first()?;
    let mut message = file.messages().nth(*first)?;
    for &index in nested {
        let child = message.child_messages().filter(is_counted).nth(index)?;
        message = child;
    }
    Some(message)
}

pub struct Read {
    pub json: String,
    /// How many values had a number that the schema lacks. They have no name, and are left out.
    pub unknown_fields: u64,
}

/// Fails if the record's JSON would be over `max_json` bytes.
pub fn read(message: MessageDescriptor, bytes: &[u8], max_json: usize) -> Result<Read, String> {
    if protobuf_size::exceeds(&message, bytes, max_json.saturating_mul(2)) {
        return Err("once parsed it would be over eight times `record` under [limits]".into());
    }
    let message = DynamicMessage::decode(message, bytes).map_err(|error| error.to_string())?;
    let mut writer = Writer {
        out: String::with_capacity(bytes.len() * 4),
        open: Vec::new(),
        is_in_text: false,
        max_json,
        unknown_fields: 0,
    };
    writer.fields(&message)?;
    // Lists and maps nest the JSON deeper than the messages are.
    wasmhouse_values::json::validate(&writer.out).map_err(|error| error.to_string())?;
    Ok(Read {
        json: writer.out,
        unknown_fields: writer.unknown_fields,
    })
}

struct Writer {
    out: String,
    /// The messages that the current value is inside of.
    open: Vec<MessageDescriptor>,
    /// Whether this is inside a message that will become a string. Those inside it are not quoted again.
    is_in_text: bool,
    max_json: usize,
    unknown_fields: u64,
}

impl Writer {
    fn fields(&mut self, message: &DynamicMessage) -> Result<(), Fault> {
        self.unknown_fields += message.unknown_fields().count() as u64;
        let descriptor = message.descriptor();
        self.open.push(descriptor.clone());
        self.out.push('{');
        for field in descriptor.fields() {
            push_quoted(&mut self.out, field.name());
            self.out.push(':');
            // An absent field has its declared default, unless it is a choice of a oneof that was not taken.
            let has_default = || {
                field.field_descriptor_proto().default_value.is_some()
                    && field.containing_oneof().is_none()
            };
            if field.supports_presence() && !message.has_field(&field) && !has_default() {
                self.out.push_str("null");
            } else {
                self.value(&message.get_field(&field), &field.kind())?;
            }
            self.out.push(',');
        }
        for extension in descriptor.extensions() {
            push_quoted(&mut self.out, extension_name(&extension));
            self.out.push(':');
            let has_default = extension.field_descriptor_proto().default_value.is_some();
            if extension.is_list() || has_default || message.has_extension(&extension) {
                self.value(&message.get_extension(&extension), &extension.kind())?;
            } else {
                self.out.push_str("null");
            }
            self.out.push(',');
        }
        close(&mut self.out, '}');
        self.open.pop();
        Ok(())
    }

    /// Writes a Struct, a Value or a ListValue as the JSON that it stands for.
    fn json(&mut self, message: &DynamicMessage) -> Result<(), Fault> {
        self.unknown_fields += message.unknown_fields().count() as u64;
        // Each has at most one field that is set.
        match message.fields().next() {
            Some((_, Value::EnumNumber(_))) => self.out.push_str("null"),
            Some((field, value)) => self.value(value, &field.kind())?,
            None => self.out.push_str(match message.descriptor().name() {
                "Struct" => "{}",
                "ListValue" => "[]",
                _ => "null",
            }),
        }
        Ok(())
    }

    /// Puts what `write` writes into a string, unless all this is going into one already.
    fn quoting(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        if self.is_in_text {
            return write(self);
        }
        let start = self.out.len();
        self.is_in_text = true;
        write(self)?;
        self.is_in_text = false;
        self.out.split_off(start).write_json(&mut self.out);
        Ok(())
    }

    fn message(&mut self, message: &DynamicMessage) -> Result<(), Fault> {
        let descriptor = message.descriptor();
        if let Some(field) = wrapped_field(&descriptor) {
            return self.value(&message.get_field(&field), &field.kind());
        }
        match descriptor.full_name() {
            "google.protobuf.Timestamp" => push_timestamp(&mut self.out, message)?,
            "google.type.Date" => push_date(&mut self.out, message),
            "google.type.TimeOfDay" => push_time_of_day(&mut self.out, message)?,
            "confluent.type.Decimal" => push_decimal(&mut self.out, message)?,
            _ if is_json(&descriptor) => self.quoting(|writer| writer.json(message))?,
            // No Connect schema can describe a message inside itself, so it becomes a string of JSON.
            _ if self.open.contains(&descriptor) => {
                self.quoting(|writer| writer.fields(message))?
            }
            _ => self.fields(message)?,
        }
        Ok(())
    }

    fn value(&mut self, value: &Value, kind: &Kind) -> Result<(), Fault> {
        if self.out.len() > self.max_json {
            return Err(TOO_LARGE);
        }
        let out = &mut self.out;
        match value {
            Value::Bool(truth) => truth.write_json(out),
            Value::I32(number) => output::push_integer(out, *number),
            Value::I64(number) => output::push_integer(out, *number),
            Value::U32(number) => output::push_integer(out, *number),
            Value::U64(number) => output::push_integer(out, *number),
            Value::F32(number) => output::push_float(out, *number),
            Value::F64(number) => output::push_float(out, *number),
            Value::String(text) => push_quoted(out, text),
            Value::Bytes(bytes) => output::push_bytes(out, bytes),
            Value::EnumNumber(number) => {
                match kind.as_enum().and_then(|labels| labels.get_value(*number)) {
                    Some(label) => push_quoted(out, label.name()),
                    None => push_quoted(out, &number.to_string()),
                }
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

    /// Writes the entries in the order of their keys, so that a record always gives the same text.
    fn map(
        &mut self,
        mut entries: Vec<(&MapKey, &Value)>,
        entry: &MessageDescriptor,
    ) -> Result<(), Fault> {
        entries.sort_by_key(|(key, _)| *key);
        let keys = entry.map_entry_key_field().kind();
        let values = entry.map_entry_value_field().kind();
        // As in Connect, a map whose keys are not strings becomes an array of pairs.
        let is_object = keys == Kind::String;
        self.out.push(if is_object { '{' } else { '[' });
        for (key, value) in entries {
            let key = Value::from(key.clone());
            if is_object {
                self.value(&key, &keys)?;
                self.out.push(':');
                self.value(value, &values)?;
            } else {
                self.out.push('[');
                self.value(&key, &keys)?;
                self.out.push(',');
                self.value(value, &values)?;
                self.out.push(']');
            }
            self.out.push(',');
        }
        close(&mut self.out, if is_object { '}' } else { ']' });
        Ok(())
    }
}

/// The integer in the field with this number, or 0.
fn integer_field(message: &DynamicMessage, number: u32) -> i64 {
    match message.get_field_by_number(number).as_deref() {
        Some(Value::I64(integer)) => *integer,
        Some(Value::I32(integer)) => (*integer).into(),
        _ => 0,
    }
}

fn push_timestamp(out: &mut String, message: &DynamicMessage) -> Result<(), Fault> {
    let [seconds, nanos] = [1, 2].map(|number| integer_field(message, number));
    let Ok(nanos @ ..1_000_000_000) = u32::try_from(nanos) else {
        return Err("a Timestamp's nanos are out of range");
    };
    output::push_instant(out, Moment { seconds, nanos }, 9);
    Ok(())
}

fn push_date(out: &mut String, message: &DynamicMessage) {
    let [year, month, day] = [1, 2, 3].map(|number| integer_field(message, number));
    push_quoted(out, &format!("{year:04}-{month:02}-{day:02}"));
}

/// Appends the nanoseconds since midnight.
fn push_time_of_day(out: &mut String, message: &DynamicMessage) -> Result<(), Fault> {
    let [hours, minutes, seconds, nanos] =
        [1, 2, 3, 4].map(|number| integer_field(message, number));
    let seconds = hours * 3600 + minutes * 60 + seconds;
    if !(0..=time::DAY).contains(&seconds) {
        return Err("a TimeOfDay is out of range");
    }
    output::push_integer(out, seconds * 1_000_000_000 + nanos);
    Ok(())
}

fn push_decimal(out: &mut String, message: &DynamicMessage) -> Result<(), Fault> {
    let units = message.get_field_by_number(1);
    let bytes: &[u8] = match units.as_deref() {
        Some(Value::Bytes(bytes)) if !bytes.is_empty() => bytes,
        _ => &[0],
    };
    let scale = integer_field(message, 3) as i32;
    output::push_decimal(out, bytes, scale)
}
