//! The ways that a time can be written in a record.

use crate::producer::Producer;
use crate::structured::Structured;
use crate::written::Time;
use crate::zone::Zone;
use jiff::fmt::strtime::BrokenDownTime;
use wasmhouse_sdk::json::Field;
use wasmhouse_sdk::schema::{Layout, Logical, Schema, TIME_PRECISION};
use wasmhouse_sdk::time::{self, DAY, Moment, Unit};
use wasmhouse_sdk::{Result, Value};

#[derive(Clone)]
pub enum Reading {
    Days,
    /// A wall-clock time, counted as if it were UTC.
    Ticks(Unit),
    /// A true instant, which no time zone shifts.
    Instant(Unit),
    SinceMidnight(Unit),
    /// An integer of no stated unit, bound for a column with this many digits after the second.
    Bare(u32),
    /// A wall-clock time with a `Z` that it does not mean.
    IsoWall,
    Pattern(String),
    Structured(Structured),
}

impl Reading {
    /// From an entry of the `fields` option.
    pub fn named(entry: Field<'_>) -> Result<Self> {
        Ok(match &*entry.value.text() {
            "days" => Self::Days,
            "seconds" => Self::Ticks(Unit::Seconds),
            "millis" => Self::Ticks(Unit::Millis),
            "micros" => Self::Ticks(Unit::Micros),
            "nanos" => Self::Ticks(Unit::Nanos),
            pattern if pattern.contains('%') => Self::Pattern(pattern.to_owned()),
            _ => {
                let forms = "\"days\", \"seconds\", \"millis\", \"micros\", \"nanos\" or a pattern such as \"%d/%m/%Y\"";
                return Err(format!(
                    "fields gives {} the unit {}; use {forms}",
                    entry.key, entry.value
                )
                .into());
            }
        })
    }

    pub fn declared(schema: &Schema, zone: &Zone, producer: Producer) -> Option<Self> {
        match schema.logical()? {
            Logical::Timestamp(unit) if producer.means_instant(schema) => Some(Self::Instant(unit)),
            Logical::Date => Some(Self::Days),
            Logical::Timestamp(unit) => Some(Self::Ticks(unit)),
            Logical::Time(unit) => Some(Self::SinceMidnight(unit)),
            Logical::IsoTimestamp if zone.is_set() => Some(Self::IsoWall),
            Logical::Structured => Structured::named(schema.name.as_deref()?).map(Self::Structured),
            _ => None,
        }
    }

    /// Makes a schema say what this reading writes.
    pub fn describe(&self, schema: &mut Schema, zone: &Zone) {
        if let Layout::Array(items) = &mut schema.layout {
            return self.describe(items, zone);
        }
        let timestamp = if zone.is_set() {
            "ZonedTimestamp"
        } else {
            "IsoTimestamp"
        };
        let (name, digits) = match self {
            Self::Days | Self::Structured(Structured::Date) => ("IsoDate", None),
            Self::Structured(Structured::Time) => ("IsoTime", None),
            Self::Structured(Structured::ZonedTime) => ("ZonedTime", None),
            Self::Structured(Structured::Timestamp) => (timestamp, None),
            Self::Structured(Structured::ZonedTimestamp) => ("ZonedTimestamp", None),
            Self::Structured(Structured::Duration) => ("Interval", None),
            Self::Ticks(unit) => (timestamp, Some(unit.digits())),
            Self::Instant(unit) => ("ZonedTimestamp", Some(unit.digits())),
            Self::SinceMidnight(unit) => ("IsoTime", Some(unit.digits())),
            Self::Pattern(pattern) if pattern.contains('z') || pattern.contains("%s") => {
                ("ZonedTimestamp", None)
            }
            Self::Pattern(pattern) if !pattern.contains(['H', 'I', 'T', 'R', 'k', 'l']) => {
                ("IsoDate", None)
            }
            Self::Bare(_) | Self::IsoWall | Self::Pattern(_) => (timestamp, None),
        };
        schema.layout = Layout::String;
        schema.name = Some(format!("io.debezium.time.{name}"));
        let default = schema
            .default
            .take()
            .and_then(|default| self.read(Value::trusted(&default)).ok().flatten());
        if let Some(default) = default {
            default.write(zone, schema.default.insert(String::new()));
        }
        schema
            .parameters
            .extend(digits.map(|digits| (TIME_PRECISION.to_owned(), digits.to_string())));
    }

