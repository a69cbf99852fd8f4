//! Arrays, maps and tuples.

use super::value::Writer;
use super::{ConversionError, Fit, push_length};
use crate::schema::logical_type::LogicalType;
use crate::schema::types::Type;
use wasmhouse_values::json::{self, Kind, Value};

const NO_ELEMENT: ConversionError = ConversionError {
    why: "has a part with no element in",
    help: "add the element to the column's Tuple",
};
const OTHER_LENGTH: ConversionError = ConversionError {
    why: "has another length than",
    help: "make the column an Array",
};

/// Calls `write` with the value, or with the JSON that it holds as a string.
fn opened(value: Value<'_>, write: impl FnOnce(Value<'_>) -> Fit) -> Fit {
    match value.as_str() {
        Some(text) => write(Value::parse(&text).map_err(|_| ConversionError::KIND)?),
        None => write(value),
    }
}

impl Writer<'_> {
    pub fn array(&mut self, kind: &Type, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        let may_be_set = *logical_type == LogicalType::Unknown
            && self.rules.debezium
            && !value.json().starts_with("\"[");
        if let Some(set) = value
            .as_str()
            .filter(|_| *logical_type == LogicalType::Set || may_be_set)
        {
            let labels: Vec<_> = set
                .split(',')
                .filter(|_| !set.is_empty())
                .map(json::quoted)
                .collect();
            push_length(self.out, labels.len());
            return labels.iter().try_for_each(|label| {
                self.value(kind, &LogicalType::Plain, Value::trusted(label))
            });
        }
        opened(value, |array| {
            if array.kind() != Kind::Array {
                return Err(ConversionError::KIND);
            }
            push_length(self.out, array.items().count());
            array
                .items()
                .try_for_each(|item| self.value(kind, logical_type.item(), item))
        })
    }

    pub fn vector(
        &mut self,
        kind: &Type,
        length: usize,
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        opened(value, |array| {
            if array.kind() == Kind::Array && array.items().count() != length {
                return Err(OTHER_LENGTH);
            }
            self.array(kind, logical_type, array)
        })
    }

    /// Writes one column of a Nested, from an array of objects.
    pub fn member_of_each(
        &mut self,
        kind: &Type,
        member: &str,
        logical_type: &LogicalType,
        array: Value<'_>,
    ) -> Fit {
        let Type::Array(kind) = kind else {
            return Err(ConversionError::KIND);
        };
        if !array.is_null() && (array.kind() != Kind::Array || !array.items().all(Value::is_object))
        {
            return Err(ConversionError::KIND);
        }
        push_length(self.out, array.items().count());
        array.items().try_for_each(|item| {
            self.member(kind, logical_type.item().field(member), item.get(member))
        })
    }

    fn member(&mut self, kind: &Type, logical_type: &LogicalType, value: Option<Value<'_>>) -> Fit {
        match value {
            Some(value) => return self.value(kind, logical_type, value),
            None => self.zero(kind),
        }
        Ok(())
    }

    pub fn map(
        &mut self,
        keys: &Type,
        values: &Type,
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        let (key_meaning, value_meaning) = logical_type.entry();
        opened(value, |map| {
            // Connect writes a map whose keys are not strings as an array of pairs.
            let pair = |pair| match Value::items(pair).collect::<Vec<_>>()[..] {
                [key, value] => Some((key, value)),
                _ => None,
            };
            let entries: Option<Vec<_>> = match map.kind() {
                Kind::Object => map
                    .fields()
                    .map(|field| Some((field.key, field.value)))
                    .collect(),
                Kind::Array => map.items().map(pair).collect(),
                _ => None,
            };
            let entries = entries.ok_or(ConversionError::KIND)?;
            push_length(self.out, entries.len());
            entries.into_iter().try_for_each(|(key, value)| {
                let by_name = matches!(logical_type, LogicalType::Struct(_))
                    .then(|| logical_type.field(&key.text()));
                self.value(keys, key_meaning, key)?;
                self.value(values, by_name.unwrap_or(value_meaning), value)
            })
        })
    }

    pub fn tuple(
        &mut self,
        elements: &[(String, Type)],
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        opened(value, |tuple| match tuple.kind() {
            Kind::Array if tuple.items().count() == elements.len() => elements
                .iter()
                .zip(tuple.items())
                .try_for_each(|((_, kind), item)| self.value(kind, logical_type.item(), item)),
            Kind::Object => {
                if !tuple
                    .fields()
                    .all(|field| elements.iter().any(|(name, _)| field.is(name)))
                {
                    return Err(NO_ELEMENT);
                }
                elements.iter().try_for_each(|(name, kind)| {
                    self.member(kind, logical_type.field(name), tuple.get(name))
                })
            }
            _ => Err(ConversionError::KIND),
        })
    }
}
