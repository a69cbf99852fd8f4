//! Asks whether the user may join the consumer group, and says what to grant where a right is missing.

use super::admin;
use super::consumer::Consumer;
use rdkafka::bindings as native;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::CString;
use wasmhouse_core::problem::Problem;

pub fn topic_denied(topic: &str) -> Problem {
    Problem::new(
        format!("Kafka does not let this user read the topic {topic}"),
        "grant the user Read on that topic",
    )
    .with_code("topic-denied")
}

pub fn group_denied(group: &str) -> Problem {
    Problem::new(
        format!("Kafka does not let this user read as the group {group}"),
        "grant the user Read on that group, or name another with `group` under [kafka]",
    )
    .with_code("group-denied")
}

/// Fails if Kafka says that the user may not join the group. It blocks, and does not disturb the group.
pub fn require_group(consumer: &Consumer, group: &str) -> Result<(), Problem> {
    let name = CString::new(group).unwrap_or_default();
    // SAFETY: the request copies the name and the options, which are ours to destroy.
    let send = |client, queue| unsafe {
        let operation = native::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
        let options = native::rd_kafka_AdminOptions_new(client, operation);
        // This fails only for another kind of request.
        native::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        let mut names = [name.as_ptr()];
        native::rd_kafka_DescribeConsumerGroups(client, names.as_mut_ptr(), 1, options, queue);
        native::rd_kafka_AdminOptions_destroy(options);
    };
    // SAFETY: the event is the answer to that request.
    let read = |event| unsafe { denies_reading(event) };
    if admin::request(consumer, send, read) == Some(true) {
        return Err(group_denied(group));
    }
    Ok(())
}

/// # Safety
/// `event` is a live answer to `rd_kafka_DescribeConsumerGroups`.
unsafe fn denies_reading(event: *mut native::rd_kafka_event_t) -> bool {
    // SAFETY: all that is read belongs to the event, and each array has the length that comes with it.
    unsafe {
        let result = native::rd_kafka_event_DescribeConsumerGroups_result(event);
        let mut count = 0;
        let groups = native::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
        if count == 0 {
            return false;
        }
        let error = native::rd_kafka_ConsumerGroupDescription_error(*groups);
        if !error.is_null() {
            let code = Code::from(native::rd_kafka_error_code(error));
            return code == Code::GroupAuthorizationFailed;
        }
        let allowed =
            native::rd_kafka_ConsumerGroupDescription_authorized_operations(*groups, &mut count);
        // A broker need not list them. They are read as numbers, since it may know more of them than the bindings do.
        if allowed.is_null() || count == 0 {
            return false;
        }
        let read = native::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_READ as u32;
        !std::slice::from_raw_parts(allowed.cast::<u32>(), count).contains(&read)
    }
}
