//! Fetches the ids of topics. A topic that is deleted and created again keeps its name, and librdkafka goes on reading
//! it at the old offsets. Only its id shows the change.

use super::admin;
use super::consumer::Consumer;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Each topic's id, in hexadecimal, by its name.
pub type TopicIds = BTreeMap<Arc<str>, String>;

/// What Kafka says of some topics. One that it can say nothing of is in none of the fields.
#[derive(Default)]
pub struct Described {
    /// Empty before Kafka 2.8.
    pub ids: TopicIds,
    pub missing: BTreeSet<Arc<str>>,
    /// Those that this user has no right to see, whether they exist or not.
    pub denied: BTreeSet<Arc<str>>,
}

/// Notes whether the cluster has a controller, which librdkafka asks for ids. Until then [`describe`] finds none.
pub fn detect_controller(consumer: &Consumer, metadata: &Metadata) {
    // SAFETY: the client is alive.
    let controller = unsafe { native::rd_kafka_controllerid(consumer.client().native_ptr(), 1000) };
    let brokers = metadata.brokers();
    if brokers.iter().any(|broker| broker.id() == controller) {
        consumer.context().has_controller.store(true, Relaxed);
    }
}

/// None if no broker answers. It blocks.
pub fn describe<'a>(
    consumer: &Consumer,
    topics: impl IntoIterator<Item = &'a Arc<str>>,
) -> Option<Described> {
    let names: Vec<_> = topics
        .into_iter()
        .filter_map(|topic| CString::new(&**topic).ok())
        .collect();
    if names.is_empty() || !consumer.context().has_controller.load(Relaxed) {
        return Some(Described::default());
    }
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the collection copies the names, and the request copies the collection.
    let send = |client, queue| unsafe {
        let collection =
            native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        native::rd_kafka_DescribeTopics(client, collection, std::ptr::null(), queue);
        native::rd_kafka_TopicCollection_destroy(collection);
    };
    // SAFETY: the event is the answer to that request.
    let read = |event| unsafe { read_descriptions(event) };
    admin::request(consumer, send, read)
}

/// # Safety
/// `event` is a live answer to `rd_kafka_DescribeTopics`.
unsafe fn read_descriptions(event: *mut native::rd_kafka_event_t) -> Described {
    let mut described = Described::default();
    // SAFETY: all that is read belongs to the event, and the array has `count` descriptions.
    unsafe {
        let result = native::rd_kafka_event_DescribeTopics_result(event);
        let mut count = 0;
        let descriptions = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        for index in 0..count {
            let topic = *descriptions.add(index);
            let name = CStr::from_ptr(native::rd_kafka_TopicDescription_name(topic));
            let name: Arc<str> = name.to_string_lossy().into();
            // With no error this is null, whose code is "no error".
            let error = native::rd_kafka_TopicDescription_error(topic);
            let code = Code::from(native::rd_kafka_error_code(error));
            if code == Code::UnknownTopicOrPartition {
                described.missing.insert(name);
            } else if code == Code::TopicAuthorizationFailed {
                described.denied.insert(name);
            } else if let Some(id) = native::rd_kafka_TopicDescription_topic_id(topic).as_ref() {
                let high = native::rd_kafka_Uuid_most_significant_bits(id);
                let low = native::rd_kafka_Uuid_least_significant_bits(id);
                // An id of zero means that the topic has none.
                if (high, low) != (0, 0) {
                    described.ids.insert(name, format!("{high:016x}{low:016x}"));
                }
            }
        }
    }
    described
}
