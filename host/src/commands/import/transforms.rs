//! Goes through Connect's single message transforms (SMTs), and finds what replaces each.

use super::chain::{Chain, Step};
use super::connector::{Advice, Connector, Target};
use super::draft::{Draft, literal};
use super::routes::Routing;
use super::{java, times, unwrap};

/// Transforms that mask or drop data. Running without one would store what was meant to stay out.
const WITHHOLDING: [&str; 4] = ["MaskField", "ReplaceField", "Filter", "Drop"];

struct Transform {
    name: String,
    /// What its options start with.
    prefix: String,
    /// Without its package, such as `Flatten$Value`.
    class: String,
}

impl Transform {
    /// The class without `$Key` or `$Value`.
    fn kind(&self) -> &str {
        self.class.split('$').next().unwrap_or_default()
    }

    fn is_for_keys(&self) -> bool {
        self.class
            .split_once('$')
            .is_some_and(|(_, side)| side == "Key")
    }
}

/// The records that a transform applied to, by its predicate.
#[derive(PartialEq)]
enum Scope {
    All,
    /// Those of the topics that match this pattern.
    Topics(String),
    Tombstones,
    /// The config cannot express its predicate.
    Other,
}

pub fn translate(
    sink: &mut Connector,
    has_schemas: bool,
    chain: &mut Chain,
    routing: &mut Routing,
) {
    for transform in listed(sink) {
        let prefix = &transform.prefix;
        let kind = transform.kind();
        let scope = scope(sink, prefix);
        if scope == Scope::Tombstones {
            sink.needless_rest(prefix, "tombstones are dropped");
            continue;
        }
        if transform.is_for_keys() && matches!(kind, "Flatten" | "TimestampConverter") {
            sink.needless_rest(
                prefix,
                "it changed only keys, which the connector did not store",
            );
            continue;
        }
        match replace(sink, &transform, scope, has_schemas, chain, routing) {
            Ok(target) => {
                for name in ["type", "predicate", "negate"] {
                    sink.translated(&format!("{prefix}{name}"), target);
                }
                // Any option that is left may be a misspelling.
                sink.unsupported_rest(prefix, &format!("wasmhouse knows no such option of {kind}"));
            }
            Err(advice) => {
                sink.unsupported_rest(prefix, &format!("{kind} is not translated: {advice}"));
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

/// If the source unwraps its own records, the plugin `unwrap` is still needed for their deletes.
pub fn translate_at_source(source: &mut Connector, chain: &mut Chain, draft: &mut Draft) {
    let transforms = listed(source);
    for Transform { prefix, class, .. } in &transforms {
        let expand = format!("{prefix}table.expand.json.payload");
        if class == "EventRouter" && !source.is_on(&expand) {
            draft.remind(&format!(
                "the outbox router sends its JSON inside a string, which is no row: set {expand}=true on the \
                 source, or parse it in a plugin"
            ));
        }
    }
    if chain.unwrap.is_none()
        && let Some(transform) = transforms
            .iter()
            .find(|transform| is_unwrap(&transform.class))
    {
        let Transform { name, prefix, .. } = transform;
        let mut step = Step::replacing(&format!("the source's transform {name}"));
        unwrap::deletes(source, prefix, &mut step);
        unwrap::tombstones_at_source(source, prefix, &mut step, draft);
        chain.unwrap = Some(step);
        source.translated(&format!("{prefix}type"), "the plugin unwrap");
    }
}

/// Adds the replacement for one transform to the chain or the routes.
fn replace(
    sink: &mut Connector,
    transform: &Transform,
    scope: Scope,
    has_schemas: bool,
    chain: &mut Chain,
    routing: &mut Routing,
) -> Result<Target, Advice> {
    let Transform { name, prefix, .. } = transform;
    let is_for_all = scope == Scope::All;
    // A plugin can be limited to some topics, but in no other way.
    let fits_a_plugin = matches!(scope, Scope::All | Scope::Topics(_));
    let mut step = Step::replacing(&format!("the transform {name}"));
    if let Scope::Topics(pattern) = scope {
        step.topics = Some(pattern);
    }
    match transform.kind() {
        kind if is_unwrap(kind) && fits_a_plugin && chain.unwrap.is_none() => {
            unwrap::translate(sink, prefix, &mut step);
            chain.unwrap = Some(step);
            Ok("the plugin unwrap")
        }
        "Flatten" if fits_a_plugin && chain.flatten.is_none() => {
            flatten_delimiter(sink, prefix, &mut step);
            chain.flatten = Some(step);
            Ok("the plugin flatten")
        }
        "TimestampConverter" if is_for_all => {
            times::timestamp_converter(sink, prefix, has_schemas, chain)
        }
        "TimezoneConverter" if is_for_all => times::timezone_converter(sink, prefix, chain),
        "RegexRouter" if is_for_all => routing.add_router(sink, prefix),
        kind if WITHHOLDING.contains(&kind) && !transform.is_for_keys() => {
            chain.to_be_written.push(name.clone());
            Err(
                "write it as a plugin, as docs/plugins.md shows; a [[plugin]] in the config waits \
                 for it",
            )
        }
        _ if is_for_all => Err("write it as a plugin, as docs/plugins.md shows"),
        _ => Err("it has a predicate; write it as a plugin, as docs/plugins.md shows"),
    }
}

/// The transforms that the option `transforms` lists, in order.
fn listed(connector: &Connector) -> Vec<Transform> {
    let mut transforms = Vec::new();
    for name in connector.list("transforms") {
        let prefix = format!("transforms.{name}.");
        let class = connector.get(&format!("{prefix}type")).unwrap_or_default();
        transforms.push(Transform {
            name,
            prefix,
            class: java::simple_name(&class).to_owned(),
        });
    }
    transforms
}

/// Debezium's transform that unwraps an envelope, by its current name or its old one.
fn is_unwrap(class: &str) -> bool {
    matches!(class, "ExtractNewRecordState" | "UnwrapFromEnvelope")
}

fn scope(sink: &Connector, prefix: &str) -> Scope {
    let Some(predicate) = sink.get(&format!("{prefix}predicate")) else {
        return Scope::All;
    };
    let class = sink
        .get(&format!("predicates.{predicate}.type"))
        .unwrap_or_default();
    let pattern = sink
        .get(&format!("predicates.{predicate}.pattern"))
        .unwrap_or_default();
    let is_negated = sink.is_on(&format!("{prefix}negate"));
    match java::simple_name(&class) {
        // Tombstones are dropped anyway.
        "RecordIsTombstone" if is_negated => Scope::All,
        "RecordIsTombstone" => Scope::Tombstones,
        "TopicNameMatches" if !is_negated => match java::anchored(&pattern) {
            Some(pattern) => Scope::Topics(pattern.as_str().to_owned()),
            None => Scope::Other,
        },
        _ => Scope::Other,
    }
}

fn flatten_delimiter(sink: &mut Connector, prefix: &str, step: &mut Step) {
    let option = format!("{prefix}delimiter");
    let delimiter = literal(sink.get_even_empty(&option).as_deref().unwrap_or("."));
    step.options.insert("delimiter".into(), delimiter.into());
    sink.translated(&option, "flatten.delimiter");
}
