//! The proleptic Gregorian calendar and its ISO text, for any year.
//! PostgreSQL has years before 1 and after 9999, which date libraries refuse.

pub const DAY: i64 = 86_400;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    /// Digits after a second's point.
    pub fn digits(self) -> u32 {
        self as u32 * 3
    }
}

/// A point on a clock, from 1970 or from midnight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub seconds: i64,
    /// After `seconds`, even where those are negative.
    pub nanos: u32,
}

const POWERS: [u32; 10] = [
    1,
    10,
    100,
    1_000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
    1_000_000_000,
];

impl Moment {
    /// From a count of ticks that have `digits` digits after a second's point.
    #[inline]
    pub fn from_ticks(ticks: i64, digits: u32) -> Self {
        let per_second = i64::from(POWERS[digits as usize]);
        let nanos = ticks.rem_euclid(per_second) as u32 * POWERS[9 - digits as usize];
        Self {
            seconds: ticks.div_euclid(per_second),
            nanos,
        }
    }

    /// As ticks, with finer digits cut.
    #[inline]
    pub fn ticks(self, digits: u32) -> i128 {
        i128::from(self.seconds) * i128::from(POWERS[digits as usize])
            + i128::from(self.nanos / POWERS[9 - digits as usize])
    }

    /// Reads an integer of no stated unit that is bound for a time column with `digits` digits.
    /// None where it may as well be a recent time in a coarser unit.
    #[inline]
    pub fn from_bare_integer(number: i64, digits: u32) -> Option<Self> {
        if digits == 0 {
            // As seconds, this is past the year 5000; as milliseconds, it is 1973.
            const TOO_LARGE_FOR_SECONDS: u64 = 100_000_000_000;
            return Some(Self::from_ticks(
                number,
                if number.unsigned_abs() < TOO_LARGE_FOR_SECONDS {
                    0
                } else {
                    3
                },
            ));
        }
        let moment = Self::from_ticks(number, digits);
        (number == 0 || moment.seconds.abs() >= 60 * DAY).then_some(moment)
    }
}

/// For the counts that Debezium sends for PostgreSQL's `infinity` and `-infinity`, whether it is the negative one.
#[inline]
pub fn infinite_ticks(ticks: i64) -> Option<bool> {
    matches!(
        ticks,
        i64::MAX | i64::MIN | 9_223_372_036_825_200_000 | -9_223_372_036_832_400_000
    )
    .then_some(ticks < 0)
}

/// Likewise for dates, where a snapshot and the stream each have their own pair.
#[inline]
pub fn infinite_days(days: i64) -> Option<bool> {
    match days {
        -622_191_234 | -2_147_472_692 => Some(false),
        -625_821_272 | -2_147_472_691 => Some(true),
        _ => None,
    }
}

/// Days from 1970. The arithmetic counts years from March, which puts the leap day last.
pub fn days_from_date(year: i64, month: u32, day: u32) -> i64 {
    let (year, month) = if month <= 2 {
        (year - 1, month + 9)
    } else {
        (year, month - 3)
    };
    let year_of_era = year.rem_euclid(400);
    let day_of_year = i64::from((153 * month + 2) / 5 + day) - 1;
    year.div_euclid(400) * 146_097 + year_of_era * 365 + year_of_era / 4 - year_of_era / 100
        + day_of_year
        - 719_468
}

