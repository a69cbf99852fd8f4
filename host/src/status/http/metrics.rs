//! `/metrics`. Dashboards and alerts depend on these names and labels: add to them, and never change one.

use crate::status::{Board, Status, SwapOutcome};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use std::fmt;
use wasmhouse_core::record::Stage;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub fn text(status: &Status) -> String {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(status.clone()));
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a string takes any text");
    text
}

impl Collector for Status {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (board, mut out) = (self.board(), Families(encoder));
        process(&board, &mut out)?;
        topics(&board, &mut out)?;
        tables(&board, &mut out)?;
        chain(&board, &mut out)
    }
}

fn process(board: &Board, out: &mut Families<'_>) -> fmt::Result {
    let version = [(label("version", env!("CARGO_PKG_VERSION")), 1)];
    out.gauges(
        "wasmhouse_build_info",
        "The version of wasmhouse, as a label.",
        version,
    )?;
    out.gauge(
        "process_start_time_seconds",
        "When the process started, as Unix time.",
        Some(board.started.as_second()),
    )?;
    out.gauge(
        "wasmhouse_kafka_up",
        "Whether Kafka answers.",
        board.kafka.as_ref().map(|it| it.is_ok().into()),
    )?;
    let is_up = Some(board.clickhouse.is_ok().into());
    out.gauge(
        "wasmhouse_clickhouse_up",
        "Whether ClickHouse answered its latest request.",
        is_up,
    )?;
    let (partitions, bytes) = (
        board.progress.partitions as i64,
        board.progress.in_flight_bytes as i64,
    );
    out.gauge(
        "wasmhouse_assigned_partitions",
        "Partitions that this process reads.",
        Some(partitions),
    )?;
    out.gauge(
        "wasmhouse_in_flight_bytes",
        "Memory held by records that are read and not yet stored.",
        Some(bytes),
    )
}

fn topics(board: &Board, out: &mut Families<'_>) -> fmt::Result {
    let topics = || {
        board
            .topics
            .iter()
            .map(|(name, topic)| (label("topic", name), topic))
    };
    let with = |labels: &Labels, name: &'static str, value: &dyn ToString| {
        [labels.clone(), vec![(name, value.to_string())]].concat()
    };
    let records = topics().map(|(labels, topic)| (labels, topic.counts.records));
    out.counters(
        "wasmhouse_records",
        "Records taken through the chain, whatever became of them.",
        records,
    )?;
    let dropped = topics().map(|(labels, topic)| (labels, topic.counts.dropped));
    out.counters(
        "wasmhouse_dropped_records",
        "Records dropped on purpose.",
        dropped,
    )?;
    // Each stage starts at zero, or increase() would miss its first letters.
    let dead = topics().flat_map(|(labels, topic)| {
        Stage::NAMES.map(|stage| {
            (
                with(&labels, "stage", &stage),
                topic.dead_letters.get(stage).copied().unwrap_or(0),
            )
        })
    });
    out.counters(
        "wasmhouse_dead_letters",
        "Records that became dead letters, by the stage that failed.",
        dead,
    )?;
    let lags = topics().flat_map(|(labels, topic)| {
        topic
            .lags
            .iter()
            .map(move |(partition, lag)| (with(&labels, "partition", partition), *lag as i64))
    });
    out.gauges(
        "wasmhouse_lag_records",
        "Offsets beyond the group's committed one, whoever reads the partition.",
        lags,
    )?;
    let paused = board.topics.keys().map(|name| {
        (
            label("topic", name),
            board.progress.paused.contains_key(name).into(),
        )
    });
    out.gauges(
        "wasmhouse_topic_paused",
        "Whether the topic waits for a person.",
        paused,
    )
}

fn tables(board: &Board, out: &mut Families<'_>) -> fmt::Result {
    let rows = board.rows.iter().map(|(it, rows)| {
        (
            [label("database", &it.database), label("table", &it.table)].concat(),
            *rows,
        )
    });
    out.counters(
        "wasmhouse_rows",
        "Rows that ClickHouse has acknowledged.",
        rows,
    )?;
    let left_out = [(Labels::new(), board.progress.fields_without_column)];
    out.counters(
        "wasmhouse_fields_without_column",
        "Values left out for want of a column.",
        left_out,
    )?;
    let replaced = [(Labels::new(), board.progress.dates_replaced)];
    out.counters(
        "wasmhouse_replaced_dates",
        "Dates clamped or made NULL by out_of_range.",
        replaced,
    )?;
    let (name, help) = (
        "wasmhouse_insert_duration_seconds",
        "How long each insert took, with its retries.",
    );
    board.insert_seconds.encode(
        out.0
            .encode_descriptor(name, help, None, MetricType::Histogram)?,
    )
}

fn chain(Board { chain, .. }: &Board, out: &mut Families<'_>) -> fmt::Result {
    let generation = [(
        label("generation", &format!("{:016x}", chain.generation)),
        1,
    )];
    out.gauges(
        "wasmhouse_generation_info",
        "The live generation of the chain, as a label.",
        generation,
    )?;
    let costs = || {
        chain
            .costs
            .iter()
            .map(|(name, cost)| (label("plugin", name), cost))
    };
    let records = costs().map(|(labels, cost)| (labels, cost.records));
    out.counters(
        "wasmhouse_plugin_records",
        "Records given to the plugin.",
        records,
    )?;
    let seconds =
        costs().map(|(labels, cost)| (labels, ConstCounter::new(cost.wall_time.as_secs_f64())));
    out.family(
        "wasmhouse_plugin_seconds",
        "Time spent in the plugin, over all threads.",
        MetricType::Counter,
        seconds,
    )?;
    let swaps = SwapOutcome::ALL.map(|it| {
        (
            label("outcome", it.name()),
            chain.swap_counts.get(&it).copied().unwrap_or(0),
        )
    });
    out.counters(
        "wasmhouse_swaps",
        "Changes of the chain, by their outcome.",
        swaps,
    )
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.to_owned())]
}

struct Families<'a>(DescriptorEncoder<'a>);

impl Families<'_> {
    fn family(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels, impl EncodeMetric)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series
            .into_iter()
            .try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
    }

    /// The encoder adds `_total` to the name.
    fn counters(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, u64)>,
    ) -> fmt::Result {
        let series = series
            .into_iter()
            .map(|(labels, count)| (labels, ConstCounter::new(count)));
        self.family(name, help, MetricType::Counter, series)
    }

    fn gauges(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, i64)>,
    ) -> fmt::Result {
        let series = series
            .into_iter()
            .map(|(labels, value)| (labels, ConstGauge::new(value)));
        self.family(name, help, MetricType::Gauge, series)
    }

    fn gauge(&mut self, name: &str, help: &str, value: Option<i64>) -> fmt::Result {
        self.gauges(name, help, value.map(|value| (Labels::new(), value)))
    }
}
