//! One column of a Native block: collects values from RowBinary rows, and writes them in Native's columnar layout.
//!
//! A method that reads from a row returns None if the bytes are not a value of the column's type.

use super::dictionary::Dictionary;
use super::dynamic::Dynamic;
use super::output::{Output, PLAIN_CHOICES};
use super::qbit::QBit;
use super::scalars::{Scalars, Width};
use crate::encode::binary::{EMPTY_JSON, NO_VARIANT, Reader};
use crate::schema::types::{Geo, Type};
use crate::schema::{sql, types};

/// In a JSON column's prefix: each row comes as one string.
const JSON_AS_TEXT: u64 = 1;

#[derive(Clone)]
pub enum Column<'a> {
    Scalars(Scalars),
    Nullable {
        nulls: Vec<u8>,
        inner: Box<Self>,
    },
    /// Also a Map, which is an array of pairs in both formats.
    Array {
        /// How many items all the arrays so far have.
        count: u64,
        /// For each array, what `count` was at its end, as eight bytes.
        ends: Vec<u8>,
        items: Box<Self>,
    },
    Tuple(Vec<Self>),
    LowCardinality(Dictionary<'a>),
    Variant {
        /// Each row's discriminator: an index into `variants`, or [`NO_VARIANT`].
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
            ("Variant", names) => {
                let variants: Option<_> = names.iter().map(|name| Self::new(name)).collect();
                Self::variant_of(variants?)
            }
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
        if elements.is_empty() {
            return None;
        }
        let mut columns = Vec::new();
        for element in elements {
            let (_, type_name) = types::element(element);
            columns.push(Self::new(type_name)?);
        }
        Some(Self::Tuple(columns))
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

    /// Makes room for about `rows` values of about `length` bytes each.
    pub fn reserve(&mut self, rows: usize, length: usize) {
        match self {
            Self::Scalars(scalars) => scalars.reserve(rows * length),
            Self::Nullable { nulls, inner } => {
                nulls.reserve(rows);
                inner.reserve(rows, length.saturating_sub(1));
            }
            _ => {}
        }
    }

    /// Adds the next value of a row. Scalars, which most columns are, are handled inline.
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

    /// Adds the placeholder that Native stores where a row is NULL.
    fn push_zero(&mut self) {
        match self {
            Self::Scalars(scalars) => scalars.push_zero(),
            Self::Json(texts) => texts.push(EMPTY_JSON),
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

    /// Returns the bytes of the next value of a row, without adding it to the column.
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

    /// Writes the prefix, which says how this column and those inside it are laid out. Call it before `write`.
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
            Self::Scalars(scalars) | Self::Json(scalars) => scalars.write(output),
            Self::Nullable { nulls, inner } => {
                output.append(nulls);
                inner.write(output);
            }
            Self::Array { ends, items, .. } => {
                output.append(ends);
                items.write(output);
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
