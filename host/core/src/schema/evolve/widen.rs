//! The type that a column has to become to hold the values of another type as well as its own.

use crate::schema::ddl::decimal_type;
use crate::schema::sql;
use crate::schema::types::{Int, Type};

#[derive(Debug, PartialEq, Eq)]
pub enum Widening {
    /// The column is left as it is.
    NotNeeded,
    /// The name of the wider type.
    To(String),
    Impossible,
}

/// How far a column's type may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leeway {
    /// For a user's table: an integer stays an integer, and a date stays a date.
    SameKind,
    /// For a created table: an integer may also become a Decimal, a float or a String, and so on.
    AnyKind,
}

/// A type with its name. The name has what [`Type`] leaves out: LowCardinality, and how a time zone is spelled.
#[derive(Clone, Copy)]
pub struct NamedType<'a> {
    pub kind: &'a Type,
    pub name: &'a str,
}

impl<'a> NamedType<'a> {
    pub fn items(self) -> Option<Self> {
        let Type::Array(kind) = self.kind.without_null() else {
            return None;
        };
        let name = argument_of("Array", self.name).unwrap_or(self.name);
        Some(Self { kind, name })
    }

    /// The name without LowCardinality and Nullable.
    pub fn bare_name(self) -> &'a str {
        let name = argument_of("LowCardinality", self.name).unwrap_or(self.name);
        argument_of("Nullable", name).unwrap_or(name)
    }

    fn is_low_cardinality(self) -> bool {
        argument_of("LowCardinality", self.name).is_some()
    }
}

/// `T`, if `name` is `wrapper(T)`.
fn argument_of<'a>(wrapper: &str, name: &'a str) -> Option<&'a str> {
    let (family, arguments) = sql::call(name);
    match arguments.as_slice() {
        [argument] if family == wrapper => Some(argument),
        _ => None,
    }
}

pub fn widen(has: NamedType<'_>, needs: NamedType<'_>, leeway: Leeway) -> Widening {
    if let (Some(has), Some(needs)) = (has.items(), needs.items()) {
        return match widen(has, needs, leeway) {
            Widening::To(items) => Widening::To(format!("Array({items})")),
            other => other,
        };
    }
    // What is inside a Map or a Tuple is never widened. Each value is checked when it is encoded.
    if matches!(
        (has.kind.without_null(), needs.kind.without_null()),
        (Type::Map(..), Type::Map(..)) | (Type::Tuple(_), Type::Tuple(_))
    ) {
        return Widening::NotNeeded;
    }
    match widen_bare(has, needs, leeway) {
        Widening::NotNeeded if needs.kind.is_nullable() && !has.kind.is_nullable() => {
            let nullable = format!("Nullable({})", has.bare_name());
            if has.is_low_cardinality() {
                Widening::To(format!("LowCardinality({nullable})"))
            } else {
                Widening::To(nullable)
            }
        }
        Widening::To(wider) if has.kind.is_nullable() || needs.kind.is_nullable() => {
            Widening::To(format!("Nullable({wider})"))
        }
        other => other,
    }
}

/// Ignores whether either type is Nullable.
fn widen_bare(has: NamedType<'_>, needs: NamedType<'_>, leeway: Leeway) -> Widening {
    let old = has.kind.without_null();
    let new = needs.kind.without_null();
    if is_wide_enough(old, new) {
        return Widening::NotNeeded;
    }
    let as_needed = Widening::To(needs.bare_name().to_owned());
    match (old, new) {
        (Type::Int(old), Type::Int(new)) if old.signed == new.signed => as_needed,
        (Type::Time { .. }, Type::Time { .. })
        | (Type::Float32, Type::Float64)
        | (Type::Date, Type::Date32) => as_needed,
        (
            Type::DateTime { .. },
            Type::DateTime {
                digits: Some(digits),
                ..
            },
        ) => Widening::To(date_time_in_zone_of(has, *digits)),
        // A DateTime has only the years 1970 to 2106.
        (Type::DateTime { .. }, Type::Date32) => Widening::To(date_time_in_zone_of(has, 0)),
        (Type::Decimal { .. }, Type::Int(_) | Type::Decimal { .. }) => {
            widen_to_decimal(old, new, leeway)
        }
        // No type holds both every Float64 and every 64-bit integer. The column keeps its fractions, and the encoder
        // refuses each integer that it would round.
        (Type::Float64, Type::Int(_)) => Widening::NotNeeded,

        // The rest change the kind of the column.
        _ if leeway == Leeway::SameKind => Widening::Impossible,
        (Type::Int(_), Type::Int(_) | Type::Decimal { .. }) => widen_to_decimal(old, new, leeway),
        (Type::Array(_) | Type::Map(..) | Type::Tuple(_), _) => Widening::Impossible,
        (_, Type::String) | (Type::Bool, Type::Int(_)) | (Type::Date32, Type::DateTime { .. }) => {
            as_needed
        }
        // Float64 holds every 32-bit integer exactly, but not every 64-bit one.
        (Type::Int(Int { bytes: ..=4, .. }), Type::Float32 | Type::Float64) => {
            Widening::To("Float64".into())
        }
        _ => Widening::Impossible,
    }
}

fn is_wide_enough(old: &Type, new: &Type) -> bool {
    match (old, new) {
        (Type::String, _)
        | (Type::Int(_), Type::Bool)
        | (Type::Float64, Type::Float32 | Type::Int(Int { bytes: ..=4, .. })) => true,
        (Type::DateTime { digits, .. }, Type::Date32) => digits.is_some(),
        (Type::Int(old), Type::Int(new)) if old.signed == new.signed => old.bytes >= new.bytes,
        (Type::Int(old), Type::Int(new)) => old.signed && old.bytes > new.bytes,
        (
            Type::DateTime { digits: old, .. },
            Type::DateTime {
                digits: Some(new), ..
            },
        ) => old.is_some_and(|old| old >= *new),
        (Type::Time { digits: old }, Type::Time { digits: new }) => old >= new,
        _ => old == new,
    }
}

/// A DateTime64 that keeps the column's time zone, if it names one.
fn date_time_in_zone_of(column: NamedType<'_>, digits: u32) -> String {
    let (_, arguments) = sql::call(column.bare_name());
    match arguments.iter().find(|argument| argument.starts_with('\'')) {
        Some(zone) => format!("DateTime64({digits}, {zone})"),
        None => format!("DateTime64({digits})"),
    }
}

fn widen_to_decimal(old: &Type, new: &Type, leeway: Leeway) -> Widening {
    let (Some(old), Some(new)) = (Digits::of(old), Digits::of(new)) else {
        return Widening::Impossible;
    };
    if old.whole >= new.whole && old.scale >= new.scale {
        return Widening::NotNeeded;
    }
    let wider = decimal_type(old.whole.max(new.whole), old.scale.max(new.scale));
    if wider == "String" && leeway == Leeway::SameKind {
        return Widening::Impossible;
    }
    Widening::To(wider)
}

/// The most decimal digits that a number has before and after its point.
struct Digits {
    whole: i64,
    scale: i64,
}

impl Digits {
    fn of(kind: &Type) -> Option<Self> {
        match *kind {
            Type::Int(Int { bytes, signed }) => {
                let bits = bytes as u32 * 8 - u32::from(signed);
                let whole = (f64::from(bits) * std::f64::consts::LOG10_2).ceil() as i64;
                Some(Self { whole, scale: 0 })
            }
            Type::Decimal { precision, scale } => Some(Self {
                whole: i64::from(precision - scale),
                scale: i64::from(scale),
            }),
            _ => None,
        }
    }
}
