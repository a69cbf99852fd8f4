//! Kafka Connect's schemas, in the JSON form that its JsonConverter writes.

use crate::json::{Kind, Object, ToJson, Value};
use crate::time::Unit;

#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    pub layout: Layout,
    pub optional: bool,
    /// The logical type, such as `io.debezium.time.Date`, or a struct's own name.
    pub name: Option<String>,
    pub parameters: Vec<(String, String)>,
    /// As JSON text.
    pub default: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    Int8,
    Int16,
    Int32,
    Int64,
    Float,
    Double,
    Boolean,
    String,
    Bytes,
    Array(Box<Schema>),
    Map(Box<Schema>, Box<Schema>),
    Struct(Vec<(String, Schema)>),
}

const SCALARS: [(&str, Layout); 11] = [
    ("int8", Layout::Int8),
    ("int16", Layout::Int16),
    ("int32", Layout::Int32),
    ("int64", Layout::Int64),
    ("float", Layout::Float),
    ("double", Layout::Double),
    ("boolean", Layout::Boolean),
    ("string", Layout::String),
    ("bytes", Layout::Bytes),
    ("float32", Layout::Float),
    ("float64", Layout::Double),
];

/// The logical types of Connect and Debezium that change how a value is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    Decimal,
    VariableDecimal,
    /// Days from 1970.
    Date,
    /// A wall-clock time, counted as if it were UTC.
    Timestamp(Unit),
    /// From midnight. MySQL's may be negative or longer than a day.
    Time(Unit),
    IsoDate,
    IsoTime,
    /// A wall-clock time, in spite of its `Z`.
    IsoTimestamp,
    ZonedTimestamp,
    ZonedTime,
    /// A date, a time or a duration as an object of its parts.
    Structured,
    /// Little-endian bytes.
    Bits,
    Json,
    Enum,
    EnumSet,
    Uuid,
    Point,
    Geometry,
    /// One of theirs that reads as its layout says.
    Other,
}

