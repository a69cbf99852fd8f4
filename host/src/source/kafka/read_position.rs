//! How far a partition has been read, and whether Kafka has left out or repeated any of it.

use super::client::Consumer;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use std::ffi::CString;

#[derive(Default)]
pub struct ReadPosition {
    /// The offset that should come next. None before the first, in a group that has committed nothing.
    pub next: Option<i64>,
    /// In a run that has an end.
    pub end: Option<i64>,
    pub is_done: bool,
}

impl ReadPosition {
    /// Says so if the partition goes on at an `offset` that means records were lost or come again.
    #[inline]
    pub fn expect(&self, consumer: &Consumer, topic: &str, index: i32, offset: i64) {
        match self.next {
            Some(next) if offset < next => tracing::warn!(
                "{topic}[{index}] went back from offset {next} to {offset}, since Kafka has cut it short or created it \
                 again; it is read from there"
            ),
            // Compaction and transactions leave holes too, but do not move the log's start.
            Some(next)
                if offset > next
                    && let start = log_start(consumer, topic, index)
                    && start > next =>
            {
                tracing::error!(
                    "gap in {topic}[{index}]: Kafka deleted the offsets {next} to {} before they were read\n  help: send \
                 those records again (for Debezium, take a snapshot), and raise the topic's retention",
                    start - 1
                )
            }
            _ => {}
        }
    }
}

/// As the last fetch gave it.
fn log_start(consumer: &Consumer, topic: &str, index: i32) -> i64 {
    let (name, mut low, mut high) = (CString::new(topic).unwrap_or_default(), -1, -1);
    // SAFETY: the client is alive, and the pointers are to locals that outlive the call.
    unsafe {
        native::rd_kafka_get_watermark_offsets(
            consumer.client().native_ptr(),
            name.as_ptr(),
            index,
            &mut low,
            &mut high,
        )
    };
    low
}
