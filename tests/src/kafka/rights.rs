//! Grants rights on a broker that has an authorizer. rdkafka has no safe call for it.

use super::connection::{TIMEOUT, client};
use rdkafka::bindings as native;
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::ffi::CString;

/// Settings for a broker on which all is allowed, except on a resource that has a grant. There, only that is.
pub const AUTHORIZER: &str = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
     allow.everyone.if.no.acl.found=true";

pub enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
}

pub enum Right {
    Describe,
    Write,
    Read,
}

/// Grants it to every client of the plain listener. The broker applies it a moment later, in order with other changes.
pub fn grant(right: Right, resource: Resource<'_>) {
    use native::rd_kafka_AclOperation_t as Operation;
    use native::rd_kafka_ResourceType_t as Kind;

    let (kind, name) = match resource {
        Resource::Topic(name) => (Kind::RD_KAFKA_RESOURCE_TOPIC, name),
        Resource::Group(name) => (Kind::RD_KAFKA_RESOURCE_GROUP, name),
    };
    let name = CString::new(name).unwrap();
    let operation = match right {
        Right::Describe => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE,
        Right::Write => Operation::RD_KAFKA_ACL_OPERATION_WRITE,
        Right::Read => Operation::RD_KAFKA_ACL_OPERATION_READ,
    };
    let consumer: BaseConsumer = client().create().unwrap();
    let client = consumer.client().native_ptr();
    // SAFETY: the client and the texts are alive. What is created here is destroyed after its last use.
    unsafe {
        let mut binding = native::rd_kafka_AclBinding_new(
            kind,
            name.as_ptr(),
            native::rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_LITERAL,
            c"User:ANONYMOUS".as_ptr(),
            c"*".as_ptr(),
            operation,
            native::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
            std::ptr::null_mut(),
            0,
        );
        assert!(!binding.is_null());
        let queue = native::rd_kafka_queue_new(client);
        native::rd_kafka_CreateAcls(client, &mut binding, 1, std::ptr::null(), queue);
        let answer = native::rd_kafka_queue_poll(queue, TIMEOUT.as_millis() as i32);
        assert!(!answer.is_null(), "Kafka did not answer");
        assert_eq!(native::rd_kafka_event_error(answer) as i32, 0);
        native::rd_kafka_event_destroy(answer);
        native::rd_kafka_queue_destroy(queue);
        native::rd_kafka_AclBinding_destroy(binding);
    }
}