impl Schema {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            optional: true,
            name: None,
            parameters: Vec::new(),
            default: None,
        }
    }

    pub fn parse(json: Value<'_>) -> Result<Self, String> {
        let part = |name: &str| {
            json.get(name)
                .ok_or_else(|| format!("a schema has no \"{name}\""))
        };
        let inner = |name: &str| Self::parse(part(name)?).map(Box::new);
        let layout = match &*part("type")?.text() {
            "array" => Layout::Array(inner("items")?),
            "map" => Layout::Map(inner("keys")?, inner("values")?),
            "struct" => Layout::Struct(
                part("fields")?
                    .items()
                    .map(|field| match field.get("field").and_then(Value::as_str) {
                        Some(name) => Ok((name.into_owned(), Self::parse(field)?)),
                        None => Err("a field of a schema has no name".to_owned()),
                    })
                    .collect::<Result<_, _>>()?,
            ),
            other => match SCALARS.iter().find(|(name, _)| *name == other) {
                Some((_, layout)) => layout.clone(),
                None => return Err(format!("\"{other}\" is no Connect type")),
            },
        };
        let parameters = json.get("parameters").unwrap_or(Value::NULL).fields();
        Ok(Self {
            layout,
            optional: json
                .get("optional")
                .and_then(Value::as_bool)
                .unwrap_or(false),
            name: json.get("name").and_then(Value::as_str).map(String::from),
            parameters: parameters
                .map(|field| (field.name().into(), field.value.text().into()))
                .collect(),
            default: json
                .get("default")
                .filter(|value| !value.is_null())
                .map(|value| value.json().to_owned()),
        })
    }

    /// The plainest schema that holds `value`. None for null, which fits every optional schema.
    pub fn of(value: Value<'_>) -> Option<Self> {
        let or_string = |schema: Option<Self>| schema.unwrap_or(Self::new(Layout::String));
        Some(Self::new(match value.kind() {
            Kind::Null => return None,
            Kind::Bool => Layout::Boolean,
            Kind::String => Layout::String,
            Kind::Number if value.as_i64().is_some() => Layout::Int64,
            Kind::Number if value.json().contains(['.', 'e', 'E']) => Layout::Double,
            Kind::Number => {
                return Some(
                    Self::new(Layout::Bytes)
                        .named(CONNECT_DECIMAL)
                        .with_parameter("scale", "0"),
                );
            }
            Kind::Array => Layout::Array(Box::new(or_string(value.items().find_map(Self::of)))),
            Kind::Object => Layout::Struct(
                value
                    .fields()
                    .map(|field| (field.name().into(), or_string(Self::of(field.value))))
                    .collect(),
            ),
        }))
    }

    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    pub fn with_parameter(mut self, name: &str, value: &str) -> Self {
        self.parameters.retain(|(other, _)| other != name);
        self.parameters.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters
            .iter()
            .find(|(other, _)| other == name)
            .map(|(_, value)| value.as_str())
    }

    /// A struct's fields. Other layouts have none.
    pub fn fields(&self) -> &[(String, Schema)] {
        match &self.layout {
            Layout::Struct(fields) => fields,
            _ => &[],
        }
    }

    pub fn field(&self, name: &str) -> Option<&Schema> {
        self.fields()
            .iter()
            .find(|(other, _)| other == name)
            .map(|(_, schema)| schema)
    }

    /// Sets a struct's field in its place, or at the end, or with None removes it.
    pub fn set_field(&mut self, name: &str, schema: Option<Schema>) {
        let Layout::Struct(fields) = &mut self.layout else {
            return;
        };
        match (fields.iter().position(|(other, _)| other == name), schema) {
            (Some(at), Some(schema)) => fields[at].1 = schema,
            (Some(at), None) => drop(fields.remove(at)),
            (None, Some(schema)) => fields.push((name.to_owned(), schema)),
            (None, None) => {}
        }
    }

    pub fn logical(&self) -> Option<Logical> {
        let name = self.name.as_deref()?;
        let theirs = [
            "org.apache.kafka.connect.data.",
            "io.debezium.time.",
            "io.debezium.data.",
        ];
        Some(
            match theirs
                .iter()
                .find_map(|package| name.strip_prefix(package))?
            {
                "Decimal" => Logical::Decimal,
                "VariableScaleDecimal" => Logical::VariableDecimal,
                "Date" => Logical::Date,
                "Timestamp" => Logical::Timestamp(Unit::Millis),
                "MicroTimestamp" => Logical::Timestamp(Unit::Micros),
                "NanoTimestamp" => Logical::Timestamp(Unit::Nanos),
                "Time" => Logical::Time(Unit::Millis),
                "MicroTime" => Logical::Time(Unit::Micros),
                "NanoTime" => Logical::Time(Unit::Nanos),
                "IsoDate" => Logical::IsoDate,
                "IsoTime" => Logical::IsoTime,
                "IsoTimestamp" => Logical::IsoTimestamp,
                "ZonedTimestamp" => Logical::ZonedTimestamp,
                "ZonedTime" => Logical::ZonedTime,
                "Bits" => Logical::Bits,
                "Json" => Logical::Json,
                "Enum" => Logical::Enum,
                "EnumSet" => Logical::EnumSet,
                "Uuid" => Logical::Uuid,
                "geometry.Point" => Logical::Point,
                "geometry.Geometry" | "geometry.Geography" => Logical::Geometry,
                structured if structured.starts_with("Structured") => Logical::Structured,
                _ => Logical::Other,
            },
        )
    }

    fn write(&self, field: Option<&str>, out: &mut String) {
        let mut object = Object::new(out);
        match &self.layout {
            Layout::Array(items) => object.field("type", "array").field("items", &**items),
            Layout::Map(keys, values) => object
                .field("type", "map")
                .field("keys", &**keys)
                .field("values", &**values),
            Layout::Struct(fields) => object.field("type", "struct").field("fields", fields),
            scalar => object.field(
                "type",
                SCALARS
                    .iter()
                    .find(|(_, layout)| layout == scalar)
                    .map(|(name, _)| *name),
            ),
        };
        object.field("optional", self.optional);
        if let Some(name) = &self.name {
            object.field("name", name);
        }
        if !self.parameters.is_empty() {
            let mut parameters = Object::new(object.name("parameters"));
            for (name, value) in &self.parameters {
                parameters.field(name, value);
            }
        }
        if let Some(default) = &self.default {
            object.field("default", Value::trusted(default));
        }
        if let Some(field) = field {
            object.field("field", field);
        }
    }
}

pub const CONNECT_DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

/// The parameter in which `datetime` keeps how many digits of a second a time had as a number.
pub const TIME_PRECISION: &str = "precision";

impl ToJson for Schema {
    fn write_json(&self, out: &mut String) {
        self.write(None, out);
    }
}

impl ToJson for (String, Schema) {
    fn write_json(&self, out: &mut String) {
        self.1.write(Some(&self.0), out);
    }
}
