//! One column of a Native block: takes values in their row form, and writes them in their columnar one.

use super::dictionary::Dictionary;
use super::dynamic::Dynamic;
use super::output::Output;
use super::qbit::QBit;
use crate::encode::binary::Reader;
use crate::schema::types::{Geo, Type};
use crate::schema::{sql, types};

/// A value up to this long is copied with a fixed length, which needs no call.
const SHORT: usize = 32;
/// A Variant's choice for NULL.
pub const NO_VARIANT: u8 = u8::MAX;
/// In a prefix: a Variant has one byte a row for its choice.
pub const PLAIN_CHOICES: u64 = 0;
/// In a prefix: JSON comes as one text a row.
const JSON_AS_TEXT: u64 = 1;

/// How long a scalar is. Both forms write it the same way.
#[derive(Clone, Copy)]
pub enum Width {
    Fixed(usize),
    /// It starts with its length.
    Text,
}

impl Width {
    fn of(kind: &Type) -> Option<Self> {
        match kind {
            Type::String => Some(Self::Text),
            other => other.width().map(Self::Fixed),
        }
    }

    #[inline(always)]
    pub fn read<'a>(self, reader: &mut Reader<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Fixed(width) => reader.0.split_off(..width),
            Self::Text => {
                let start = reader.0;
                reader.bytes()?;
                Some(reader.since(start))
            }
        }
    }

    /// The bytes of a zero, or of an empty text.
    pub fn of_zero(self) -> usize {
        match self {
            Self::Fixed(width) => width,
            Self::Text => 1,
        }
    }
}

#[derive(Clone)]
pub struct Scalars {
    width: Width,
    values: Vec<u8>,
}

impl Scalars {
    fn new(width: Width) -> Self {
        Self {
            width,
            values: Vec::new(),
        }
    }

    #[inline(always)]
    fn take(&mut self, reader: &mut Reader<'_>) -> Option<()> {
        let start = reader.0;
        let value = self.width.read(reader)?;
        match start.first_chunk::<SHORT>() {
            Some(short) if value.len() <= SHORT => {
                let end = self.values.len() + value.len();
                self.values.extend_from_slice(short);
                self.values.truncate(end);
            }
            _ => self.values.extend_from_slice(value),
        }
        Some(())
    }

    #[inline(always)]
    fn push_zero(&mut self) {
        self.values
            .resize(self.values.len() + self.width.of_zero(), 0);
    }
}

#[derive(Clone)]
pub enum Column<'a> {
    Scalars(Scalars),
    Nullable {
        nulls: Vec<u8>,
        inner: Box<Self>,
    },
    /// Also a Map, which is an array of pairs in both forms. `ends` has the count of items up to each array's end.
    Array {
        count: u64,
        ends: Vec<u8>,
        items: Box<Self>,
    },
    Tuple(Vec<Self>),
    LowCardinality(Dictionary<'a>),
    Variant {
        choices: Vec<u8>,
        variants: Vec<Self>,
    },
    Dynamic(Dynamic),
    Json(Scalars),
    QBit(QBit),
}

impl<'a> Column<'a> {
    /// None for a type that no record can be written to.
    pub fn new(type_name: &str) -> Option<Self> {
        let (family, arguments) = sql::call(type_name);
        Some(match (family.as_str(), arguments.as_slice()) {
            ("Nullable", [inner]) => Self::Nullable {
                nulls: Vec::new(),
                inner: Box::new(Self::new(inner)?),
            },
            ("LowCardinality", [inner]) => {
                let kind = Type::parse(inner, "UTC")?;
                let is_nullable = matches!(kind, Type::Nullable(_));
                Self::LowCardinality(Dictionary::new(
                    Width::of(kind.without_null())?,
                    is_nullable,
                ))
            }
            ("SimpleAggregateFunction", [_, inner]) => Self::new(inner)?,
            ("Array", [items]) => Self::array_of(Self::new(items)?),
            ("Map" | "Nested", elements) => Self::array_of(Self::tuple_of(elements)?),
            ("Tuple", elements) => Self::tuple_of(elements)?,
            ("Variant", names) => Self::variant_of(
                names
                    .iter()
                    .map(|name| Self::new(name))
                    .collect::<Option<_>>()?,
            ),
            ("Geometry", []) => Self::variant_of(Geo::ALL.map(Self::geo).into()),
            ("Dynamic", limit) => Self::Dynamic(Dynamic::new(limit.first().copied())?),
            _ => match Type::parse(type_name, "UTC")? {
                Type::Json => Self::Json(Scalars::new(Width::Text)),
                Type::Geo(geo) => Self::geo(geo),
                Type::Vector { items, length } => Self::QBit(QBit::new(items.width()?, length)),
                scalar => Self::Scalars(Scalars::new(Width::of(&scalar)?)),
            },
        })
    }

    fn array_of(items: Self) -> Self {
        Self::Array {
            count: 0,
            ends: Vec::new(),
            items: Box::new(items),
        }
    }

    /// None for a Tuple of nothing, which holds no value.
    fn tuple_of(elements: &[&str]) -> Option<Self> {
        let columns: Option<Vec<_>> = elements
            .iter()
            .map(|element| Self::new(types::element(element).1))
            .collect();
        columns
            .filter(|columns| !columns.is_empty())
            .map(Self::Tuple)
    }

    fn variant_of(variants: Vec<Self>) -> Self {
        Self::Variant {
            choices: Vec::new(),
            variants,
        }
    }

