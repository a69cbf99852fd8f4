//! The sink's options for delivery, batches, tables and errors.

use super::chain::{Chain, Step};
use super::connector::Connector;
use super::draft::Draft;
use super::times;
use wasmhouse_core::problem::Usage;

const SWITCHES: [&str; 6] = [
    "auto.evolve",
    "debeziumCDCEnabled",
    "enableDbTopicSplit",
    "exactlyOnce",
    "ssl",
    "suppressTableExistenceException",
];
const NEEDLESS: [(&[&str], &str); 11] = [
    (
        &[
            "connector.class",
            "connector.plugin.version",
            "client_version",
            "config.action.reload",
        ],
        "it is Connect's own",
    ),
    (
        &["tasks.max", "tasks.max.enforce"],
        "wasmhouse uses every core, and more processes can share the group",
    ),
    (
        &["key.ignore", "schemas.enable", "schema.ignore"],
        "it did nothing in the connector",
    ),
    (
        &[
            "timeoutSeconds",
            "retryCount",
            "clickhouseClientInsertTimeoutMs",
            "errors.retry.timeout",
            "errors.retry.delay.max.ms",
        ],
        "an insert is tried again until it is stored",
    ),
    (
        &["errors.log.enable", "errors.log.include.messages"],
        "dead letters are always logged",
    ),
    (
        &[
            "zkPath",
            "zkDatabase",
            "keeperOnCluster",
            "tolerateStateMismatch",
        ],
        "wasmhouse keeps no state in Keeper",
    ),
    (
        &["reportInsertedOffsets"],
        "only stored records are ever committed",
    ),
    (
        &["ignorePartitionsWhenBatching"],
        "a batch always spans partitions",
    ),
    (
        &["tableRefreshInterval", "auto.evolve.ddl.refresh.retries"],
        "a table is read again when it changes",
    ),
    (
        &[
            "bypassRowBinary",
            "bypassSchemaValidation",
            "bypassFieldCleanup",
        ],
        "each value is checked against its column, and a field with no column is counted",
    ),
    (
        &[
            "bufferCount",
            "bufferFlushTime",
            "suppressTableExistenceException",
            "auto.evolve",
            "auto.evolve.struct.to.json",
            "debeziumCDCEnabled",
        ],
        "it was off",
    ),
];

pub fn translate(sink: &mut Connector, chain: &mut Chain, draft: &mut Draft) -> Result<(), Usage> {
    sink.require_truths(&SWITCHES)?;
    let delivery = if sink.is_on("exactlyOnce") {
        "exactly-once"
    } else {
        "at-least-once"
    };
    draft.translate((sink, "exactlyOnce"), ("", "delivery"), delivery);
    if sink.is_on("exactlyOnce") {
        draft.remind(
            "exactly-once needs tables that deduplicate inserts: `wasmhouse check` shows any ALTER that it takes",
        );
    }
    batches(sink, draft)?;
    tables(sink, draft);
    errors(sink);
    times::column_formats(sink, chain);
    if sink.is_on("debeziumCDCEnabled") {
        chain
            .unwrap
            .get_or_insert_with(|| Step::of("debeziumCDCEnabled"));
        draft.set(
            "tables",
            "truncates",
            "skip",
            "The connector skipped truncates.",
        );
        sink.unsupported(
            "debeziumCDCEnabled",
            "envelopes are unwrapped and the engine's delete column is filled, but versions no longer come from the \
             source's log, so new rows would lose against old ones. Load a new table with `__version UInt128`: see \
             docs/migrating.md",
        );
    }
    for (names, reason) in NEEDLESS {
        names.iter().for_each(|name| sink.needless(name, reason));
    }
    Ok(())
}

fn batches(sink: &mut Connector, draft: &mut Draft) -> Result<(), Usage> {
    let Some(rows) = sink.number("bufferCount")?.filter(|rows| *rows > 0) else {
        return Ok(());
    };
    draft.translate(
        (sink, "bufferCount"),
        ("batch", "max_rows"),
        rows.min(wasmhouse_core::config::MAX_BATCH_ROWS as u64) as i64,
    );
    if let Some(wait) = sink.number("bufferFlushTime")?.filter(|wait| *wait > 0) {
        draft.translate(
            (sink, "bufferFlushTime"),
            ("batch", "max_wait"),
            format!("{wait}ms"),
        );
    }
    Ok(())
}

fn tables(sink: &mut Connector, draft: &mut Draft) {
    draft.copy((sink, "clusterName"), ("tables", "cluster"));
    if sink.is_on("auto.evolve") {
        draft.translate((sink, "auto.evolve"), ("tables", "evolve"), "all");
    }
    if sink.is_on("auto.evolve.struct.to.json") {
        sink.unsupported(
            "auto.evolve.struct.to.json",
            "wasmhouse adds no JSON columns, but fills those that you add",
        );
    }
    if sink.is_on("suppressTableExistenceException") {
        draft.set("tables", "create", false, "");
        let advice = "a topic with no table pauses instead of losing its records: leave it out of kafka.topics";
        sink.unsupported("suppressTableExistenceException", advice);
    }
}

fn errors(sink: &mut Connector) {
    if sink
        .get("errors.tolerance")
        .is_some_and(|tolerance| !tolerance.eq_ignore_ascii_case("all"))
    {
        let advice = "a record that fails becomes a dead letter and its topic goes on; alert on dead letters instead";
        sink.unsupported("errors.tolerance", advice);
    }
    sink.needless(
        "errors.tolerance",
        "a record that fails becomes a dead letter",
    );
    if sink.get("errors.deadletterqueue.topic.name").is_some() {
        let advice = "dead letters go to the table wasmhouse_dead_letters, not to a topic";
        sink.unsupported("errors.deadletterqueue.topic.name", advice);
    }
    sink.needless_rest(
        "errors.deadletterqueue.",
        "a dead letter always holds its record, position and cause",
    );
}
