//! Finds the decimals that a Connect schema declares, and rewrites them in a record from base64 to digits.

use super::decimal::{push_base64, push_variable};
use crate::problem::{Problem, excerpt};
use wasmhouse_values::json::{Splice, Value};
use wasmhouse_values::schema::{Layout, Logical, Schema};

/// Where the decimals are in a value.
pub enum DecimalFields {
    Fixed {
        scale: i32,
    },
    /// `{"scale":3,"value":"MDk="}`.
    Variable,
    /// In each item of an array, or each value of a map.
    Each(Box<DecimalFields>),
    /// In the keys or the values of a map that is written as an array of pairs.
    Pairs(Box<[Option<DecimalFields>; 2]>),
    Fields(Vec<(String, DecimalFields)>),
}

impl DecimalFields {
    /// None if the schema has no decimal at any depth.
    pub fn find(schema: &Schema) -> Result<Option<Self>, String> {
        Ok(match (schema.logical(), &schema.layout) {
            (Some(Logical::Decimal), _) => {
                let scale = schema
                    .parameter("scale")
                    .and_then(|scale| scale.parse().ok());
                Some(Self::Fixed {
                    scale: scale.ok_or("a Decimal has no scale")?,
                })
            }
            (Some(Logical::VariableDecimal), _) => Some(Self::Variable),
            (_, Layout::Map(keys, values)) if keys.layout != Layout::String => {
                let pair = [Self::find(keys)?, Self::find(values)?];
                pair.iter()
                    .any(Option::is_some)
                    .then(|| Self::Pairs(Box::new(pair)))
            }
            (_, Layout::Array(each) | Layout::Map(_, each)) => {
                Self::find(each)?.map(Box::new).map(Self::Each)
            }
            _ => {
                let mut fields = Vec::new();
                for (name, field) in schema.fields() {
                    if let Some(found) = Self::find(field)? {
                        fields.push((name.clone(), found));
                    }
                }
                (!fields.is_empty()).then_some(Self::Fields(fields))
            }
        })
    }

    /// The JSON of `value` with each decimal as a string of its digits.
    pub fn as_text(&self, value: Value<'_>) -> Result<String, Problem> {
        let mut out = String::with_capacity(value.json().len() + 32);
        let mut splice = Splice::new(value, &mut out);
        self.rewrite(value, &mut splice).map_err(|bad| {
            let text = format!(
                "the schema declares a decimal where the record has {}",
                excerpt(bad.json(), 60)
            );
            Problem::new(text, "fix the producer: a decimal is base64, or a number")
                .with_code("bad-decimal")
        })?;
        splice.finish();
        Ok(out)
    }

    /// Fails with the value that should be a decimal and is not.
    fn rewrite<'a>(&self, value: Value<'a>, splice: &mut Splice<'a, '_>) -> Result<(), Value<'a>> {
        if value.is_null() {
            return Ok(());
        }
        match self {
            Self::Fixed { .. } | Self::Variable => {
                let out = splice.replace(value);
                out.push('"');
                self.push_digits(out, value).ok_or(value)?;
                out.push('"');
            }
            Self::Each(each) => {
                for item in value.items() {
                    each.rewrite(item, splice)?;
                }
                for field in value.fields() {
                    each.rewrite(field.value, splice)?;
                }
            }
            Self::Pairs(sides) => {
                for pair in value.items() {
                    for (item, side) in pair.items().zip(sides.iter()) {
                        if let Some(side) = side {
                            side.rewrite(item, splice)?;
                        }
                    }
                }
            }
            Self::Fields(fields) => {
                // The rest of the object need not be scanned once every decimal has been found.
                let mut left = fields.len();
                for field in value.fields() {
                    let name = field.name();
                    if let Some((_, decimals)) = fields.iter().find(|(other, _)| *other == name) {
                        decimals.rewrite(field.value, splice)?;
                        left -= 1;
                    }
                    if left == 0 {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn push_digits(&self, out: &mut String, value: Value<'_>) -> Option<()> {
        match (self, value.as_str()) {
            (Self::Fixed { scale }, Some(base64)) => push_base64(out, &base64, *scale),
            (Self::Variable, _) if value.is_object() => push_variable(out, value),
            // With `decimal.format=NUMERIC`, the converter writes a JSON number.
            _ if value.as_f64().is_some() => {
                out.push_str(value.json());
                Some(())
            }
            _ => None,
        }
    }
}
