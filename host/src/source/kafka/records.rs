//! The only callers of `records.c`, which reads librdkafka's private structures to save work on each record.

use rdkafka::bindings as native;
use std::ffi::c_void;
use std::ptr::NonNull;
use wasmhouse_core::record::{Headers, zigzag};

unsafe extern "C" {
    fn wasmhouse_next_record(queue: *mut native::rd_kafka_queue_t)
    -> *mut native::rd_kafka_event_t;
    fn wasmhouse_packed_headers(
        message: *const native::rd_kafka_message_t,
        length: *mut usize,
    ) -> *const c_void;
}

/// Takes the queue's first event if it is a record. On `None`, the caller has to use `rd_kafka_queue_poll`.
///
/// # Safety
/// `queue` is alive.
#[inline]
pub unsafe fn next_record(
    queue: NonNull<native::rd_kafka_queue_t>,
) -> Option<NonNull<native::rd_kafka_event_t>> {
    // SAFETY: the caller's promise.
    NonNull::new(unsafe { wasmhouse_next_record(queue.as_ptr()) })
}

/// A record's headers in Kafka's wire format, borrowed from the fetch buffer.
///
/// # Safety
/// `message` was fetched by a consumer.
#[inline]
pub unsafe fn headers(message: &native::rd_kafka_message_t) -> Headers<'_> {
    let mut length = 0;
    // SAFETY: the caller's promise.
    let start = unsafe { wasmhouse_packed_headers(message, &mut length) };
    if start.is_null() {
        return Headers(&[]);
    }
    // SAFETY: the message keeps these bytes alive.
    let mut packed = unsafe { std::slice::from_raw_parts(start.cast(), length) };
    let _count = zigzag::take(&mut packed);
    Headers(packed)
}
