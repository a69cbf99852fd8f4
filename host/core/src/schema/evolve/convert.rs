//! The SQL that converts a column's stored values to another type, as the source's own ALTER has converted them.
//!
//! ClickHouse's implicit conversion will not do. It makes the float 19.99 the Decimal 19.98, wraps integers around, and
//! turns a NULL into 0. These expressions give the source's value, or fail.

use super::widen::{Leeway, NamedType, Widening, widen};
use crate::record::Shape;
use crate::schema::description::ColumnDescription;
use crate::schema::sql;
use crate::schema::types::Type;

/// The setting without which ClickHouse may read a float's text as the float next to it.
pub const SETTINGS: &str = "precise_float_parsing = 1";

/// The digits of a Decimal256.
const MAX_DIGITS: u32 = 76;
/// Enough digits after the point for all that a float has beyond those that are kept.
const SPARE_DIGITS: u32 = 20;

/// The column's value as a `type_name`. Where no conversion is known to be the source's, it is a [`blank`].
pub fn converted(column: &ColumnDescription, type_name: &str, shape: &Shape) -> String {
    let converter = Converter {
        is_postgres: shape.debezium() == Some("postgresql"),
    };
    let name = sql::name(&column.name);
    converter
        .column(&name, &column.type_name, type_name)
        .unwrap_or_else(|| blank(&format!("{name} as {type_name}")))
}

/// A place for the user to fill in. It is a syntax error until they do.
pub fn blank(what: &str) -> String {
    format!("<fill in: {what}>")
}

struct Converter {
    is_postgres: bool,
}

impl Converter {
    fn column(&self, value: &str, old: &str, new: &str) -> Option<String> {
        let old = NamedType {
            kind: &Type::parse(old, "UTC")?,
            name: old,
        };
        let new = NamedType {
            kind: &Type::parse(new, "UTC")?,
            name: new,
        };
        self.value(value, old, new)
    }

    fn value(&self, value: &str, old: NamedType<'_>, new: NamedType<'_>) -> Option<String> {
        if let (Some(old), Some(new)) = (old.items(), new.items()) {
            let item = self.value("item", old, new)?;
            return Some(format!("arrayMap(item -> {item}, {value})"));
        }
        if !old.kind.is_nullable() {
            return self.present(value, old, new);
        }
        if !new.kind.is_nullable() {
            // This cast fails on a NULL.
            return self.present(&format!("CAST({value} AS {})", old.bare_name()), old, new);
        }
        // A conversion of a Nullable gives NULL where it should fail.
        let present = self.present(&format!("assumeNotNull({value})"), old, new)?;
        Some(format!("if(isNull({value}), NULL, {present})"))
    }

    /// `value` is not Nullable.
    fn present(&self, value: &str, old: NamedType<'_>, new: NamedType<'_>) -> Option<String> {
        let type_name = new.bare_name();
        let checked = |value: &str| format!("accurateCast({value}, {})", sql::text(type_name));
        Some(match (old.kind.without_null(), new.kind.without_null()) {
            (old, new) if old == new => value.to_owned(),
            (old @ (Type::Float32 | Type::Float64), &Type::Decimal { precision, scale }) => {
                let digits = self.float_as_decimal(value, old, precision, scale);
                // A Decimal's halves are rounded away from zero, as both sources round them.
                format!("CAST(round({digits}, {scale}) AS {type_name})")
            }
            // A float's halves are rounded to the even number, as both sources round them.
            (Type::Float32 | Type::Float64, Type::Int(_)) => checked(&format!("round({value})")),
            (Type::Decimal { .. }, Type::Float32 | Type::Float64) => {
                format!("to{type_name}(toString({value}))")
            }
            (Type::Int(_), Type::Float32 | Type::Float64) => format!("to{type_name}({value})"),
            (Type::Int(_), Type::Int(_)) | (Type::String, Type::Uuid) => checked(value),
            // `toString` would leave out the zeros at the end.
            (Type::Decimal { scale, .. }, Type::String) => {
                format!("toDecimalString({value}, {scale})")
            }
            (Type::Int(_) | Type::Uuid | Type::Date32, Type::String) => {
                format!("toString({value})")
            }
            (_, Type::String) => return None,
            _ if holds_every_value(new, old) => format!("CAST({value} AS {type_name})"),
            _ => return None,
        })
    }

    /// The digits that the source takes a float to have, before it rounds them to the column's scale. MySQL takes the
    /// shortest that give the same double. PostgreSQL takes 15, or 6 of a `real`.
    fn float_as_decimal(&self, value: &str, float: &Type, precision: u32, scale: u32) -> String {
        let scale = scale + SPARE_DIGITS.min(MAX_DIGITS - precision);
        let digits = format!("toDecimal256(toString(toFloat64({value})), {scale})");
        if !self.is_postgres {
            return digits;
        }
        let after_first = if *float == Type::Float32 { 5 } else { 14 };
        let exponent = format!("toInt32(floor(log10(greatest(abs({value}), 1e-80))))");
        format!("round({digits}, {after_first} - {exponent})")
    }
}

fn holds_every_value(wide: NamedType<'_>, narrow: NamedType<'_>) -> bool {
    let wide = NamedType {
        kind: wide.kind.without_null(),
        name: wide.bare_name(),
    };
    let narrow = NamedType {
        kind: narrow.kind.without_null(),
        name: narrow.bare_name(),
    };
    widen(wide, narrow, Leeway::SameKind) == Widening::NotNeeded
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::fixtures::Record;
    use insta::assert_snapshot;

    fn conversions(connector: &str, pairs: &[(&str, &str)]) -> String {
        let record = Record::new(&[]).with_connector(connector);
        let mut lines = Vec::new();
        for &(old, new) in pairs {
            let column = ColumnDescription {
                name: "v".into(),
                type_name: old.into(),
                ..Default::default()
            };
            lines.push(converted(&column, new, &record.shape));
        }
        lines.join("\n")
    }

    #[test]
    fn a_float_becomes_a_decimal_by_its_digits() {
        let pair = [("Float64", "Decimal(10, 2)")];
        assert_snapshot!(conversions("mysql", &pair), @"CAST(round(toDecimal256(toString(toFloat64(`v`)), 22), 2) AS Decimal(10, 2))");
        assert_snapshot!(conversions("postgresql", &pair), @"CAST(round(round(toDecimal256(toString(toFloat64(`v`)), 22), 14 - toInt32(floor(log10(greatest(abs(`v`), 1e-80))))), 2) AS Decimal(10, 2))");
    }

    #[test]
    fn a_conversion_keeps_nulls_or_fails_and_is_never_guessed() {
        let pairs = [
            ("Nullable(Float64)", "Nullable(Int32)"),
            ("Nullable(Int32)", "Int64"),
            ("Array(Decimal(7, 2))", "Array(Float64)"),
            ("Decimal(38, 2)", "String"),
            ("Date32", "DateTime64(6, 'UTC')"),
            ("DateTime64(6, 'UTC')", "Int64"),
        ];
        assert_snapshot!(conversions("mysql", &pairs), @r"
        if(isNull(`v`), NULL, accurateCast(round(assumeNotNull(`v`)), 'Int32'))
        accurateCast(CAST(`v` AS Int32), 'Int64')
        arrayMap(item -> toFloat64(toString(item)), `v`)
        toDecimalString(`v`, 2)
        CAST(`v` AS DateTime64(6, 'UTC'))
        <fill in: `v` as Int64>
        ");
    }
}
