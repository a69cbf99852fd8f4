//! Finds the connectors in files of Connect's REST JSON or of Java properties.

use super::connector::{Connector, Options, Role};
use serde_json::{Map, Value};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use wasmhouse_core::config::as_utf8;
use wasmhouse_core::problem::Usage;

const FORMATS_HELP: &str = "give what Connect's GET /connectors/NAME prints, or a .properties \
    file; docs/migrating.md shows how";
const SINK_CLASSES: [&str; 3] = [
    "com.clickhouse.kafka.connect.ClickHouseSinkConnector",
    "ClickHouseSinkConnector",
    "ClickHouseSink",
];

pub struct InputFile {
    /// What messages call it.
    pub name: String,
    pub text: String,
}

impl InputFile {
    /// The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Usage> {
        let name = path.display().to_string();
        let cannot_read = |error| {
            Usage::new(
                format!("cannot read {name}: {error}"),
                "name a connector's config, saved as UTF-8",
            )
        };
        if name == "-" {
            return Ok(Self {
                text: read_text(std::io::stdin()).map_err(cannot_read)?,
                name: "standard input".into(),
            });
        }
        let text = File::open(path).and_then(read_text).map_err(cannot_read)?;
        Ok(Self { name, text })
    }
}

fn read_text(bytes: impl Read) -> std::io::Result<String> {
    std::io::read_to_string(as_utf8(bytes))
}

pub struct Connectors {
    pub sink: Connector,
    pub source: Option<Connector>,
    pub worker: Option<Connector>,
}

/// Fails unless the files hold exactly one sink, and at most one source and one worker.
pub fn connectors(files: &[InputFile]) -> Result<Connectors, Usage> {
    let mut sink: Option<Connector> = None;
    let mut source = None;
    let mut worker = None;
    for InputFile { name, text } in files {
        let configs =
            parse(text).map_err(|reason| Usage::new(format!("{name}: {reason}"), FORMATS_HELP))?;
        for options in configs {
            let role = role_of(name, &options)?;
            let slot = match role {
                Role::Sink => &mut sink,
                Role::Source => &mut source,
                Role::Worker => &mut worker,
            };
            if let Some(first) = slot {
                return Err(Usage::new(
                    format!(
                        "{name}: this is a second {role}, after the one in {}",
                        first.file
                    ),
                    "a config has one consumer group: import each sink by itself, with at most \
                     one source and worker",
                ));
            }
            *slot = Some(Connector::new(role, name, options));
        }
    }
    let Some(sink) = sink else {
        return Err(Usage::new(
            "none of the files holds a sink",
            "add the config of the ClickHouse sink connector, which says where the records go",
        ));
    };
    Ok(Connectors {
        sink,
        source,
        worker,
    })
}

fn role_of(file: &str, options: &Options) -> Result<Role, Usage> {
    let has = |name: &str| options.contains_key(name);
    match options.get("connector.class").map(|class| class.trim()) {
        Some(class) if SINK_CLASSES.contains(&class) => Ok(Role::Sink),
        Some(class) if class.starts_with("io.debezium.connector.") && !class.contains("Sink") => {
            Ok(Role::Source)
        }
        Some(class) => Err(Usage::new(
            format!("{file}: the connector's class is {class:?}"),
            "only ClickHouse's own sink connector and Debezium's sources can be imported",
        )),
        None if has("topics") || has("topics.regex") => Ok(Role::Sink),
        None if has("bootstrap.servers") => Ok(Role::Worker),
        None => Err(Usage::new(
            format!("{file}: there is no connector.class in it"),
            FORMATS_HELP,
        )),
    }
}

/// The configs in one file, or why it has none.
fn parse(text: &str) -> Result<Vec<Options>, String> {
    if text.trim_start().starts_with(['{', '[']) {
        parse_json(text)
    } else {
        Ok(vec![parse_properties(text)?])
    }
}

fn parse_properties(text: &str) -> Result<Options, String> {
    let mut options = Options::new();
    java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|name, value| {
            options.insert(name, value);
        })
        .map_err(|error| format!("these are no Java properties: {error}"))?;
    Ok(options)
}

/// A file may hold several JSON documents, one after another.
fn parse_json(text: &str) -> Result<Vec<Options>, String> {
    let documents: Vec<Value> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| format!("this is no JSON: {error}"))?;
    let mut configs = Vec::new();
    for document in &documents {
        collect_configs(document, &mut configs)?;
    }
    Ok(configs)
}

/// Takes a bare config, `{"name", "config"}`, a list of those, or the answer to
/// `GET /connectors?expand=info`.
fn collect_configs(json: &Value, configs: &mut Vec<Options>) -> Result<(), String> {
    let has_info = |connector: &Value| connector["info"].is_object();
    match json {
        Value::Array(items) => {
            for item in items {
                collect_configs(item, configs)?;
            }
        }
        Value::Object(by_name) if !by_name.is_empty() && by_name.values().all(has_info) => {
            for connector in by_name.values() {
                collect_configs(&connector["info"], configs)?;
            }
        }
        Value::Object(bare) => {
            let mut options = as_options(json["config"].as_object().unwrap_or(bare))?;
            if let Some(name) = json["name"].as_str() {
                options.insert("name".to_owned(), name.to_owned());
            }
            configs.push(options);
        }
        _ => return Err("its JSON holds no connector's config".into()),
    }
    Ok(())
}

fn as_options(config: &Map<String, Value>) -> Result<Options, String> {
    let mut options = Options::new();
    for (name, value) in config {
        let text = match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::Array(_) | Value::Object(_) => {
                return Err(format!(
                    "{name:?} is a list or an object, where Connect takes text"
                ));
            }
        };
        options.insert(name.clone(), text);
    }
    Ok(options)
}
