//! Dates, times and durations. Only fractions of a second finer than the column are cut.

use super::number::Number;
use super::value::Writer;
use super::{ConversionError, Fit};
use crate::config::OutOfRange;
use crate::schema::logical_type::LogicalType;
use crate::schema::types::Type;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use std::ops::RangeInclusive;
use wasmhouse_values::json::Value;
use wasmhouse_values::time::{self, DAY, Moment, Written};

pub const OUT_OF_RANGE: ConversionError = ConversionError {
    why: "is outside the range of",
    help: "use a wider type (Date32, DateTime64), set out_of_range = \"clamp\" or \"null\" under [tables], or if it \
           is a number in another unit, name that in `fields` under [datetime]",
};
const AMBIGUOUS: ConversionError = ConversionError {
    why: "lands within 60 days of 1970, and so may be in another unit than that of",
    help: "name its unit in `fields` under [datetime], or turn schemas on",
};
const NO_TIME: ConversionError = ConversionError {
    why: "is no date or time for",
    help: "if it is one in a form other than ISO 8601, give its pattern in `fields` under [datetime]",
};
const HAS_TIME_OF_DAY: ConversionError = ConversionError {
    why: "has a time of day, which would be lost in",
    help: "make the column a DateTime64",
};

/// In days from 1970: the years 1900 to 2299, and 0 to 9999.
const NARROW: RangeInclusive<i64> = -25_567..=120_529;
const WIDE: RangeInclusive<i64> = -719_528..=2_932_896;

/// A time as a record gives it.
enum Given {
    /// With its offset, or without one for the column's zone to count.
    Written(Written),
    Infinity {
        negative: bool,
    },
}

fn utc(wall: Moment) -> Given {
    Given::Written(Written {
        wall,
        offset: Some(0),
    })
}

/// `bare` is the unit of a number that nothing else explains: digits after the second, or None for days.
#[inline(always)]
fn given(
    logical_type: &LogicalType,
    value: Value<'_>,
    bare: Option<u32>,
) -> Result<Given, ConversionError> {
    // Most are a plain count, or ISO text with no escape.
    match value.escaped() {
        None if let Some(number) = value.as_i64() => counted(logical_type, number, bare),
        Some(text) if let Some(written) = time::parse_date_time(text) => {
            Ok(Given::Written(written))
        }
        _ => given_otherwise(logical_type, value, bare),
    }
}

#[cold]
fn given_otherwise(
    logical_type: &LogicalType,
    value: Value<'_>,
    bare: Option<u32>,
) -> Result<Given, ConversionError> {
    let text = value.text();
    if let Some(written) = value.escaped().and_then(|_| time::parse_date_time(&text)) {
        return Ok(Given::Written(written));
    }
    if let Some(sign) = text
        .strip_suffix("infinity")
        .filter(|sign| matches!(*sign, "" | "-" | "+"))
    {
        return Ok(Given::Infinity {
            negative: sign == "-",
        });
    }
    // A string of digits may be 20240315 or a year, so it counts as a number only where a schema gives the unit.
    if value.escaped().is_some()
        && !matches!(logical_type, LogicalType::Days | LogicalType::Ticks(_))
        && text.len() < 9
    {
        return Err(NO_TIME);
    }
    let number = match text.parse::<i64>() {
        Ok(number) => number,
        Err(_) => {
            let number = Number::parse(&text).map_err(|_| NO_TIME)?;
            let size =
                i64::try_from(number.scaled(0).map_err(|_| NO_TIME)?).map_err(|_| OUT_OF_RANGE)?;
            if number.negative { -size } else { size }
        }
    };
    counted(logical_type, number, bare)
}

#[inline(always)]
fn counted(
    logical_type: &LogicalType,
    number: i64,
    bare: Option<u32>,
) -> Result<Given, ConversionError> {
    let (digits, stated) = match logical_type {
        LogicalType::Days => (None, true),
        LogicalType::Ticks(unit) => (Some(unit.digits()), true),
        LogicalType::SinceMidnight(_) => return Err(ConversionError::KIND),
        _ => (bare, false),
    };
    let infinite = if digits.is_some() {
        time::infinite_ticks(number)
    } else {
        time::infinite_days(number)
    };
    Ok(match (infinite, digits) {
        (Some(negative), _) => Given::Infinity { negative },
        (None, None) => Given::Written(Written {
            wall: Moment {
                seconds: number.saturating_mul(DAY),
                nanos: 0,
            },
            offset: None,
        }),
        (None, Some(digits)) if stated => utc(Moment::from_ticks(number, digits)),
        (None, Some(digits)) => utc(Moment::from_bare_integer(number, digits).ok_or(AMBIGUOUS)?),
    })
}

/// The ISO text of a count whose unit a schema gives.
pub fn as_text(logical_type: &LogicalType, value: Value<'_>) -> Option<String> {
    let number = value.as_i64()?;
    let mut text = String::new();
    match logical_type {
        LogicalType::Days => time::push_date(&mut text, i32::try_from(number).ok()?.into()),
        LogicalType::SinceMidnight(unit) => time::push_duration(&mut text, number, unit.digits()),
        LogicalType::Ticks(unit) => {
            time::push_date_time(
                &mut text,
                Moment::from_ticks(number, unit.digits()),
                unit.digits(),
            );
            text.push('Z');
        }
        _ => return None,
    }
    Some(text)
}

