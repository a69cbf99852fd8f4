//! ClickHouse's column types, read from the names that the server gives them.

use super::sql;
use jiff::tz::TimeZone;

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Int(Int),
    Float32,
    Float64,
    BFloat16,
    Bool,
    Decimal {
        precision: u32,
        scale: u32,
    },
    String,
    FixedString(usize),
    Uuid,
    Ipv4,
    Ipv6,
    Enum {
        bytes: usize,
        labels: Vec<(String, i16)>,
    },
    Date,
    Date32,
    /// DateTime has no `digits`; DateTime64 has. No `zone` means UTC.
    DateTime {
        digits: Option<u32>,
        zone: Option<TimeZone>,
    },
    /// Likewise Time and Time64.
    Time {
        digits: Option<u32>,
    },
    Nullable(Box<Type>),
    Array(Box<Type>),
    /// QBit.
    Vector {
        items: Box<Type>,
        length: usize,
    },
    Map(Box<Type>, Box<Type>),
    /// Elements with no name have an empty one.
    Tuple(Vec<(String, Type)>),
    Json,
    Variant(Vec<Type>),
    Dynamic,
    Geo(Geo),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Int {
    pub signed: bool,
    pub bytes: usize,
}

/// In the order of Geometry's variants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Geo {
    LineString,
    MultiLineString,
    MultiPolygon,
    Point,
    Polygon,
    Ring,
}

impl Geo {
    pub const ALL: [Self; 6] = [
        Self::LineString,
        Self::MultiLineString,
        Self::MultiPolygon,
        Self::Point,
        Self::Polygon,
        Self::Ring,
    ];

    /// How many arrays are around its points.
    pub fn depth(self) -> usize {
        match self {
            Self::Point => 0,
            Self::LineString | Self::Ring => 1,
            Self::MultiLineString | Self::Polygon => 2,
            Self::MultiPolygon => 3,
        }
    }
}

impl Type {
    /// None for a type that no record can be written to, such as AggregateFunction.
    pub fn parse(name: &str, server_zone: &str) -> Option<Self> {
        let (family, arguments) = sql::call(name);
        let inner = |name: &str| Self::parse(name, server_zone);
        let boxed = |name: &str| inner(name).map(Box::new);
        let date_time = |digits: Option<u32>, zone: Option<&&str>| {
            let name = zone.map_or(server_zone.to_owned(), |zone| sql::take_word(zone).0);
            let is_utc = matches!(
                name.trim_start_matches("Etc/"),
                "UTC" | "GMT" | "UCT" | "Universal" | "Zulu"
            );
            Some(Self::DateTime {
                digits,
                zone: if is_utc {
                    None
                } else {
                    Some(TimeZone::get(&name).ok()?)
                },
            })
        };
        let elements = |elements: &[&str]| {
            let parsed = elements.iter().map(|text| {
                let (name, type_name) = element(text);
                Some((name, inner(type_name)?))
            });
            parsed
                .collect::<Option<Vec<_>>>()
                .filter(|elements| !elements.is_empty())
                .map(Self::Tuple)
        };
        Some(match (family.as_str(), arguments.as_slice()) {
            ("Float32", []) => Self::Float32,
            ("Float64", []) => Self::Float64,
            ("BFloat16", []) => Self::BFloat16,
            ("Bool", []) => Self::Bool,
            ("Decimal", [precision, scale]) => Self::Decimal {
                precision: precision.parse().ok()?,
                scale: scale.parse().ok()?,
            },
            ("String", []) => Self::String,
            ("FixedString", [length]) => Self::FixedString(length.parse().ok()?),
            ("UUID", []) => Self::Uuid,
            ("IPv4", []) => Self::Ipv4,
            ("IPv6", []) => Self::Ipv6,
            ("Enum8" | "Enum16", labels) => {
                let label = |label: &&str| {
                    let (name, rest) = sql::take_word(label);
                    Some((name, rest.trim_start_matches([' ', '=']).parse().ok()?))
                };
                let bytes = if family == "Enum8" { 1 } else { 2 };
                Self::Enum {
                    bytes,
                    labels: labels.iter().map(label).collect::<Option<_>>()?,
                }
            }
            ("Date", []) => Self::Date,
            ("Date32", []) => Self::Date32,
            ("DateTime", zone) => date_time(None, zone.first())?,
            ("DateTime64", [digits, zone @ ..]) => {
                date_time(Some(digits.parse().ok()?), zone.first())?
            }
            ("Time", _) => Self::Time { digits: None },
            ("Time64", [digits, ..]) => Self::Time {
                digits: Some(digits.parse().ok()?),
            },
            ("Nullable", [name]) => Self::Nullable(boxed(name)?),
            ("LowCardinality", [name]) | ("SimpleAggregateFunction", [_, name]) => inner(name)?,
            ("Array", [name]) => Self::Array(boxed(name)?),
            ("QBit", [name, length]) => Self::Vector {
                items: boxed(name)?,
                length: length.parse().ok()?,
            },
            ("Map", [key, value]) => Self::Map(boxed(key)?, boxed(value)?),
            ("Tuple", names) => elements(names)?,
            ("Nested", names) => Self::Array(Box::new(elements(names)?)),
            ("JSON", _) => Self::Json,
            ("Variant", names) => Self::Variant(
                names
                    .iter()
                    .map(|name| inner(name))
                    .collect::<Option<_>>()?,
            ),
            ("Dynamic", _) => Self::Dynamic,
            ("Geometry", []) => Self::Variant(Geo::ALL.map(Self::Geo).into()),
            (interval, []) if interval.starts_with("Interval") => Self::Int(Int {
                signed: true,
                bytes: 8,
            }),
            (other, _) => match other.trim_start_matches('U').strip_prefix("Int") {
                Some(bits) => Self::Int(Int {
                    signed: !other.starts_with('U'),
                    bytes: bits.parse::<usize>().ok()? / 8,
                }),
                None => Self::Geo(
                    Geo::ALL
                        .into_iter()
                        .find(|geo| format!("{geo:?}") == other)?,
                ),
            },
        })
    }

