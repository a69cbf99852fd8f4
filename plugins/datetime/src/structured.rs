//! Debezium's `time.precision.mode=structured`, in which a time is an object of its parts.

use crate::written::Time;
use std::fmt::Write;
use wasmhouse_sdk::Value;
use wasmhouse_sdk::time::{self, Moment};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Structured {
    Date,
    Time,
    ZonedTime,
    Timestamp,
    ZonedTimestamp,
    Duration,
}

impl Structured {
    pub fn named(schema_name: &str) -> Option<Self> {
        Some(match schema_name.rsplit_once("Structured")?.1 {
            "Date" => Self::Date,
            "Time" => Self::Time,
            "ZonedTime" => Self::ZonedTime,
            "Timestamp" => Self::Timestamp,
            "ZonedTimestamp" => Self::ZonedTimestamp,
            "Duration" => Self::Duration,
            _ => return None,
        })
    }

    pub fn read(self, value: Value<'_>) -> Result<Option<Time>, String> {
        if !value.is_object() {
            return Ok(None);
        }
        if let Some(special) = value.get("specialValue").and_then(Value::escaped) {
            return match special {
                "POSITIVE_INFINITY" | "NEGATIVE_INFINITY" => Ok(Some(Time::Infinity {
                    negative: special.starts_with('N'),
                })),
                _ => Err("which is no time".into()),
            };
        }
        let part = |name: &str| value.get(name).and_then(Value::as_i64).unwrap_or(0);
        let clock = |hours: &str, minutes: &str, seconds: &str| {
            let seconds = i128::from(part(hours)) * 3600
                + i128::from(part(minutes)) * 60
                + i128::from(part(seconds));
            seconds * 1_000_000_000 + i128::from(part("nanos"))
        };
        if self == Self::Duration {
            return Ok(Some(Time::Text(period(
                [part("years"), part("months"), part("days")],
                clock("hours", "minutes", "seconds"),
            ))));
        }
        let nanos = i64::try_from(clock("hour", "minute", "second"))
            .map_err(|_| "which is no time of day")?;
        let offset =
            i32::try_from(part("offsetSeconds")).map_err(|_| "which has no such offset")?;
        // MySQL's zero dates come as they are.
        let days = || {
            days(part("year"), part("month"), part("day")).ok_or("which is no day of the calendar")
        };
        let wall = |days: i64| {
            let of_day = Moment::from_ticks(nanos, 9);
            Moment {
                seconds: days * time::DAY + of_day.seconds,
                ..of_day
            }
        };
        let digits = if nanos % 1000 == 0 { 6 } else { 9 };
        Ok(Some(match self {
            Self::Date => Time::Date(days()?),
            Self::Timestamp => Time::Wall(wall(days()?), digits),
            Self::ZonedTimestamp => Time::Zoned(wall(days()?), digits, offset),
            _ => {
                let mut text = String::new();
                time::push_duration(&mut text, nanos / 10_i64.pow(9 - digits), digits);
                if self == Self::ZonedTime {
                    time::push_offset(&mut text, offset);
                }
                Time::Text(text)
            }
        }))
    }
}

fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let is_plausible =
        year.abs() < 10_000_000 && (1..=12).contains(&month) && (1..=31).contains(&day);
    let days = is_plausible.then(|| time::days_from_date(year, month as u32, day as u32))?;
    (time::date_from_days(days) == (year, month as u32, day as u32)).then_some(days)
}

/// As Debezium writes an interval: `P1Y2M3DT4H5M6.78S`.
fn period([years, months, days]: [i64; 3], nanos: i128) -> String {
    let (seconds, fraction) = (nanos / 1_000_000_000, (nanos % 1_000_000_000).abs());
    let sign = if nanos % 60_000_000_000 < 0 { "-" } else { "" };
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    let mut text = format!(
        "P{years}Y{months}M{days}DT{hours}H{minutes}M{sign}{}",
        (seconds % 60).abs()
    );
    if fraction > 0 {
        let _ = write!(text, ".{}", format!("{fraction:09}").trim_end_matches('0'));
    }
    text + "S"
}