/// In a gap or an overlap, the offset before the change counts.
fn offset_in(zone: &TimeZone, wall: i64) -> i32 {
    let nearest = if wall < 0 {
        jiff::Timestamp::MIN
    } else {
        jiff::Timestamp::MAX
    };
    let digits = Offset::UTC.to_datetime(jiff::Timestamp::from_second(wall).unwrap_or(nearest));
    match zone.to_ambiguous_timestamp(digits).offset() {
        AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { before: offset, .. } => offset.seconds(),
    }
}

impl Writer<'_> {
    #[inline(always)]
    fn within(&mut self, number: i128, range: RangeInclusive<i128>, bytes: usize) -> Fit {
        let clamped = number.clamp(*range.start(), *range.end());
        if clamped != number {
            if self.rules.out_of_range != OutOfRange::Clamp {
                return Err(OUT_OF_RANGE);
            }
            self.seen.dates_replaced += 1;
        }
        self.low_bytes((clamped as i64).to_le_bytes(), bytes);
        Ok(())
    }

    pub fn date(&mut self, kind: &Type, logical_type: &LogicalType, value: Value<'_>) -> Fit {
        let days = match given(logical_type, value, None)? {
            Given::Infinity { negative } => infinity(negative),
            Given::Written(Written { wall, .. })
                if wall.seconds.unsigned_abs() >= i64::MAX as u64 =>
            {
                wall.seconds.into()
            }
            Given::Written(Written { wall, .. }) if wall.seconds % DAY != 0 || wall.nanos != 0 => {
                return Err(HAS_TIME_OF_DAY);
            }
            Given::Written(Written { wall, .. }) => (wall.seconds / DAY).into(),
        };
        if *kind == Type::Date {
            return self.within(days, 0..=u16::MAX.into(), 2);
        }
        let range = if self.rules.server.wide_dates {
            WIDE
        } else {
            NARROW
        };
        self.within(days, (*range.start()).into()..=(*range.end()).into(), 4)
    }

    pub fn date_time(
        &mut self,
        digits: Option<u32>,
        zone: Option<&TimeZone>,
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        let places = digits.unwrap_or(0);
        let ticks = match given(logical_type, value, Some(places))? {
            Given::Infinity { negative } => infinity(negative),
            Given::Written(Written { wall, offset }) => {
                if zone.is_some() {
                    let bare = *logical_type == LogicalType::Unknown
                        && self.rules.debezium
                        && value.escaped().is_none();
                    self.seen.wall_clock_in_zone |= bare
                        || matches!(logical_type, LogicalType::WallText | LogicalType::Ticks(_));
                }
                let offset = offset
                    .or_else(|| Some(offset_in(zone?, wall.seconds)))
                    .unwrap_or(0);
                Moment {
                    seconds: wall.seconds.saturating_sub(offset.into()),
                    ..wall
                }
                .ticks(places)
            }
        };
        if digits.is_none() {
            return self.within(ticks, 0..=u32::MAX.into(), 4);
        }
        let days = if self.rules.server.wide_times {
            WIDE
        } else {
            NARROW
        };
        let midnight = |day: i64| {
            Moment {
                seconds: day * DAY,
                nanos: 0,
            }
            .ticks(places)
        };
        let range = midnight(*days.start()).max(i64::MIN.into())
            ..=(midnight(days.end() + 1) - 1).min(i64::MAX.into());
        self.within(ticks, range, 8)
    }

    pub fn time(
        &mut self,
        digits: Option<u32>,
        logical_type: &LogicalType,
        value: Value<'_>,
    ) -> Fit {
        let places = digits.unwrap_or(0);
        let nanos = match (value.as_i64(), logical_type) {
            (Some(_), LogicalType::Days | LogicalType::Ticks(_)) => {
                return Err(ConversionError::KIND);
            }
            (Some(ticks), LogicalType::SinceMidnight(unit)) => {
                Moment::from_ticks(ticks, unit.digits()).ticks(9)
            }
            (Some(ticks), _) => Moment::from_ticks(ticks, places).ticks(9),
            (None, _) => match time::parse_duration(&value.text()).ok_or(NO_TIME)? {
                (nanos, None | Some(0)) => nanos,
                _ => {
                    return Err(ConversionError {
                        why: "has an offset, which would be lost in",
                        help: "make the column a String",
                    });
                }
            },
        };
        if nanos.abs() >= 1000 * 3600 * 1_000_000_000 {
            return Err(ConversionError {
                why: "is 1,000 hours or more, outside the range of",
                help: "make the column a String",
            });
        }
        let ticks = (nanos / 10_i128.pow(9 - places)) as i64;
        self.out
            .extend_from_slice(&ticks.to_le_bytes()[..if digits.is_some() { 8 } else { 4 }]);
        Ok(())
    }
}

fn infinity(negative: bool) -> i128 {
    if negative { i128::MIN } else { i128::MAX }
}