pub fn date_from_days(days: i64) -> (i64, u32, u32) {
    let days = days + 719_468;
    let day_of_era = days.rem_euclid(146_097) as u32;
    let year_of_era =
        (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let from_march = (5 * day_of_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    let year = days.div_euclid(146_097) * 400 + i64::from(year_of_era) + i64::from(month <= 2);
    (year, month, day_of_year - (153 * from_march + 2) / 5 + 1)
}

fn days_in_month(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// ASCII text in the making, to be appended at once: that is much cheaper than character by character.
struct Text {
    bytes: [u8; 48],
    length: usize,
}

impl Text {
    #[inline(always)]
    fn push_to(out: &mut String, write: impl FnOnce(&mut Self)) {
        let mut text = Self {
            bytes: [0; 48],
            length: 0,
        };
        write(&mut text);
        let end = out.len() + text.length;
        // SAFETY: `put` alone writes the bytes, and only ASCII. A copy of a fixed length needs no call.
        out.push_str(unsafe { str::from_utf8_unchecked(&text.bytes) });
        out.truncate(end);
    }

    #[inline(always)]
    fn put(&mut self, at: usize, byte: u8) {
        self.bytes[at] = byte & 0x7f;
    }

    #[inline(always)]
    fn mark(&mut self, byte: u8) {
        self.put(self.length, byte);
        self.length += 1;
    }

    #[inline(always)]
    fn pair(&mut self, number: u32) {
        self.mark(b'0' + (number / 10 % 10) as u8);
        self.mark(b'0' + (number % 10) as u8);
    }

    #[inline(always)]
    fn pair_after(&mut self, separator: u8, number: u32) {
        self.mark(separator);
        self.pair(number);
    }

    fn padded(&mut self, mut number: u64, width: usize) {
        let start = self.length;
        self.length += width.max(number.checked_ilog10().unwrap_or(0) as usize + 1);
        for at in (start..self.length).rev() {
            self.put(at, b'0' + (number % 10) as u8);
            number /= 10;
        }
    }

    #[inline(always)]
    fn date(&mut self, days: i64) {
        let (year, month, day) = date_from_days(days);
        if let Ok(year @ ..=9999) = u32::try_from(year) {
            self.pair(year / 100);
            self.pair(year);
        } else {
            self.mark(if year < 0 { b'-' } else { b'+' });
            self.padded(year.unsigned_abs(), 4);
        }
        self.pair_after(b'-', month);
        self.pair_after(b'-', day);
    }

    #[inline(always)]
    fn minutes(&mut self, seconds: u32, nanos: u32, digits: u32) {
        self.pair_after(b':', seconds / 60 % 60);
        self.pair_after(b':', seconds % 60);
        if digits > 0 {
            self.mark(b'.');
            self.padded(
                (nanos / POWERS[9 - digits as usize]).into(),
                digits as usize,
            );
        }
    }
}

/// `2024-03-15`, with a sign on a year outside 0 to 9999.
pub fn push_date(out: &mut String, days: i64) {
    Text::push_to(out, |text| text.date(days));
}

/// `2024-03-15T12:00:00.000`, with no zone.
pub fn push_date_time(out: &mut String, moment: Moment, digits: u32) {
    let of_day = moment.seconds.rem_euclid(DAY) as u32;
    Text::push_to(out, |text| {
        text.date(moment.seconds.div_euclid(DAY));
        text.pair_after(b'T', of_day / 3600);
        text.minutes(of_day, moment.nanos, digits);
    });
}

/// `-838:59:59`, with a fraction only where there is one.
pub fn push_duration(out: &mut String, ticks: i64, digits: u32) {
    let Moment { seconds, nanos } = Moment::from_ticks(ticks.saturating_abs(), digits);
    Text::push_to(out, |text| {
        if ticks < 0 {
            text.mark(b'-');
        }
        text.padded(seconds as u64 / 3600, 2);
        text.minutes(
            (seconds % 3600) as u32,
            nanos,
            if nanos == 0 { 0 } else { digits },
        );
    });
}

/// `Z` or `+09:00`, with seconds for the local mean times of old.
#[inline]
pub fn push_offset(out: &mut String, seconds: i32) {
    if seconds == 0 {
        return out.push('Z');
    }
    let size = seconds.unsigned_abs();
    Text::push_to(out, |text| {
        text.pair_after(if seconds < 0 { b'-' } else { b'+' }, size / 3600);
        text.pair_after(b':', size / 60 % 60);
        if !size.is_multiple_of(60) {
            text.pair_after(b':', size % 60);
        }
    });
}

/// A date, or a date and time, as it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    /// The digits, counted as if they were UTC.
    pub wall: Moment,
    /// Seconds east of UTC, where the text says.
    pub offset: Option<i32>,
}

/// Reads `2024-03-15`, with an optional time after `T` or a space, and an optional `Z` or offset.
pub fn parse_date_time(text: &str) -> Option<Written> {
    let mut text = Cursor(text.as_bytes());
    let negative = text.take(b'-');
    let year = if negative || text.take(b'+') {
        text.number(4, 9)?
    } else {
        text.number(4, 4)?
    };
    let year = if negative {
        -i64::from(year)
    } else {
        year.into()
    };
    let month = text
        .pair_after(b'-')
        .filter(|month| (1..=12).contains(month))?;
    let day = text
        .pair_after(b'-')
        .filter(|day| (1..=days_in_month(year, month)).contains(day))?;
    let mut wall = Moment {
        seconds: days_from_date(year, month, day) * DAY,
        nanos: 0,
    };
    if text.take(b'T') || text.take(b' ') || text.take(b't') {
        let hours = text.number(2, 2).filter(|&hours| hours < 24)?;
        let (seconds, nanos) = text.after_hours()?;
        wall = Moment {
            seconds: wall.seconds + i64::from(hours * 3600 + seconds),
            nanos,
        };
    }
    let offset = if text.0.is_empty() {
        None
    } else {
        Some(text.offset()?)
    };
    text.0.is_empty().then_some(Written { wall, offset })
}

/// Reads `[-]H:MM:SS[.fraction]` as nanoseconds, and its `Z` or offset if it has one.
pub fn parse_duration(text: &str) -> Option<(i128, Option<i32>)> {
    let mut text = Cursor(text.as_bytes());
    let negative = text.take(b'-');
    let hours = text.number(1, 9)?;
    let (seconds, nanos) = text.after_hours()?;
    let size = Moment {
        seconds: i64::from(hours) * 3600 + i64::from(seconds),
        nanos,
    }
    .ticks(9);
    let offset = if text.0.is_empty() {
        None
    } else {
        Some(text.offset()?)
    };
    text.0
        .is_empty()
        .then_some((if negative { -size } else { size }, offset))
}

/// Reads `Z`, `+09`, `+0900`, `+09:00` or `+08:27:52` as seconds east of UTC.
pub fn parse_offset(text: &str) -> Option<i32> {
    let mut text = Cursor(text.as_bytes());
    text.offset().filter(|_| text.0.is_empty())
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        self.0 = &self.0[usize::from(found)..];
        found
    }

    #[inline(always)]
    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let (mut number, mut count) = (0, 0);
        while count < most
            && let Some(digit @ b'0'..=b'9') = self.0.get(count)
        {
            (number, count) = (number * 10 + u32::from(digit - b'0'), count + 1);
        }
        self.0 = &self.0[count..];
        (count >= least).then_some(number)
    }

    #[inline(always)]
    fn pair_after(&mut self, separator: u8) -> Option<u32> {
        if self.take(separator) {
            self.number(2, 2)
        } else {
            None
        }
    }

    /// `:MM[:SS[.fraction]]` as seconds and nanoseconds.
    #[inline(always)]
    fn after_hours(&mut self) -> Option<(u32, u32)> {
        let minutes = self.pair_after(b':').filter(|&minutes| minutes < 60)?;
        if !self.take(b':') {
            return Some((minutes * 60, 0));
        }
        let seconds = self.number(2, 2).filter(|&seconds| seconds < 60)?;
        let mut nanos = 0;
        if self.take(b'.') {
            let before = self.0.len();
            nanos = self.number(1, 9)?;
            nanos *= POWERS[9 - (before - self.0.len())];
            while self.number(1, 9).is_some() {}
        }
        Some((minutes * 60 + seconds, nanos))
    }

    #[inline(always)]
    fn offset(&mut self) -> Option<i32> {
        if self.take(b'Z') || self.take(b'z') {
            return Some(0);
        }
        let negative = self.take(b'-');
        if !negative && !self.take(b'+') {
            return None;
        }
        let mut size = self.number(2, 2).filter(|&hours| hours < 24)? * 3600;
        for unit in [60, 1] {
            if !self.0.is_empty() {
                self.take(b':');
                size += self.number(2, 2).filter(|&part| part < 60)? * unit;
            }
        }
        Some(if negative {
            -(size as i32)
        } else {
            size as i32
        })
    }
}
