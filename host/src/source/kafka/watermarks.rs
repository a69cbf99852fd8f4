//! Asks which offsets partitions hold now.

use super::consumer::{Consumer, TIMEOUT, partition_list};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use std::collections::BTreeMap;
use std::ops::Range;
use wasmhouse_core::record::Partition;

/// A partition that could not say, such as one with no leader, is left out.
#[derive(Default)]
pub struct Watermarks {
    pub low: BTreeMap<Partition, i64>,
    pub high: BTreeMap<Partition, i64>,
}

/// Blocks for two requests to each broker, however many partitions there are.
pub fn fetch(consumer: &Consumer, partitions: &[Partition]) -> KafkaResult<Watermarks> {
    Ok(Watermarks {
        low: resolve(consumer, partitions, Offset::Beginning)?,
        high: resolve(consumer, partitions, Offset::End)?,
    })
}

fn resolve(
    consumer: &Consumer,
    partitions: &[Partition],
    edge: Offset,
) -> KafkaResult<BTreeMap<Partition, i64>> {
    let mut offsets = BTreeMap::new();
    if partitions.is_empty() {
        return Ok(offsets);
    }
    let mut list = partition_list(partitions);
    list.set_all_offsets(edge)?;
    for element in consumer.offsets_for_times(list, TIMEOUT / 2)?.elements() {
        if let Offset::Offset(offset) = element.offset() {
            offsets.insert(Partition::new(element.topic(), element.partition()), offset);
        }
    }
    Ok(offsets)
}

/// The offsets of every one of the partitions, or else an error. It blocks.
pub fn extents(
    consumer: &Consumer,
    partitions: &[Partition],
) -> KafkaResult<BTreeMap<Partition, Range<i64>>> {
    let known = fetch(consumer, partitions).unwrap_or_default();
    let mut extents = BTreeMap::new();
    for partition in partitions {
        let (low, high) = match (known.low.get(partition), known.high.get(partition)) {
            (Some(low), Some(high)) => (*low, *high),
            // Asked for one partition, librdkafka waits for a leader, or says what is wrong.
            _ => consumer.fetch_watermarks(&partition.topic, partition.index, TIMEOUT)?,
        };
        extents.insert(partition.clone(), low..high);
    }
    Ok(extents)
}
