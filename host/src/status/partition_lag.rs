//! Follows one partition's consumer lag from measurement to measurement, to tell whether the group gets on with it.

use std::time::{Duration, Instant};
use wasmhouse_core::problem::Problem;

/// What Kafka said of a partition.
#[derive(Debug, Clone)]
pub struct Measurement {
    /// The group's committed offset. None if there is none, or Kafka did not give it.
    pub committed: Option<i64>,
    /// Or why it is not known.
    pub backlog: Result<Backlog, Problem>,
}

/// The offsets that the group has yet to commit.
#[derive(Debug, Clone, Copy)]
pub struct Backlog {
    pub next: i64,
    pub end: i64,
}

impl Backlog {
    pub fn records(self) -> u64 {
        (self.end - self.next).max(0) as u64
    }
}

/// Where the partition ended at some time.
#[derive(Debug, Clone, Copy)]
struct Mark {
    end: i64,
    time: Instant,
}

/// Its durations reach up to the latest measurement, so a slow measurement is not taken for a stall.
#[derive(Debug)]
pub struct PartitionLag {
    pub backlog: Result<Backlog, Problem>,
    /// For how long the commit has not moved while there was lag, or while the lag was not known.
    pub stuck_for: Duration,
    /// How long a record has lately had to wait until it was committed.
    pub delay: Duration,
    committed: Option<i64>,
    stuck_since: Option<Instant>,
    /// The end that the group is on its way to.
    mark: Option<Mark>,
}

impl PartitionLag {
    /// `before` is what the previous measurement left.
    pub fn after(before: Option<Self>, measurement: Measurement, now: Instant) -> Self {
        let mut lag = before.unwrap_or(Self {
            backlog: Ok(Backlog { next: 0, end: 0 }),
            stuck_for: Duration::ZERO,
            delay: Duration::ZERO,
            committed: None,
            stuck_since: None,
            mark: None,
        });
        // Retention lowers the lag too, so only the commit shows progress.
        if measurement.committed.is_some() && measurement.committed != lag.committed {
            lag.committed = measurement.committed;
            lag.stuck_since = None;
        }
        lag.backlog = measurement.backlog;
        if lag.records() == Some(0) {
            lag.stuck_since = None;
        } else {
            lag.stuck_since.get_or_insert(now);
        }
        lag.stuck_for = now - lag.stuck_since.unwrap_or(now);
        lag.update_delay(now);
        lag
    }

    /// None while it is not known.
    pub fn records(&self) -> Option<u64> {
        self.backlog.as_ref().ok().map(|backlog| backlog.records())
    }

    fn update_delay(&mut self, now: Instant) {
        let Ok(backlog) = self.backlog else { return };
        if backlog.records() == 0 {
            self.mark = None;
            self.delay = Duration::ZERO;
            return;
        }
        let current = Mark {
            end: backlog.end,
            time: now,
        };
        let mark = *self.mark.get_or_insert(current);
        let waited = now - mark.time;
        // An end before the mark means that the topic was cut short or created again.
        if backlog.next >= mark.end || backlog.end < mark.end {
            self.delay = waited;
            self.mark = Some(current);
        } else {
            self.delay = self.delay.max(waited);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(committed: i64, end: i64) -> Measurement {
        Measurement {
            committed: Some(committed),
            backlog: Ok(Backlog {
                next: committed,
                end,
            }),
        }
    }

    fn unknown(committed: Option<i64>) -> Measurement {
        Measurement {
            committed,
            backlog: Err(Problem::new("no leader", "")),
        }
    }

    /// `read` of the lag in seconds, after each of these measurements. They are ten seconds apart.
    fn seconds(measurements: &[Measurement], read: fn(&PartitionLag) -> Duration) -> Vec<u64> {
        let mut now = Instant::now();
        let mut before = None;
        let mut all = Vec::new();
        for measurement in measurements {
            let lag = PartitionLag::after(before, measurement.clone(), now);
            all.push(read(&lag).as_secs());
            before = Some(lag);
            now += Duration::from_secs(10);
        }
        all
    }

    fn stuck_for(measurements: &[Measurement]) -> Vec<u64> {
        seconds(measurements, |lag| lag.stuck_for)
    }

    #[test]
    fn a_partition_is_stuck_from_its_first_lag_until_its_commit_moves() {
        let measurements = [at(5, 5), at(5, 5), at(5, 6), at(5, 9), at(5, 9), at(6, 9)];
        assert_eq!(stuck_for(&measurements), [0, 0, 0, 10, 20, 0]);
    }

    #[test]
    fn records_that_age_out_are_no_progress() {
        let aged_out = Measurement {
            committed: Some(5),
            backlog: Ok(Backlog { next: 8, end: 9 }),
        };
        assert_eq!(stuck_for(&[at(5, 9), aged_out]), [0, 10]);
    }

    #[test]
    fn a_partition_of_unknown_lag_is_stuck_unless_its_commit_moves() {
        let measurements = [at(5, 5), unknown(None), unknown(Some(5)), unknown(Some(6))];
        assert_eq!(stuck_for(&measurements), [0, 0, 10, 0]);
    }

    #[test]
    fn the_delay_is_how_long_the_commit_takes_to_reach_an_earlier_end() {
        let measurements = [
            at(0, 30),
            at(10, 40),
            at(20, 50),
            at(30, 60),
            at(40, 70),
            at(70, 70),
        ];
        assert_eq!(
            seconds(&measurements, |lag| lag.delay),
            [0, 10, 20, 30, 30, 0]
        );
    }
}
