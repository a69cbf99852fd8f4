//! Variant and Dynamic, where the value chooses its type.

use super::binary::type_code as code;
use super::number::Number;
use super::value::Writer;
use super::{ConversionError, Fit, push_length, push_string};
use crate::schema::logical_type::LogicalType;
use crate::schema::types::{Int, Type};
use wasmhouse_values::json::{Kind, Value};

/// How well a type suits a value, lowest first. None for one that would take it only by changing its kind.
fn preference(kind: &Type, logical_type: &LogicalType, value: Value<'_>) -> Option<u8> {
    let is_time = matches!(
        logical_type,
        LogicalType::Days | LogicalType::Ticks(_) | LogicalType::WallText
    );
    Some(match (value.kind(), kind) {
        (_, _) if is_time && kind.is_time() => 0,
        (Kind::Bool, Type::Bool) | (Kind::Number, Type::Int(_)) | (Kind::String, Type::String) => 1,
        (Kind::Array, Type::Array(_)) | (Kind::Object, Type::Tuple(_) | Type::Geo(_)) => 1,
        (Kind::Number, Type::Decimal { .. })
        | (Kind::Object, Type::Map(..))
        | (Kind::Array, Type::Geo(_)) => 2,
        (Kind::Number, Type::Float64) | (Kind::Object, Type::Json) => 3,
        (Kind::Number, Type::Float32) => 4,
        (_, Type::String) => 6,
        (Kind::Number, Type::Bool) => return None,
        _ => 5,
    })
}

impl Writer<'_> {
    /// Writes `tag` and then what `write` does, or if that fails nothing.
    fn attempt(&mut self, tag: &[u8], write: impl FnOnce(&mut Self) -> Fit) -> bool {
        let (mark, seen) = (self.out.len(), self.seen);
        self.out.extend_from_slice(tag);
        let fits = write(self).is_ok() && self.seen.dates_replaced == seen.dates_replaced;
        if !fits {
            self.out.truncate(mark);
            self.seen = seen;
        }
        fits
    }

    pub fn variant(
        &mut self,
        choices: &[Type],
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        let ranked = choices
            .iter()
            .enumerate()
            .filter_map(|(at, kind)| Some((preference(kind, logical_type, value)?, at)));
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        let fits = ranked.iter().any(|&(_, at)| {
            self.attempt(&[at as u8], |it| {
                it.value(&choices[at], logical_type, value)
            })
        });
        if fits {
            Ok(())
        } else {
            Err(ConversionError {
                why: "fits no variant of",
                help: "add its type to the column's Variant",
            })
        }
    }

    pub fn dynamic(&mut self, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        match value.kind() {
            Kind::Null => self.out.push(code::NOTHING),
            Kind::Bool => self
                .out
                .extend([code::BOOL, u8::from(value.json() == "true")]),
            Kind::Number => return self.dynamic_number(logical_type, value),
            Kind::String => {
                self.out.push(code::STRING);
                return self.string(None, logical_type, value);
            }
            Kind::Array => {
                self.out.push(code::ARRAY);
                self.out.extend(code::DYNAMIC);
                return self.array(&Type::Dynamic, logical_type, value);
            }
            Kind::Object => {
                self.out.extend([code::MAP, code::STRING]);
                self.out.extend(code::DYNAMIC);
                push_length(self.out, value.fields().count());
                for field in value.fields() {
                    push_string(self.out, field.name().as_bytes());
                    self.dynamic(logical_type.field(&field.name()), field.value)?;
                }
            }
        }
        Ok(())
    }

    fn dynamic_number(&mut self, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        if !value.json().contains(['.', 'e', 'E']) {
            let mut sizes = code::INTEGERS.into_iter();
            let fits = sizes.any(|(tag, signed, bytes)| {
                self.attempt(&[tag], |it| {
                    it.integer(Int { signed, bytes }, logical_type, value)
                })
            });
            return if fits {
                Ok(())
            } else {
                Err(ConversionError::RANGE)
            };
        }
        // A float prints in 17 digits or fewer, so a longer number is a decimal.
        let long = Number::parse(value.json())
            .ok()
            .filter(|number| number.digits >= 10_u128.pow(17));
        let scale = long
            .and_then(|number| u8::try_from(-number.exponent).ok())
            .filter(|&scale| scale <= 76);
        if scale.is_some_and(|scale| {
            self.attempt(&[code::DECIMAL256, 76, scale], |it| {
                it.decimal(76, scale.into(), logical_type, value)
            })
        }) {
            return Ok(());
        }
        self.out.push(code::FLOAT64);
        self.float(&Type::Float64, logical_type, value)
    }
}
