//! Keeps a flood of one kind of message out of the log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const LINES: u32 = 10;
const PERIOD: Duration = Duration::from_secs(10);

/// Lets ten lines through in each period of ten seconds.
#[derive(Debug, Default)]
pub struct Throttle(Mutex<Option<Period>>);

#[derive(Debug)]
struct Period {
    start: Instant,
    /// How many lines have been asked for, whether allowed or not.
    lines: u32,
}

impl Throttle {
    /// Whether another line may be logged now. The first refusal in a period logs that further `what` are left out.
    pub fn allows(&self, what: &str) -> bool {
        let mut current = self.0.lock().unwrap();
        let period = match &mut *current {
            Some(period) if period.start.elapsed() <= PERIOD => period,
            ended => ended.insert(Period {
                start: Instant::now(),
                lines: 0,
            }),
        };
        period.lines = period.lines.saturating_add(1);
        if period.lines == LINES + 1 {
            tracing::warn!(
                "further {what} are left out of the log for up to {} seconds",
                PERIOD.as_secs()
            );
        }
        period.lines <= LINES
    }
}
