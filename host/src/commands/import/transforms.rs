//! Connect's single message transforms and their predicates.

use super::chain::{Chain, Step};
use super::connector::Connector;
use super::converters::keeps_nulls;
use super::draft::literal;
use super::routes::Routing;
use super::{java, times};

/// Running without one of these would store what was meant to stay out.
const WITHHOLDING: [&str; 4] = ["MaskField", "ReplaceField", "Filter", "Drop"];

/// The records that a transform applied to.
enum Scope {
    All,
    Topics(String),
    Tombstones,
    Unknown,
}

struct Transform {
    name: String,
    /// What its options start with.
    prefix: String,
    /// Without its package.
    class: String,
}

fn listed(connector: &Connector) -> Vec<Transform> {
    let transform = |name: String| {
        let prefix = format!("transforms.{name}.");
        let class = connector.get(&format!("{prefix}type")).unwrap_or_default();
        Transform {
            name,
            prefix,
            class: class.rsplit('.').next().unwrap_or_default().to_owned(),
        }
    };
    connector
        .list("transforms")
        .into_iter()
        .map(transform)
        .collect()
}

fn is_unwrap(class: &str) -> bool {
    matches!(class, "ExtractNewRecordState" | "UnwrapFromEnvelope")
}

pub fn translate(
    sink: &mut Connector,
    has_schemas: bool,
    chain: &mut Chain,
    routing: &mut Routing,
) {
    for Transform {
        name,
        prefix,
        class,
    } in listed(sink)
    {
        let (kind, part) = class.split_once('$').unwrap_or((&class, "Value"));
        let (topics, is_whole) = match scope(sink, &prefix) {
            Scope::Tombstones => {
                sink.needless_rest(&prefix, "tombstones are dropped");
                continue;
            }
            Scope::All => (None, true),
            Scope::Topics(pattern) => (Some(pattern), false),
            Scope::Unknown => (None, false),
        };
        let is_placed = is_whole || topics.is_some();
        let step = Step {
            topics,
            ..Step::of(&format!("the transform {name}"))
        };
        let outcome = match kind {
            "Flatten" | "TimestampConverter" if part == "Key" => {
                sink.needless_rest(
                    &prefix,
                    "it changed only keys, which the connector did not store",
                );
                continue;
            }
            _ if is_unwrap(kind) && is_placed && chain.unwrap.is_none() => {
                chain.unwrap = Some(unwrap(sink, &prefix, step));
                Ok("the plugin unwrap")
            }
            "Flatten" if is_placed && chain.flatten.is_none() => {
                chain.flatten = Some(flatten(sink, &prefix, step));
                Ok("the plugin flatten")
            }
            "TimestampConverter" if is_whole => {
                times::timestamp_converter(sink, &prefix, has_schemas, chain)
            }
            "TimezoneConverter" if is_whole => times::timezone_converter(sink, &prefix, chain),
            "RegexRouter" if is_whole => routing.add_router(sink, &prefix),
            _ if WITHHOLDING.contains(&kind) && part != "Key" => {
                chain.missing.push(name);
                Err(
                    "write it as a plugin, as docs/plugins.md shows; a [[plugin]] in the config waits for it",
                )
            }
            _ if is_whole => Err("write it as a plugin, as docs/plugins.md shows"),
            _ => Err("it has a predicate; write it as a plugin, as docs/plugins.md shows"),
        };
        match outcome {
            Ok(into) => {
                ["type", "predicate", "negate"]
                    .iter()
                    .for_each(|it| sink.translated(&format!("{prefix}{it}"), into));
                // Its other options may have been misspelt.
                sink.unsupported_rest(
                    &prefix,
                    &format!("wasmhouse knows no such option of {kind}"),
                );
            }
            Err(advice) => {
                sink.unsupported_rest(&prefix, &format!("{kind} is not translated: {advice}"))
            }
        }
    }
    sink.translated("transforms", "the chain and the routes");
    sink.needless_rest("transforms.", "`transforms` does not list it");
    sink.needless_rest(
        "predicates",
        "a predicate counts with the transform that uses it",
    );
}

/// A source that unwraps its own records sends deletes in forms that `unwrap` knows.
pub fn at_source(source: &mut Connector, chain: &mut Chain) {
    let Some(Transform { name, prefix, .. }) =
        listed(source).into_iter().find(|it| is_unwrap(&it.class))
    else {
        return;
    };
    if chain.unwrap.is_none() {
        chain.unwrap = Some(deletes(
            source,
            &prefix,
            Step::of(&format!("the source's transform {name}")),
        ));
        source.translated(&format!("{prefix}type"), "the plugin unwrap");
    }
}

