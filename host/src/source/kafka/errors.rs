//! Decides which of librdkafka's errors end the run, and logs the others.

use anyhow::{Result, bail};
use rdkafka::error::RDKafkaErrorCode as Code;
use wasmhouse_core::throttle::Throttle;

/// After these, librdkafka skips the records that it could not read.
const SKIPS_RECORDS: [Code; 3] = [Code::BadCompression, Code::BadMessage, Code::NotImplemented];
/// librdkafka retries these for ever. A run that has an end must not wait for an operator to fix them.
const NEEDS_OPERATOR: [Code; 6] = [
    Code::TopicAuthorizationFailed,
    Code::GroupAuthorizationFailed,
    Code::InconsistentGroupProtocol,
    Code::InvalidSessionTimeout,
    Code::UnknownTopicOrPartition,
    Code::AutoOffsetReset,
];

/// Syslog's level for a warning. Higher levels are less severe.
const WARNING: i32 = 4;

pub struct ErrorLog {
    run_has_end: bool,
    throttle: Throttle,
}

impl ErrorLog {
    pub fn new(run_has_end: bool) -> Self {
        Self {
            run_has_end,
            throttle: Throttle::default(),
        }
    }

    /// Fails if reading must not go on.
    pub fn error(&self, code: Code, reason: &str, is_fatal: bool) -> Result<()> {
        let would_never_end = self.run_has_end && NEEDS_OPERATOR.contains(&code);
        if is_fatal || SKIPS_RECORDS.contains(&code) || would_never_end {
            bail!("Kafka cannot be read any further: {reason}");
        }
        // This one only sums up the errors of each broker, which give the reason.
        if code != Code::AllBrokersDown {
            self.warn(reason);
        }
        Ok(())
    }

    /// Passes on a line of librdkafka's log.
    pub fn log(&self, level: i32, facility: &str, text: &str) {
        // A failed connection also comes as an error.
        let is_duplicate = facility == "FAIL";
        if level > WARNING {
            tracing::debug!("Kafka: {text}");
        } else if !is_duplicate {
            self.warn(text);
        }
    }

    fn warn(&self, text: &str) {
        if self.throttle.allows("messages from Kafka") {
            tracing::warn!("Kafka: {text}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_would_skip_records_ends_any_run() {
        let error = ErrorLog::new(false).error(Code::BadCompression, "no codec", false);
        insta::assert_snapshot!(error.unwrap_err(), @"Kafka cannot be read any further: no codec");
    }

    #[test]
    fn a_missing_right_ends_only_a_run_that_has_an_end() {
        let denied = |log: ErrorLog| log.error(Code::TopicAuthorizationFailed, "denied", false);
        assert!(denied(ErrorLog::new(true)).is_err());
        assert!(denied(ErrorLog::new(false)).is_ok());
    }
}
