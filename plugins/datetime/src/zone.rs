//! The zone that wall-clock times are read in.

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use wasmhouse_sdk::Result;
use wasmhouse_sdk::time::parse_offset;

/// None keeps a wall-clock time's digits as UTC.
pub struct Zone(Option<TimeZone>);

impl Zone {
    pub fn parse(name: Option<&str>) -> Result<Self> {
        let Some(name) = name else {
            return Ok(Self(None));
        };
        let fixed = parse_offset(name).and_then(|seconds| Offset::from_seconds(seconds).ok());
        match fixed
            .map(TimeZone::fixed)
            .or_else(|| TimeZone::get(name).ok())
        {
            Some(zone) => Ok(Self(Some(zone))),
            None => Err(format!(
                "timezone \"{name}\" is unknown; write it like \"Asia/Seoul\" or \"+09:00\""
            )
            .into()),
        }
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// Seconds east of UTC when the clock shows `wall`. In a gap or an overlap, the offset before the change.
    pub fn offset_at(&self, wall: i64) -> i32 {
        let Some(zone) = &self.0 else { return 0 };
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
}