fn scope(sink: &Connector, prefix: &str) -> Scope {
    let Some(predicate) = sink.get(&format!("{prefix}predicate")) else {
        return Scope::All;
    };
    let option = |name: &str| {
        sink.get(&format!("predicates.{predicate}.{name}"))
            .unwrap_or_default()
    };
    match (
        option("type").rsplit('.').next(),
        sink.is_on(&format!("{prefix}negate")),
    ) {
        (Some("RecordIsTombstone"), true) => Scope::All,
        (Some("RecordIsTombstone"), false) => Scope::Tombstones,
        (Some("TopicNameMatches"), false) => java::whole(&option("pattern"))
            .map_or(Scope::Unknown, |it| Scope::Topics(it.as_str().to_owned())),
        _ => Scope::Unknown,
    }
}

/// Only the rewriting modes gave the connector a row for a delete. It skipped the null values of the others.
fn deletes(from: &mut Connector, prefix: &str, mut step: Step) -> Step {
    let [new, old] = ["delete.tombstone.handling.mode", "delete.handling.mode"]
        .map(|name| format!("{prefix}{name}"));
    let option = if from.get(&new).is_some() { &new } else { &old };
    let mode = from
        .get(option)
        .map_or("drop".into(), |mode| mode.to_lowercase());
    let are_flagged = matches!(&*mode, "rewrite" | "rewrite-with-tombstone");
    if !are_flagged {
        step.comment += " Deletes never reached the tables; deletes = \"flag\" stores them.";
    }
    if !are_flagged
        && !matches!(
            &*mode,
            "drop" | "none" | "tombstone" | "delete-to-tombstone"
        )
    {
        from.unsupported(
            option,
            "Debezium has no such mode, so deletes are dropped; see unwrap.deletes",
        );
    }
    step.options.insert(
        "deletes".into(),
        if are_flagged { "flag" } else { "drop" }.into(),
    );
    from.translated(option, "unwrap.deletes");
    from.needless(&old, "delete.tombstone.handling.mode overrides it");
    step
}

fn unwrap(sink: &mut Connector, prefix: &str, step: Step) -> Step {
    let (mut step, option) = (deletes(sink, prefix, step), |name: &str| {
        format!("{prefix}{name}")
    });
    let added: Vec<_> = sink
        .list(&option("add.fields"))
        .iter()
        .map(|field| literal(field))
        .collect();
    // Before add.fields, the source's fields had an option of their own.
    let added = [
        added,
        sink.list(&option("add.source.fields"))
            .iter()
            .map(|field| literal(field))
            .collect(),
    ]
    .concat();
    if !added.is_empty() {
        step.options.insert("add_fields".into(), added.into());
        ["add.fields", "add.source.fields"]
            .iter()
            .for_each(|name| sink.translated(&option(name), "unwrap.add_fields"));
        if sink
            .get_even_empty(&option("add.fields.prefix"))
            .is_some_and(|prefix| prefix != "__")
        {
            let advice = "added fields always start with __: add such columns, and give yours a DEFAULT from them";
            sink.unsupported(&option("add.fields.prefix"), advice);
        }
    }
    sink.needless_rest(&option("add.fields"), "added fields start with __");
    sink.needless_rest(&option("add.headers"), "the connector stored no headers");
    sink.needless(
        &option("operation.header"),
        "the connector stored no headers",
    );
    sink.needless(
        &option("drop.tombstones"),
        "tombstones are dropped, as the connector skipped them",
    );
    keeps_nulls(sink, &option("replace.null.with.default"));
    for name in ["route.by.field", "drop.fields.header.name"].map(option) {
        if sink.get(&name).is_some() {
            sink.unsupported(&name, "write it as a plugin, as docs/plugins.md shows");
        }
        sink.needless(&name, "it is empty");
    }
    sink.needless_rest(
        &option("drop.fields."),
        "it counts only with drop.fields.header.name",
    );
    step
}

fn flatten(sink: &mut Connector, prefix: &str, mut step: Step) -> Step {
    let option = format!("{prefix}delimiter");
    step.options.insert(
        "delimiter".into(),
        literal(&sink.get_even_empty(&option).unwrap_or_else(|| ".".into())).into(),
    );
    sink.translated(&option, "flatten.delimiter");
    step
}
