//! Keeps a flood of one kind of message out of the log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const LINES: u32 = 10;
const PERIOD: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Throttle(Mutex<Option<(Instant, u32)>>);

impl Throttle {
    /// Whether another line may be logged now. Says so once when `what` starts to be left out.
    pub fn allows(&self, what: &str) -> bool {
        let mut state = self.0.lock().unwrap();
        state.take_if(|(start, _)| start.elapsed() > PERIOD);
        let (_, count) = state.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        if *count == LINES + 1 {
            tracing::warn!(
                "further {what} are left out of the log for up to {} seconds",
                PERIOD.as_secs()
            );
        }
        *count <= LINES
    }
}
