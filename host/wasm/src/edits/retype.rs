//! Keeps a schema true of a row that a plugin has edited: a hashed UUID is no longer a UUID.

use std::borrow::Cow;
use wasmhouse_values::json::{Kind, ToJson, Value};
use wasmhouse_values::schema::{Layout, Logical, Schema};

/// More significant digits than this do not survive a Float64.
const FLOAT_DIGITS: usize = 17;

pub struct Edit<'a> {
    /// The name as a JSON string.
    pub key: Value<'a>,
    pub name: Cow<'a, str>,
    pub old: Option<Value<'a>>,
    /// None removes the field.
    pub value: Option<Value<'a>>,
    /// The field whose value and type this one takes.
    pub source: Option<Cow<'a, str>>,
}

impl<'a> Edit<'a> {
    /// The edits that would make `object` from nothing.
    pub fn setting_all(object: Value<'a>) -> Vec<Self> {
        let fields = object.fields();
        fields
            .map(|it| Self {
                key: it.key,
                name: it.name(),
                old: None,
                value: Some(it.value),
                source: None,
            })
            .collect()
    }

    fn schema(&self, row: Option<&Schema>) -> Option<Schema> {
        let field = |name: &str| row?.field(name);
        match &self.source {
            Some(source) => field(source)
                .cloned()
                .or_else(|| follow(None, None, self.value?)),
            None => follow(field(&self.name), self.old, self.value?),
        }
    }
}