    /// None leaves the value as it is, for the host to store or refuse.
    pub fn read(&self, value: Value<'_>) -> std::result::Result<Option<Time>, String> {
        let integer = || {
            value
                .escaped()
                .map_or_else(|| value.as_i64(), |text| text.parse().ok())
        };
        Ok(match self {
            Self::Days => integer()
                .filter(|&days| i32::try_from(days).is_ok())
                .map(|days| {
                    time::infinite_days(days)
                        .map_or(Time::Date(days), |negative| Time::Infinity { negative })
                }),
            Self::Ticks(unit) => match integer() {
                Some(ticks) => Some(match time::infinite_ticks(ticks) {
                    Some(negative) => Time::Infinity { negative },
                    None => Time::Wall(Moment::from_ticks(ticks, unit.digits()), unit.digits()),
                }),
                None => fractional(value, *unit)?,
            },
            Self::Instant(unit) => match Self::Ticks(*unit).read(value)? {
                Some(Time::Wall(moment, digits)) => Some(Time::Zoned(moment, digits, 0)),
                other => other,
            },
            Self::SinceMidnight(unit) => {
                integer().map(|ticks| Time::SinceMidnight(ticks, unit.digits()))
            }
            Self::Bare(digits) => {
                let finite = value
                    .as_i64()
                    .filter(|&number| time::infinite_ticks(number).is_none());
                finite
                    .and_then(|number| Moment::from_bare_integer(number, *digits))
                    .map(|it| Time::Wall(it, *digits))
            }
            Self::IsoWall => {
                let written = value.escaped().and_then(time::parse_date_time);
                written.map(|written| Time::Wall(written.wall, needed_digits(written.wall)))
            }
            Self::Structured(structured) => structured.read(value)?,
            Self::Pattern(pattern) => {
                Some(by_pattern(pattern, &value.text()).map_err(|error| {
                    format!("which does not match \"{pattern}\" in datetime.fields: {error}")
                })?)
            }
        })
    }
}

fn needed_digits(moment: Moment) -> u32 {
    [0, 3, 6]
        .into_iter()
        .find(|digits| moment.nanos.is_multiple_of(10_u32.pow(9 - digits)))
        .unwrap_or(9)
}

/// Reads a count such as `1710504000.25` without passing through a float.
fn fractional(value: Value<'_>, unit: Unit) -> std::result::Result<Option<Time>, String> {
    let text = value.escaped().unwrap_or(value.json());
    let finer = (9 - unit.digits()) as usize;
    let nanos = text
        .split_once('.')
        .filter(|(_, fraction)| fraction.bytes().all(|byte| byte.is_ascii_digit()));
    let nanos = nanos.and_then(|(whole, fraction)| {
        format!("{whole}{fraction:0<finer$.finer$}")
            .parse::<i128>()
            .ok()
    });
    let seconds = nanos.and_then(|nanos| i64::try_from(nanos.div_euclid(1_000_000_000)).ok());
    match seconds.zip(nanos) {
        Some((seconds, nanos)) => {
            let moment = Moment {
                seconds,
                nanos: nanos.rem_euclid(1_000_000_000) as u32,
            };
            Ok(Some(Time::Wall(moment, needed_digits(moment))))
        }
        // Left alone, a number would be read in the column's unit instead of the stated one.
        None if value.as_f64().is_some() => {
            Err("which is too large for a time, or has an exponent".to_owned())
        }
        None => Ok(None),
    }
}

fn by_pattern(pattern: &str, text: &str) -> std::result::Result<Time, jiff::Error> {
    let parsed = BrokenDownTime::parse(pattern, text)?;
    let moment = |seconds: i64, nanos: i32| {
        let nanos = Moment::from_ticks(nanos.into(), 9);
        Moment {
            seconds: seconds + nanos.seconds,
            nanos: nanos.nanos,
        }
    };
    if let Some(instant) = parsed.timestamp() {
        let moment = moment(instant.as_second(), instant.subsec_nanosecond());
        return Ok(Time::Zoned(moment, needed_digits(moment), 0));
    }
    let date = parsed.to_date()?;
    let days = time::days_from_date(date.year().into(), date.month() as u32, date.day() as u32);
    if parsed.hour().is_none() {
        return Ok(Time::Date(days));
    }
    let clock = parsed.to_time()?;
    let of_day =
        i64::from(clock.hour()) * 3600 + i64::from(clock.minute()) * 60 + i64::from(clock.second());
    let wall = moment(days * DAY + of_day, clock.subsec_nanosecond());
    let offset = if parsed.iana_time_zone().is_some() {
        Some(parsed.to_zoned_datetime()?.offset())
    } else {
        parsed.offset()
    };
    Ok(match offset {
        Some(offset) => Time::Zoned(wall, needed_digits(wall), offset.seconds()),
        None => Time::Wall(wall, needed_digits(wall)),
    })
}