    fn geo(geo: Geo) -> Self {
        let axis = Self::Scalars(Scalars::new(Width::Fixed(size_of::<f64>())));
        let point = Self::Tuple(vec![axis.clone(), axis]);
        (0..geo.depth()).fold(point, |inner, _| Self::array_of(inner))
    }

    /// Makes room for about so many values of about this length.
    pub fn reserve(&mut self, rows: usize, length: usize) {
        match self {
            Self::Scalars(scalars) => scalars.values.reserve(rows * length + SHORT),
            Self::Nullable { nulls, inner } => {
                nulls.reserve(rows);
                inner.reserve(rows, length.saturating_sub(1));
            }
            _ => {}
        }
    }

    /// Takes the next value of a row. The commonest columns need no call.
    #[inline(always)]
    pub fn take(&mut self, reader: &mut Reader<'a>) -> Option<()> {
        match self {
            Self::Scalars(scalars) => scalars.take(reader),
            _ => self.take_any(reader),
        }
    }

    fn take_any(&mut self, reader: &mut Reader<'a>) -> Option<()> {
        match self {
            Self::Scalars(scalars) | Self::Json(scalars) => scalars.take(reader)?,
            Self::Nullable { nulls, inner } => {
                let [is_null] = reader.array()?;
                nulls.push(is_null);
                if is_null == 0 {
                    inner.take(reader)?;
                } else {
                    inner.push_zero();
                }
            }
            Self::Array { count, ends, items } => {
                for _ in 0..reader.length()? {
                    items.take(reader)?;
                    *count += 1;
                }
                ends.extend(count.to_le_bytes());
            }
            Self::Tuple(elements) => {
                for element in elements {
                    element.take(reader)?;
                }
            }
            Self::LowCardinality(dictionary) => dictionary.take(reader)?,
            Self::Variant { choices, variants } => {
                let [choice] = reader.array()?;
                choices.push(choice);
                if choice != NO_VARIANT {
                    variants.get_mut(usize::from(choice))?.take(reader)?;
                }
            }
            Self::Dynamic(dynamic) => dynamic.take(reader)?,
            Self::QBit(qbit) => qbit.take(reader)?,
        }
        Some(())
    }

    /// Adds the value that stands under a NULL.
    fn push_zero(&mut self) {
        match self {
            Self::Scalars(scalars) => scalars.push_zero(),
            Self::Json(texts) => texts.values.extend_from_slice(b"\x02{}"),
            Self::Nullable { nulls, inner } => {
                nulls.push(1);
                inner.push_zero();
            }
            Self::Array { count, ends, .. } => ends.extend(count.to_le_bytes()),
            Self::Tuple(elements) => {
                for element in elements {
                    element.push_zero();
                }
            }
            Self::LowCardinality(dictionary) => dictionary.push_zero(),
            Self::Variant { choices, .. } => choices.push(NO_VARIANT),
            Self::Dynamic(dynamic) => dynamic.push_null(),
            Self::QBit(qbit) => qbit.push_zero(),
        }
    }

    /// Gives the next value of a row, without taking it.
    pub fn read(&self, reader: &mut Reader<'a>) -> Option<&'a [u8]> {
        let start = reader.0;
        match self {
            Self::Scalars(scalars) | Self::Json(scalars) => _ = scalars.width.read(reader)?,
            Self::Nullable { inner, .. } => {
                if reader.array()? == [0] {
                    inner.read(reader)?;
                }
            }
            Self::Array { items, .. } => {
                for _ in 0..reader.length()? {
                    items.read(reader)?;
                }
            }
            Self::Tuple(elements) => {
                for element in elements {
                    element.read(reader)?;
                }
            }
            Self::LowCardinality(dictionary) => _ = dictionary.read(reader)?,
            Self::Variant { variants, .. } => {
                let [choice] = reader.array()?;
                if choice != NO_VARIANT {
                    variants.get(usize::from(choice))?.read(reader)?;
                }
            }
            Self::Dynamic(_) => Dynamic::skip(reader)?,
            Self::QBit(qbit) => _ = qbit.read(reader)?,
        }
        Some(reader.since(start))
    }

    /// Writes how each nested column is laid out. All of that comes before any of the column's values.
    pub fn write_prefix(&self, output: &mut Output) {
        match self {
            Self::Scalars(_) | Self::QBit(_) => {}
            Self::Nullable { inner, .. } | Self::Array { items: inner, .. } => {
                inner.write_prefix(output)
            }
            Self::Tuple(elements) => {
                for element in elements {
                    element.write_prefix(output);
                }
            }
            Self::LowCardinality(_) => Dictionary::write_prefix(output),
            Self::Variant { variants, .. } => {
                output.word(PLAIN_CHOICES);
                for variant in variants {
                    variant.write_prefix(output);
                }
            }
            Self::Dynamic(dynamic) => dynamic.write_prefix(output),
            Self::Json(_) => output.word(JSON_AS_TEXT),
        }
    }

    pub fn write(self, output: &mut Output) {
        match self {
            Self::Scalars(scalars) | Self::Json(scalars) => output.append(scalars.values),
            Self::Nullable {
                nulls: first,
                inner,
            }
            | Self::Array {
                ends: first,
                items: inner,
                ..
            } => {
                output.append(first);
                inner.write(output);
            }
            Self::Tuple(elements) => {
                for element in elements {
                    element.write(output);
                }
            }
            Self::LowCardinality(dictionary) => dictionary.write(output),
            Self::Variant { choices, variants } => {
                output.append(choices);
                for variant in variants {
                    variant.write(output);
                }
            }
            Self::Dynamic(dynamic) => dynamic.write(output),
            Self::QBit(qbit) => qbit.write(output),
        }
    }
}