/// The schema of a row, or of none, after these edits.
pub fn edited(row: Option<&Schema>, edits: &[Edit<'_>]) -> Schema {
    let mut schema = row
        .cloned()
        .unwrap_or(Schema::new(Layout::Struct(Vec::new())));
    edits
        .iter()
        .for_each(|edit| schema.set_field(&edit.name, edit.schema(row)));
    schema
}

/// The schema of a key with these fields. They are not optional, which keeps NULL out of a sort key.
pub fn key(fields: &[Edit<'_>]) -> Schema {
    let required = |edit: &Edit<'_>| {
        Some((
            edit.name.to_string(),
            Schema {
                optional: false,
                ..edit.schema(None)?
            },
        ))
    };
    Schema::new(Layout::Struct(fields.iter().filter_map(required).collect()))
}

/// Appends text that is equal where `edited` is, and much cheaper to make.
pub fn sign(row: Option<&Schema>, edits: &[Edit<'_>], out: &mut String) {
    for edit in edits {
        out.push_str(edit.key.json());
        if let Some(source) = &edit.source {
            out.push('<');
            source.write_json(out);
        }
        match edit.value.map(|value| (value, value.kind())) {
            None => out.push('-'),
            Some((_, Kind::Null)) => out.push('n'),
            Some((_, Kind::Bool)) => out.push('b'),
            Some((value, Kind::String)) => out.push(if is_decimal(value) { 'd' } else { 's' }),
            Some((value, Kind::Number)) if value.as_i64().is_some() => out.push('i'),
            Some(_) => edit.schema(row).write_json(out),
        }
    }
}

/// The type of a value that was `old`, of the type `before`. None for a null of which nothing is known.
fn follow(before: Option<&Schema>, old: Option<Value<'_>>, value: Value<'_>) -> Option<Schema> {
    // What is unchanged inside a changed value keeps its type.
    let part =
        |before: Option<&Schema>, old: Option<Value<'_>>, value: Value<'_>| match before.zip(old) {
            Some((before, old)) if old.kind() == value.kind() && old.text() == value.text() => {
                Some(before.clone())
            }
            _ => follow(before, old, value),
        };
    let olds = || old.unwrap_or(Value::NULL);
    let layout = match (
        value.kind(),
        before.map(|before| (before.logical(), &before.layout)),
    ) {
        (Kind::Null, _) => {
            return before.map(|before| Schema {
                optional: true,
                ..before.clone()
            });
        }
        (_, Some((Some(Logical::Decimal), _))) if is_decimal(value) => return before.cloned(),
        (Kind::Number, _)
            if value.json().contains('.') && significant_digits(value) > FLOAT_DIGITS =>
        {
            Layout::String
        }
        // JavaScript writes 2.0 as 2.
        (Kind::Number, Some((_, Layout::Float | Layout::Double))) => Layout::Double,
        (Kind::Array, layout) => {
            let before = layout.and_then(|it| {
                if let Layout::Array(items) = it.1 {
                    Some(&**items)
                } else {
                    None
                }
            });
            let mut olds = olds().items();
            Layout::Array(Box::new(common(
                before,
                value
                    .items()
                    .filter_map(|item| part(before, olds.next(), item)),
            )))
        }
        (Kind::Object, Some((_, Layout::Map(keys, before)))) => {
            let olds = by_name(olds());
            let values = value
                .fields()
                .filter_map(|it| part(Some(before), olds.get(&it.name()).copied(), it.value));
            Layout::Map(keys.clone(), Box::new(common(Some(before), values)))
        }
        (Kind::Object, _) => {
            let olds = by_name(olds());
            let fields = value.fields().map(|field| {
                let name = field.name();
                let schema = part(
                    before.and_then(|it| it.field(&name)),
                    olds.get(&name).copied(),
                    field.value,
                );
                (
                    name.into_owned(),
                    schema.unwrap_or(Schema::new(Layout::String)),
                )
            });
            Layout::Struct(fields.collect())
        }
        _ => {
            return Schema::of(value).map(|schema| Schema {
                optional: before.is_none_or(|it| it.optional),
                ..schema
            });
        }
    };
    Some(Schema {
        optional: before.is_none_or(|before| before.optional),
        ..Schema::new(layout)
    })
}

fn by_name(object: Value<'_>) -> std::collections::HashMap<Cow<'_, str>, Value<'_>> {
    object
        .fields()
        .map(|field| (field.name(), field.value))
        .collect()
}

/// One type for the items of an array or a map. A String holds any value.
fn common(before: Option<&Schema>, items: impl Iterator<Item = Schema>) -> Schema {
    let rank = |schema: &Schema| match schema.layout {
        Layout::Int8 | Layout::Int16 | Layout::Int32 | Layout::Int64 if schema.name.is_none() => {
            Some(Layout::Int64)
        }
        Layout::Float | Layout::Double => Some(Layout::Double),
        _ => None,
    };
    let both = |one: Schema, other: Schema| {
        let optional = one.optional || other.optional;
        match (rank(&one), rank(&other)) {
            _ if (&one.layout, &one.name) == (&other.layout, &other.name) => {
                Schema { optional, ..one }
            }
            (Some(Layout::Int64), Some(wider)) | (Some(wider), Some(_)) => Schema {
                optional,
                ..Schema::new(wider)
            },
            _ => Schema {
                optional,
                ..Schema::new(Layout::String)
            },
        }
    };
    items
        .reduce(both)
        .or(before.cloned())
        .unwrap_or(Schema::new(Layout::String))
}

/// Whether it is a number with no exponent, or a string that holds one.
fn is_decimal(value: Value<'_>) -> bool {
    let text = value.escaped().unwrap_or(value.json());
    let text = text.strip_prefix('-').unwrap_or(text);
    text.starts_with(|first: char| first.is_ascii_digit())
        && text
            .splitn(2, '.')
            .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
}

fn significant_digits(number: Value<'_>) -> usize {
    let mantissa = number.json().split(['e', 'E']).next().unwrap_or_default();
    mantissa
        .trim_matches(['-', '0', '.'])
        .bytes()
        .filter(u8::is_ascii_digit)
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_value_gets_a_type_that_holds_it_and_its_unchanged_parts_keep_theirs() {
        let uuid = r#"{"type":"string","optional":false,"name":"io.debezium.data.Uuid"}"#;
        let decimal =
            r#"{"type":"bytes","optional":false,"name":"org.apache.kafka.connect.data.Decimal"}"#;
        let plain = |layout: &str| format!(r#"{{"type":"{layout}","optional":false}}"#);
        let array = |items: &str| format!(r#"{{"type":"array","items":{items},"optional":false}}"#);
        let map = |values: &str| {
            format!(r#"{{"type":"map","keys":{uuid},"values":{values},"optional":false}}"#)
        };
        for (before, old, new, expected) in [
            (uuid.to_owned(), r#""a""#, r#""***""#, plain("string")),
            (
                uuid.to_owned(),
                r#""a""#,
                "null",
                uuid.replace("false", "true"),
            ),
            (
                decimal.to_owned(),
                r#""1.50""#,
                r#""3.00""#,
                decimal.to_owned(),
            ),
            (
                decimal.to_owned(),
                r#""1.50""#,
                r#""1.5x""#,
                plain("string"),
            ),
            (plain("float"), "1.5", "2", plain("double")),
            (
                plain("double"),
                "1.5",
                "0.123456789012345678",
                plain("string"),
            ),
            (array(uuid), r#"["a","b"]"#, r#"["a"]"#, array(uuid)),
            (
                array(uuid),
                r#"["a","b"]"#,
                r#"["a","***"]"#,
                array(&plain("string")),
            ),
            (array(&plain("int32")), "[1]", "[]", array(&plain("int32"))),
            (
                array(&plain("int32")),
                "[1]",
                "[1,2.5]",
                array(&plain("double")),
            ),
            (map(uuid), r#"{"x":"a","y":"b"}"#, r#"{"y":"b"}"#, map(uuid)),
        ] {
            let before = Schema::parse(Value::trusted(&before)).unwrap();
            assert_eq!(
                follow(
                    Some(&before),
                    Some(Value::trusted(old)),
                    Value::trusted(new)
                )
                .to_json(),
                expected,
                "{new}"
            );
        }
    }
}
