//! Sends a request of librdkafka's admin interface through a consumer, which rdkafka offers no way to do.

use super::consumer::{Consumer, TIMEOUT};
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;

/// Calls `send` with the client and a queue for the answer, blocks until that comes, and lends it to `read`. None if
/// there is no answer in time, or if the request failed as a whole.
pub fn request<T>(
    consumer: &Consumer,
    send: impl FnOnce(*mut native::rd_kafka_t, *mut native::rd_kafka_queue_t),
    read: impl FnOnce(*mut native::rd_kafka_event_t) -> T,
) -> Option<T> {
    let client = consumer.client().native_ptr();
    // SAFETY: the client is alive. The event and the queue are ours, and each is destroyed after its last use.
    unsafe {
        let queue = native::rd_kafka_queue_new(client);
        send(client, queue);
        let event = native::rd_kafka_queue_poll(queue, TIMEOUT.as_millis() as i32);
        let mut answer = None;
        if !event.is_null() {
            if native::rd_kafka_event_error(event) as i32 == 0 {
                answer = Some(read(event));
            }
            native::rd_kafka_event_destroy(event);
        }
        native::rd_kafka_queue_destroy(queue);
        answer
    }
}
