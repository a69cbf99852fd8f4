//! A time that has been read, and the ISO text that it becomes.

use crate::zone::Zone;
use wasmhouse_sdk::time::{self, Moment};

pub enum Time {
    Date(i64),
    Wall(Moment, u32),
    Zoned(Moment, u32, i32),
    SinceMidnight(i64, u32),
    Infinity {
        negative: bool,
    },
    /// Text that needs no escapes.
    Text(String),
}

impl Time {
    /// Appends the time as a JSON string.
    pub fn write(&self, zone: &Zone, out: &mut String) {
        let mut zoned = |wall: Moment, digits: u32, offset: i32| {
            out.push('"');
            time::push_date_time(out, wall, digits);
            time::push_offset(out, offset);
        };
        match *self {
            Self::Wall(wall, digits) => zoned(wall, digits, zone.offset_at(wall.seconds)),
            Self::Zoned(wall, digits, offset) => zoned(wall, digits, offset),
            Self::Date(days) => {
                out.push('"');
                time::push_date(out, days);
            }
            Self::SinceMidnight(ticks, digits) => {
                out.push('"');
                time::push_duration(out, ticks, digits);
            }
            Self::Text(ref text) => out.extend(["\"", text]),
            Self::Infinity { negative } => out.push_str(if negative {
                "\"-infinity"
            } else {
                "\"infinity"
            }),
        }
        out.push('"');
    }
}
