//! How far a partition has been read, and whether Kafka has left out or repeated any of it.

use super::consumer::Consumer;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use std::ffi::CString;

#[derive(Default)]
pub struct ReadPosition {
    /// The offset that should come next. None before the first, in a group that has committed nothing.
    pub next: Option<i64>,
    /// Where reading stops, in a run that has an end.
    pub end: Option<i64>,
    /// Whether it has reached that end, or was given up.
    pub is_done: bool,
}

impl ReadPosition {
    /// Logs it if going on at `offset` means that records were lost or come again.
    #[inline]
    pub fn check_continuity(&self, consumer: &Consumer, topic: &str, index: i32, offset: i64) {
        if let Some(next) = self.next
            && offset != next
        {
            report_jump(consumer, topic, index, next, offset);
        }
    }
}

fn report_jump(consumer: &Consumer, topic: &str, index: i32, next: i64, offset: i64) {
    if offset < next {
        tracing::warn!(
            "{topic}[{index}] went back from offset {next} to {offset}, since Kafka has cut it short or created it \
             again; it is read from there"
        );
        return;
    }
    // Compaction and transactions leave holes too, but do not move the log's start.
    let start = log_start(consumer, topic, index);
    if start > next {
        tracing::error!(
            "gap in {topic}[{index}]: Kafka deleted the offsets {next} to {} before they were read\n  help: send \
             those records again (for Debezium, take a snapshot), and raise the topic's retention",
            start - 1
        );
    }
}

/// The partition's first offset, as the last fetch gave it. No request is sent.
fn log_start(consumer: &Consumer, topic: &str, index: i32) -> i64 {
    let name = CString::new(topic).unwrap_or_default();
    let mut low = -1;
    let mut high = -1;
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
