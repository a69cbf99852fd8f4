//! What a value stands for, where its JSON alone does not say.

use wasmhouse_values::schema::{Layout, Logical, Schema};
use wasmhouse_values::time::Unit;

#[derive(Debug, Clone, PartialEq)]
pub enum LogicalType {
    /// There is no schema.
    Unknown,
    /// What it looks like.
    Plain,
    /// An unsigned 64-bit integer in a signed one.
    Unsigned,
    /// Base64.
    Bytes,
    /// Base64 of a little-endian number with this many bits.
    Bits(usize),
    /// A decimal in one of Connect's forms. This is known only from a column's comment.
    Decimal {
        scale: Option<i32>,
    },
    /// JSON text in a string.
    Json,
    /// Labels with commas between them.
    Set,
    Days,
    /// A wall-clock time, counted as if it were UTC.
    Ticks(Unit),
    /// Likewise, as text.
    WallText,
    SinceMidnight(Unit),
    /// `{"wkb":…,"srid":…}`.
    Geometry,
    /// PostgreSQL's own point, whose text is `(x,y)`. This is known only from a column's comment.
    Point,
    Array(Box<LogicalType>),
    Map(Box<[LogicalType; 2]>),
    Struct(Vec<(String, LogicalType)>),
}

/// Starts the comment of a created column whose values cannot be read without it when records have no schema.
const COMMENT: &str = "source: ";

impl LogicalType {
    pub fn of(schema: &Schema) -> Self {
        let source_type = schema
            .parameter("__debezium.source.column.type")
            .unwrap_or_default();
        match (schema.logical(), &schema.layout) {
            (Some(Logical::Decimal | Logical::VariableDecimal), _) => Self::Plain,
            (Some(Logical::Bits), _) => Self::Bits(
                schema
                    .parameter("length")
                    .and_then(|it| it.parse().ok())
                    .unwrap_or(0),
            ),
            (Some(Logical::Json), _) => Self::Json,
            (Some(Logical::EnumSet), _) => Self::Set,
            (Some(Logical::Date), _) => Self::Days,
            (Some(Logical::Timestamp(unit)), _) => Self::Ticks(unit),
            (Some(Logical::Time(unit)), _) => Self::SinceMidnight(unit),
            (Some(Logical::IsoTimestamp), _) => Self::WallText,
            (Some(Logical::Point | Logical::Geometry), _) => Self::Geometry,
            (_, Layout::Int64) if source_type.contains("UNSIGNED") || source_type == "SERIAL" => {
                Self::Unsigned
            }
            (_, Layout::Bytes) => Self::Bytes,
            (_, Layout::Array(items)) => Self::Array(Box::new(Self::of(items))),
            (_, Layout::Map(keys, values)) => {
                Self::Map(Box::new([Self::of(keys), Self::of(values)]))
            }
            (_, Layout::Struct(fields)) => Self::Struct(
                fields
                    .iter()
                    .map(|(name, field)| (name.clone(), Self::of(field)))
                    .collect(),
            ),
            _ => Self::Plain,
        }
    }

    /// The comment for a created column of this meaning.
    pub fn comment(&self) -> String {
        self.words()
            .map(|words| format!("{COMMENT}{words}"))
            .unwrap_or_default()
    }

    fn words(&self) -> Option<String> {
        Some(match self {
            Self::Unsigned => "unsigned".into(),
            Self::Bytes => "bytes".into(),
            Self::Bits(length) => format!("bits {length}"),
            Self::Decimal { scale: None } => "decimal".into(),
            Self::Decimal { scale: Some(scale) } => format!("decimal {scale}"),
            Self::SinceMidnight(unit) => format!("time {}", unit.digits()),
            Self::Geometry => "geometry".into(),
            Self::Point => "point".into(),
            Self::Array(items) => format!("array of {}", items.words()?),
            _ => return None,
        })
    }

    pub fn from_comment(comment: &str) -> Self {
        comment
            .strip_prefix(COMMENT)
            .and_then(Self::from_words)
            .unwrap_or(Self::Unknown)
    }

    fn from_words(words: &str) -> Option<Self> {
        Some(match words.split_once(' ').unwrap_or((words, "")) {
            ("unsigned", "") => Self::Unsigned,
            ("bytes", "") => Self::Bytes,
            ("bits", length) => Self::Bits(length.parse().ok()?),
            ("decimal", scale) => Self::Decimal {
                scale: scale.parse().ok(),
            },
            ("time", "3") => Self::SinceMidnight(Unit::Millis),
            ("time", "6") => Self::SinceMidnight(Unit::Micros),
            ("time", "9") => Self::SinceMidnight(Unit::Nanos),
            ("geometry", "") => Self::Geometry,
            ("point", "") => Self::Point,
            ("array", items) => {
                Self::Array(Box::new(Self::from_words(items.strip_prefix("of ")?)?))
            }
            _ => return None,
        })
    }

    /// For a part that a schema says nothing about: with a schema it is plain, and without one unknown.
    fn silent(&self) -> &Self {
        if *self == Self::Unknown {
            &Self::Unknown
        } else {
            &Self::Plain
        }
    }

    pub fn item(&self) -> &Self {
        match self {
            Self::Array(items) => items,
            other => other.silent(),
        }
    }

    pub fn entry(&self) -> (&Self, &Self) {
        match self {
            Self::Map(sides) => (&sides[0], &sides[1]),
            other => (other.silent(), other.silent()),
        }
    }

    pub fn field(&self, name: &str) -> &Self {
        match self {
            Self::Struct(fields) => fields
                .iter()
                .find(|(other, _)| other == name)
                .map_or(&Self::Plain, |(_, it)| it),
            other => other.entry().1,
        }
    }
}
