//! Fetches the ids of topics. A topic that is deleted and created again keeps its name, and librdkafka goes on reading
//! it at the old offsets. Only its id shows the change.

use super::consumer::{Consumer, TIMEOUT};
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::metadata::Metadata;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Each topic's id, in hexadecimal, by its name.
pub type TopicIds = BTreeMap<Arc<str>, String>;

/// Notes whether the cluster has a controller, which librdkafka asks for ids. Until then [`fetch`] finds none.
pub fn detect_controller(consumer: &Consumer, metadata: &Metadata) {
    // SAFETY: the client is alive.
    let controller = unsafe { native::rd_kafka_controllerid(consumer.client().native_ptr(), 1000) };
    let brokers = metadata.brokers();
    if brokers.iter().any(|broker| broker.id() == controller) {
        consumer.context().has_controller.store(true, Relaxed);
    }
}

/// Leaves out a topic that does not exist, and all of them before Kafka 2.8. None if no broker answers. It blocks.
pub fn fetch<'a>(
    consumer: &Consumer,
    topics: impl IntoIterator<Item = &'a Arc<str>>,
) -> Option<TopicIds> {
    let names: Vec<_> = topics
        .into_iter()
        .filter_map(|topic| CString::new(&**topic).ok())
        .collect();
    if names.is_empty() || !consumer.context().has_controller.load(Relaxed) {
        return Some(TopicIds::new());
    }
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let client = consumer.client().native_ptr();
    // SAFETY: the client is alive, and the collection copies the names. The event, the collection and the queue are
    // ours, and each is destroyed after its last use.
    unsafe {
        let queue = native::rd_kafka_queue_new(client);
        let collection =
            native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        native::rd_kafka_DescribeTopics(client, collection, std::ptr::null(), queue);
        let event = native::rd_kafka_queue_poll(queue, TIMEOUT.as_millis() as i32);
        let mut ids = None;
        if !event.is_null() {
            ids = read_ids(event);
            native::rd_kafka_event_destroy(event);
        }
        native::rd_kafka_TopicCollection_destroy(collection);
        native::rd_kafka_queue_destroy(queue);
        ids
    }
}

/// None if the request failed.
///
/// # Safety
/// `event` is a live answer to `rd_kafka_DescribeTopics`.
unsafe fn read_ids(event: *mut native::rd_kafka_event_t) -> Option<TopicIds> {
    // SAFETY: all that is read belongs to the event, and the array has `count` descriptions.
    unsafe {
        if native::rd_kafka_event_error(event) as i32 != 0 {
            return None;
        }
        let result = native::rd_kafka_event_DescribeTopics_result(event);
        let mut count = 0;
        let descriptions = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let mut ids = TopicIds::new();
        for index in 0..count {
            let topic = *descriptions.add(index);
            let Some(id) = native::rd_kafka_TopicDescription_topic_id(topic).as_ref() else {
                continue;
            };
            let high = native::rd_kafka_Uuid_most_significant_bits(id);
            let low = native::rd_kafka_Uuid_least_significant_bits(id);
            let name = CStr::from_ptr(native::rd_kafka_TopicDescription_name(topic));
            // An id of zero means that the topic has none.
            if (high, low) != (0, 0)
                && let Ok(name) = name.to_str()
            {
                ids.insert(name.into(), format!("{high:016x}{low:016x}"));
            }
        }
        Some(ids)
    }
}