    pub fn without_null(&self) -> &Self {
        match self {
            Self::Nullable(inner) => inner,
            other => other,
        }
    }

    /// The bytes of a scalar whose values all have the same size.
    pub fn width(&self) -> Option<usize> {
        Some(match self {
            Self::Int(Int { bytes, .. }) | Self::Enum { bytes, .. } | Self::FixedString(bytes) => {
                *bytes
            }
            Self::Decimal { precision, .. } => decimal_bytes(*precision),
            Self::Uuid | Self::Ipv6 => 16,
            Self::Float64
            | Self::DateTime {
                digits: Some(_), ..
            }
            | Self::Time { digits: Some(_) } => 8,
            Self::Float32
            | Self::Ipv4
            | Self::Date32
            | Self::DateTime { .. }
            | Self::Time { .. } => 4,
            Self::BFloat16 | Self::Date => 2,
            Self::Bool => 1,
            _ => return None,
        })
    }

    /// Whether `test` holds for it, or for any type inside it.
    fn contains(&self, test: fn(&Self) -> bool) -> bool {
        let is_inside = match self {
            Self::Nullable(inner) | Self::Array(inner) | Self::Map(_, inner) => {
                inner.contains(test)
            }
            Self::Tuple(elements) => elements.iter().any(|(_, kind)| kind.contains(test)),
            Self::Variant(variants) => variants.iter().any(|kind| kind.contains(test)),
            _ => false,
        };
        is_inside || test(self)
    }

    pub fn has_json(&self) -> bool {
        self.contains(|kind| *kind == Self::Json)
    }

    pub fn has_null(&self) -> bool {
        self.contains(|kind| matches!(kind, Self::Nullable(_) | Self::Variant(_) | Self::Dynamic))
    }

    /// The bytes that a NULL takes in a Native block, where that is much more than the one that it takes in a row.
    pub fn null_padding(&self) -> usize {
        match self {
            Self::Nullable(inner) => inner.width().filter(|width| *width > 8).unwrap_or(0),
            _ => 0,
        }
    }

    pub fn is_time(&self) -> bool {
        matches!(
            self.without_null(),
            Self::Date | Self::Date32 | Self::DateTime { .. }
        )
    }
}

/// Splits an element of a Tuple into its name, which may be empty, and its type.
pub fn element(text: &str) -> (String, &str) {
    match sql::take_word(text) {
        (name, rest) if rest.starts_with(' ') => (name, rest.trim_start()),
        _ => (String::new(), text),
    }
}

/// The bytes that a Decimal of this precision is stored in.
pub fn decimal_bytes(precision: u32) -> usize {
    match precision {
        0..=9 => 4,
        10..=18 => 8,
        19..=38 => 16,
        _ => 32,
    }
}
