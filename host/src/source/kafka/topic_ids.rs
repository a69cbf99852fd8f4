//! The ids of topics. A topic that is deleted and created again keeps its name, and librdkafka reads on in it at the
//! old offsets, so only its id tells.

use super::TIMEOUT;
use super::client::Consumer;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::metadata::Metadata;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub type TopicIds = BTreeMap<Arc<str>, String>;

/// Finds out whether the cluster can be asked, from the `metadata` that it has just given.
pub fn probe(consumer: &Consumer, metadata: &Metadata) {
    // SAFETY: the client is alive.
    let controller = unsafe { native::rd_kafka_controllerid(consumer.client().native_ptr(), 1000) };
    consumer.context().has_controller.fetch_or(
        metadata
            .brokers()
            .iter()
            .any(|broker| broker.id() == controller),
        Relaxed,
    );
}

/// Leaves out a topic that does not exist, and all of them before Kafka 2.8. None if no broker answers.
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
    // SAFETY: the client is alive, and the collection copies the names. The descriptions belong to the event, which
    // is destroyed after they are read, as are the queue and the collection.
    unsafe {
        let queue = native::rd_kafka_queue_new(client);
        let collection =
            native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        native::rd_kafka_DescribeTopics(client, collection, std::ptr::null(), queue);
        let event = native::rd_kafka_queue_poll(queue, TIMEOUT.as_millis() as i32);
        let ids =
            (!event.is_null() && native::rd_kafka_event_error(event) as i32 == 0).then(|| {
                let mut count = 0;
                let all = native::rd_kafka_DescribeTopics_result_topics(
                    native::rd_kafka_event_DescribeTopics_result(event),
                    &mut count,
                );
                let described = (0..count).map(|at| *all.add(at)).filter_map(|topic| {
                    let id = native::rd_kafka_TopicDescription_topic_id(topic).as_ref()?;
                    let halves = (
                        native::rd_kafka_Uuid_most_significant_bits(id),
                        native::rd_kafka_Uuid_least_significant_bits(id),
                    );
                    let name = CStr::from_ptr(native::rd_kafka_TopicDescription_name(topic))
                        .to_str()
                        .ok()?;
                    (halves != (0, 0))
                        .then(|| (name.into(), format!("{:016x}{:016x}", halves.0, halves.1)))
                });
                described.collect()
            });
        if !event.is_null() {
            native::rd_kafka_event_destroy(event);
        }
        native::rd_kafka_TopicCollection_destroy(collection);
        native::rd_kafka_queue_destroy(queue);
        ids
    }
}
