//! Finds the connectors in files of Connect's REST JSON or of Java properties.

use super::connector::Connector;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use wasmhouse_core::problem::Usage;

const FORMS: &str = "give what Connect's GET /connectors/NAME prints, or a .properties file; docs/migrating.md shows how";
const SINK_CLASSES: [&str; 3] = [
    "com.clickhouse.kafka.connect.ClickHouseSinkConnector",
    "ClickHouseSinkConnector",
    "ClickHouseSink",
];

pub struct Setup {
    pub sink: Connector,
    pub source: Option<Connector>,
    pub worker: Option<Connector>,
}

type Options = BTreeMap<String, String>;

pub fn setup(files: &[(String, String)]) -> Result<Setup, Usage> {
    let (mut sink, mut source, mut worker) = (None::<Connector>, None, None);
    for (file, text) in files {
        let is_json = text.trim_start().starts_with(['{', '[']);
        let found = if is_json {
            from_json(text)
        } else {
            from_properties(text).map(|it| vec![it])
        };
        for options in found.map_err(|reason| Usage::new(format!("{file}: {reason}"), FORMS))? {
            let has = |name: &str| options.contains_key(name);
            let (slot, role) = match options.get("connector.class").map(|class| class.trim()) {
                Some(class) if SINK_CLASSES.contains(&class) => (&mut sink, "sink"),
                Some(class)
                    if class.starts_with("io.debezium.connector.") && !class.contains("Sink") =>
                {
                    (&mut source, "source")
                }
                Some(class) => {
                    let help = "only ClickHouse's own sink connector and Debezium's sources can be imported";
                    return Err(Usage::new(
                        format!("{file}: the connector's class is {class:?}"),
                        help,
                    ));
                }
                None if has("topics") || has("topics.regex") => (&mut sink, "sink"),
                None if has("bootstrap.servers") => (&mut worker, "worker"),
                None => {
                    return Err(Usage::new(
                        format!("{file}: there is no connector.class in it"),
                        FORMS,
                    ));
                }
            };
            if let Some(earlier) = slot.replace(Connector::new(role, file, options)) {
                return Err(Usage::new(
                    format!(
                        "{file}: this is a second {role}, after the one in {}",
                        earlier.file
                    ),
                    "a config has one consumer group: import each sink by itself, with at most one source and worker",
                ));
            }
        }
    }
    let help = "add the config of the ClickHouse sink connector, which says where the records go";
    Ok(Setup {
        sink: sink.ok_or_else(|| Usage::new("none of the files holds a sink", help))?,
        source,
        worker,
    })
}

fn from_properties(text: &str) -> Result<Options, String> {
    let mut options = Options::new();
    java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|name, value| drop(options.insert(name, value)))
        .map_err(|error| format!("these are no Java properties: {error}"))?;
    Ok(options)
}

fn from_json(text: &str) -> Result<Vec<Options>, String> {
    let documents = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect::<Result<Vec<Value>, _>>();
    let mut found = Vec::new();
    for document in documents.map_err(|error| format!("this is no JSON: {error}"))? {
        gather(&document, &mut found)?;
    }
    Ok(found)
}

/// Takes a bare config, `{"name", "config"}`, a list of those, or the answer to `GET /connectors?expand=info`.
fn gather(json: &Value, found: &mut Vec<Options>) -> Result<(), String> {
    match json {
        Value::Array(items) => return items.iter().try_for_each(|item| gather(item, found)),
        Value::Object(all) if !all.is_empty() && all.values().all(|it| it["info"].is_object()) => {
            return all.values().try_for_each(|it| gather(&it["info"], found));
        }
        Value::Object(outer) => {
            let mut options = options(json["config"].as_object().unwrap_or(outer))?;
            options.extend(
                json["name"]
                    .as_str()
                    .map(|name| ("name".to_owned(), name.to_owned())),
            );
            found.push(options);
        }
        _ => return Err("its JSON holds no connector's config".into()),
    }
    Ok(())
}

fn options(config: &Map<String, Value>) -> Result<Options, String> {
    let text = |(name, value): (&String, &Value)| match value {
        Value::Null => Ok((name.clone(), String::new())),
        Value::String(text) => Ok((name.clone(), text.clone())),
        Value::Bool(_) | Value::Number(_) => Ok((name.clone(), value.to_string())),
        _ => Err(format!(
            "{name:?} is a list or an object, where Connect takes text"
        )),
    };
    config.iter().map(text).collect()
}
