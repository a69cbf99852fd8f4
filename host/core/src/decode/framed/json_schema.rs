//! Turns a JSON Schema into a Connect schema. The records are JSON already, and are not validated against it.

use super::budget::Budget;
use super::connect::{self, required};
use serde_json::Value;
use std::collections::HashMap;
use wasmhouse_values::schema::{Layout, Schema};

pub fn convert(text: &str, references: &HashMap<String, String>) -> Result<Schema, String> {
    let parse = |text: &str| serde_json::from_str::<Value>(text).map_err(|error| error.to_string());
    let root = parse(text)?;
    let mut documents = HashMap::new();
    for (name, text) in references {
        documents.insert(name.as_str(), parse(text)?);
    }
    let mut converter = Converter {
        documents: &documents,
        open: vec![&root],
        budget: Budget::default(),
    };
    converter.convert(&root, &root, 0)
}

struct Converter<'a> {
    /// The referenced schemas, by name.
    documents: &'a HashMap<&'a str, Value>,
    /// The targets of the references that the current type is inside of.
    open: Vec<&'a Value>,
    budget: Budget,
}

/// For a value that may be of several kinds. A String column takes any.
fn anything() -> Schema {
    Schema {
        optional: true,
        ..connect::json_text()
    }
}

/// `type` may be one name or a list of them.
fn type_names(node: &Value) -> impl Iterator<Item = &str> {
    let one_or_many = &node["type"];
    let many = one_or_many.as_array().into_iter().flatten();
    many.chain([one_or_many]).filter_map(Value::as_str)
}

impl<'a> Converter<'a> {
    /// Converts `node`, which is part of `document`.
    fn convert(
        &mut self,
        node: &'a Value,
        document: &'a Value,
        depth: usize,
    ) -> Result<Schema, String> {
        self.budget.spend(depth)?;
        if let Some(reference) = node["$ref"].as_str() {
            return self.follow(reference, document, depth);
        }
        if node["type"].is_null()
            && let Some(choices) = node["oneOf"].as_array().or(node["anyOf"].as_array())
        {
            return self.one_of(choices, document, depth);
        }
        let Some(layout) = self.layout(node, document, depth)? else {
            return Ok(anything());
        };
        let name = match (node["format"].as_str(), &layout) {
            (Some("date-time"), Layout::String) => Some("io.debezium.time.ZonedTimestamp"),
            (Some("date"), Layout::String) => Some("io.debezium.time.IsoDate"),
            (Some("uuid"), Layout::String) => Some("io.debezium.data.Uuid"),
            // Connect's converter keeps a type's name here.
            _ => node["title"].as_str(),
        };
        let schema = Schema {
            name: name.map(String::from),
            optional: type_names(node).any(|name| name == "null"),
            ..Schema::new(layout)
        };
        Ok(connect::with_parameters(schema, node))
    }

    /// A choice between one type and null is that type, made optional. Any other choice can be anything.
    fn one_of(
        &mut self,
        choices: &'a [Value],
        document: &'a Value,
        depth: usize,
    ) -> Result<Schema, String> {
        let mut not_null = choices.iter().filter(|choice| choice["type"] != "null");
        let (Some(only), None) = (not_null.next(), not_null.next()) else {
            return Ok(anything());
        };
        let mut schema = self.convert(only, document, depth + 1)?;
        schema.optional |= choices.len() > 1;
        Ok(schema)
    }

    /// None if the value can have several types, or is an object of which nothing is known.
    fn layout(
        &mut self,
        node: &'a Value,
        document: &'a Value,
        depth: usize,
    ) -> Result<Option<Layout>, String> {
        if let Some(declared) = node["connect.type"]
            .as_str()
            .and_then(connect::layout_named)
        {
            return Ok(Some(declared));
        }
        let mut not_null = type_names(node).filter(|name| *name != "null");
        let type_name = not_null.next();
        if not_null.next().is_some() {
            return Ok(None);
        }
        let is_map = node["properties"].is_null() && node["additionalProperties"].is_object();
        Ok(Some(match type_name {
            Some("boolean") => Layout::Boolean,
            Some("integer") => Layout::Int64,
            Some("number") => Layout::Double,
            Some("string") => Layout::String,
            Some("array") => {
                let items = self.convert(&node["items"], document, depth + 1)?;
                Layout::Array(Box::new(items))
            }
            Some("object") if is_map => {
                let values = self.convert(&node["additionalProperties"], document, depth + 1)?;
                Layout::Map(Box::new(required(Layout::String)), Box::new(values))
            }
            _ => {
                let fields = self.fields(node, document, depth)?;
                if fields.is_empty() {
                    return Ok(None);
                }
                Layout::Struct(fields)
            }
        }))
    }

    /// Converts the target of a `$ref`. One that is missing, or that contains itself, can be anything.
    fn follow(
        &mut self,
        reference: &str,
        document: &'a Value,
        depth: usize,
    ) -> Result<Schema, String> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let document = match name {
            "" => Some(document),
            _ => self.documents.get(name.trim_start_matches("./")),
        };
        let target = document.and_then(|document| document.pointer(pointer));
        let (Some(document), Some(target)) = (document, target) else {
            return Ok(anything());
        };
        if self.open.iter().any(|open| std::ptr::eq(*open, target)) {
            return Ok(anything());
        }
        self.open.push(target);
        let schema = self.convert(target, document, depth + 1);
        self.open.pop();
        schema
    }

    /// The fields of an object: those of its `allOf`, then its own, which replace any of the same name.
    fn fields(
        &mut self,
        node: &'a Value,
        document: &'a Value,
        depth: usize,
    ) -> Result<Vec<(String, Schema)>, String> {
        let mut fields = Vec::new();
        for base in node["allOf"].as_array().into_iter().flatten() {
            fields.extend_from_slice(self.convert(base, document, depth + 1)?.fields());
        }
        let mut properties: Vec<_> = node["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .collect();
        properties.sort_by_key(|(_, property)| property["connect.index"].as_u64());
        for (name, property) in properties {
            let mut schema = self.convert(property, document, depth + 1)?;
            let is_listed = node["required"]
                .as_array()
                .is_some_and(|names| names.iter().any(|listed| listed == name));
            // Connect's converter lists nothing as required. It marks an optional field by allowing null.
            let is_from_connect = property["connect.index"].is_u64();
            if !is_listed && !is_from_connect {
                schema.optional = true;
            }
            fields.retain(|(other, _)| other != name);
            fields.push((name.clone(), schema));
        }
        Ok(fields)
    }
}
