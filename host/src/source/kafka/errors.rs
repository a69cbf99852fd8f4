//! Decides what each of librdkafka's errors stops: a partition, the group, the run, or nothing. The last kind is logged.

use super::events::ConsumerError;
use super::rights;
use anyhow::{Result, bail};
use rdkafka::error::RDKafkaErrorCode as Code;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::Partition;
use wasmhouse_core::throttle::Throttle;

/// After these, librdkafka may skip the records that it could not read.
const SKIPS_RECORDS: [Code; 3] = [Code::BadCompression, Code::BadMessage, Code::NotImplemented];
/// librdkafka retries these for ever. A run that has an end must not wait for an operator to fix them.
const NEEDS_OPERATOR: [Code; 2] = [
    Code::TopicAuthorizationFailed,
    Code::UnknownTopicOrPartition,
];

/// What cannot go on until an operator acts.
#[derive(Debug)]
pub enum Stopped {
    Nothing,
    Partition(Partition, Problem),
    /// The group cannot be joined, which librdkafka keeps trying.
    Group(Problem),
}

/// Syslog's level for a warning. Higher levels are less severe.
const WARNING: i32 = 4;

pub struct ErrorLog {
    group: String,
    run_has_end: bool,
    throttle: Throttle,
}

impl ErrorLog {
    pub fn new(group: &str, run_has_end: bool) -> Self {
        Self {
            group: group.to_owned(),
            run_has_end,
            throttle: Throttle::default(),
        }
    }

    /// Fails if the run must not go on.
    pub fn error(&self, error: ConsumerError) -> Result<Stopped> {
        let ConsumerError {
            code,
            reason,
            partition,
            is_fatal,
        } = error;
        if !is_fatal {
            if let Some(problem) = group_problem(code, &self.group, &reason) {
                return Ok(Stopped::Group(problem));
            }
            if let Some(partition) = partition
                && let Some(problem) = partition_problem(code, &partition, &reason)
            {
                return Ok(Stopped::Partition(partition, problem));
            }
        }
        let would_never_end = self.run_has_end && NEEDS_OPERATOR.contains(&code);
        if is_fatal || SKIPS_RECORDS.contains(&code) || would_never_end {
            bail!("Kafka cannot be read any further: {reason}");
        }
        // This one only sums up the errors of each broker, which give the reason.
        if code != Code::AllBrokersDown {
            self.warn(&reason);
        }
        Ok(Stopped::Nothing)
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

fn group_problem(code: Code, group: &str, reason: &str) -> Option<Problem> {
    let help = match code {
        Code::GroupAuthorizationFailed => return Some(rights::group_denied(group)),
        Code::InconsistentGroupProtocol => {
            "stop the group's other members, or give all the same partition.assignment.strategy"
        }
        Code::InvalidSessionTimeout => {
            "set a session.timeout.ms that the brokers allow, in `properties` under [kafka]"
        }
        Code::GroupMaxSizeReached => "run fewer instances, or raise group.max.size on the brokers",
        _ => return None,
    };
    let text = format!("the group {group} cannot be joined: {reason}");
    Some(Problem::new(text, help).with_code("group-not-joined"))
}

fn partition_problem(code: Code, partition: &Partition, reason: &str) -> Option<Problem> {
    let help = match code {
        Code::TopicAuthorizationFailed => return Some(rights::topic_denied(&partition.topic)),
        // The first is a wrong checksum, and the second the broker's own finding.
        Code::BadMessage | Code::InvalidMessage => {
            "the broker's copy is damaged: make another replica the leader, or stop the group and set its offset past \
             those records"
        }
        Code::BadCompression | Code::MessageSizeTooLarge => {
            "if the batch is larger than receive.message.max.bytes, before or after decompression, raise that in \
             `properties` under [kafka]; if it is damaged, stop the group and set its offset past it"
        }
        Code::NotImplemented | Code::UnsupportedCompressionType => {
            "stop the group, and set its offset past those records"
        }
        _ => return None,
    };
    let text = format!("{partition} cannot be read: {reason}");
    Some(Problem::new(text, help).with_code("unreadable-batch"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(code: Code, partition: Option<Partition>, run_has_end: bool) -> Result<Stopped> {
        ErrorLog::new("sinks", run_has_end).error(ConsumerError {
            code,
            reason: "the reason".into(),
            partition,
            is_fatal: false,
        })
    }

    #[test]
    fn an_error_that_would_skip_records_stops_its_partition_or_else_the_run() {
        for code in SKIPS_RECORDS {
            let stopped = judge(code, Some(Partition::new("orders", 3)), false).unwrap();
            let Stopped::Partition(_, problem) = stopped else {
                panic!("{code} stopped {stopped:?}");
            };
            assert_eq!(problem.text, "orders[3] cannot be read: the reason");
            let error = judge(code, None, false).unwrap_err().to_string();
            assert_eq!(error, "Kafka cannot be read any further: the reason");
        }
    }

    #[test]
    fn a_missing_topic_ends_only_a_run_that_has_an_end() {
        assert!(judge(Code::UnknownTopicOrPartition, None, true).is_err());
        let stopped = judge(Code::UnknownTopicOrPartition, None, false);
        assert!(matches!(stopped, Ok(Stopped::Nothing)));
    }

    #[test]
    fn a_group_that_cannot_be_joined_is_named() {
        let Ok(Stopped::Group(problem)) = judge(Code::InvalidSessionTimeout, None, false) else {
            panic!("the group was not stopped");
        };
        insta::assert_snapshot!(problem, @r"
        the group sinks cannot be joined: the reason
          help: set a session.timeout.ms that the brokers allow, in `properties` under [kafka]
        ");
    }
}
