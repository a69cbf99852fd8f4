//! Translates the options of Debezium's `ExtractNewRecordState` into those of the plugin `unwrap`.

use super::chain::Step;
use super::connector::Connector;
use super::converters::judge_null_default;
use super::draft::{Draft, literal};

/// `prefix` is what the transform's options start with.
pub fn translate(sink: &mut Connector, prefix: &str, step: &mut Step) {
    deletes(sink, prefix, step);
    added_fields(sink, prefix, step);

    let option = |name: &str| format!("{prefix}{name}");
    sink.needless_rest(&option("add.headers"), "the connector stored no headers");
    sink.needless(
        &option("operation.header"),
        "the connector stored no headers",
    );
    sink.needless(
        &option("drop.tombstones"),
        "tombstones are dropped, as the connector skipped them",
    );
    judge_null_default(sink, prefix);
    for option in [option("route.by.field"), option("drop.fields.header.name")] {
        if sink.has(&option) {
            sink.unsupported(&option, "write it as a plugin, as docs/plugins.md shows");
        } else {
            sink.needless(&option, "it is empty");
        }
    }
    sink.needless_rest(
        &option("drop.fields."),
        "it counts only with drop.fields.header.name",
    );
}

/// Sets `deletes`. Only the rewriting modes gave the connector a row for a delete. The others gave
/// it a null value or nothing, and it skipped null values.
pub fn deletes(from: &mut Connector, prefix: &str, step: &mut Step) {
    let current = format!("{prefix}delete.tombstone.handling.mode");
    let deprecated = format!("{prefix}delete.handling.mode");
    let option = if from.has(&current) {
        &current
    } else {
        &deprecated
    };
    let deletes = match from.get_lowercase(option).as_deref() {
        Some("rewrite" | "rewrite-with-tombstone") => "flag",
        Some("drop" | "none" | "tombstone" | "delete-to-tombstone") | None => "drop",
        Some(_) => {
            let advice = "Debezium has no such mode, so deletes are dropped; see unwrap.deletes";
            from.unsupported(option, advice);
            "drop"
        }
    };
    if deletes == "drop" {
        step.comment += " Deletes never reached the tables; deletes = \"flag\" stores them.";
    }
    step.options.insert("deletes".into(), deletes.into());
    from.translated(option, "unwrap.deletes");
    from.needless(&deprecated, "delete.tombstone.handling.mode overrides it");
}

/// Sets `tombstones` if the source's transform leaves nothing of a delete but a null value. Avro and Protobuf write
/// that as a real tombstone.
pub fn tombstones_at_source(source: &Connector, prefix: &str, step: &mut Step, draft: &mut Draft) {
    let current = source.get_lowercase(&format!("{prefix}delete.tombstone.handling.mode"));
    let deprecated = source.get_lowercase(&format!("{prefix}delete.handling.mode"));
    let are_deletes = match (current.as_deref(), deprecated.as_deref()) {
        (Some(mode), _) => matches!(mode, "tombstone" | "delete-to-tombstone"),
        (None, Some("drop")) => source.is(&format!("{prefix}drop.tombstones"), "false"),
        (None, mode) => matches!(mode, None | Some("none")),
    };
    if are_deletes {
        step.options.insert("tombstones".into(), "delete".into());
        draft.remind(
            "the source sends deletes as null values, which the connector skipped: to apply them, give the tables a \
             delete column and set deletes = \"flag\" under [unwrap]",
        );
    }
}

fn added_fields(sink: &mut Connector, prefix: &str, step: &mut Step) {
    // Older versions of Debezium had the second option for the fields of `source`.
    let options = [
        format!("{prefix}add.fields"),
        format!("{prefix}add.source.fields"),
    ];
    let fields: Vec<_> = options
        .iter()
        .flat_map(|option| sink.list(option))
        .map(|field| literal(&field))
        .collect();
    if !fields.is_empty() {
        step.options.insert("add_fields".into(), fields.into());
        for option in &options {
            sink.translated(option, "unwrap.add_fields");
        }
        let prefix_option = format!("{prefix}add.fields.prefix");
        if sink
            .get_even_empty(&prefix_option)
            .is_some_and(|start| start != "__")
        {
            let advice = "added fields always start with __: add such columns, and give yours a \
                DEFAULT from them";
            sink.unsupported(&prefix_option, advice);
        }
    }
    sink.needless_rest(&format!("{prefix}add.fields"), "added fields start with __");
}
