//! Turns a JSON Schema into a Connect schema. The records are JSON already, and are not validated against it.

use super::scalars;
use super::scalars::{Budget, required};
use serde_json::Value;
use std::collections::HashMap;
use wasmhouse_values::schema::{Layout, Schema};

pub fn convert(text: &str, references: &HashMap<String, String>) -> Result<Schema, String> {
    let parse = |text: &str| serde_json::from_str::<Value>(text).map_err(|error| error.to_string());
    let documents = references
        .iter()
        .map(|(name, text)| Ok((name.as_str(), parse(text)?)));
    let (root, documents) = (parse(text)?, documents.collect::<Result<_, String>>()?);
    Converter {
        documents: &documents,
        open: vec![&root],
        budget: Budget::default(),
    }
    .convert(&root, &root, 0)
}

struct Converter<'a> {
    documents: &'a HashMap<&'a str, Value>,
    /// The targets of the references that the current type is inside of.
    open: Vec<&'a Value>,
    budget: Budget,
}

/// For a value that may be of several kinds. A String column takes any.
fn anything() -> Schema {
    Schema {
        optional: true,
        ..scalars::json_text()
    }
}

impl<'a> Converter<'a> {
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
        if let Some(choices) = node["oneOf"]
            .as_array()
            .or(node["anyOf"].as_array())
            .filter(|_| node["type"].is_null())
        {
            let [only] = choices
                .iter()
                .filter(|choice| choice["type"] != "null")
                .collect::<Vec<_>>()[..]
            else {
                return Ok(anything());
            };
            let schema = self.convert(only, document, depth + 1)?;
            return Ok(Schema {
                optional: schema.optional || choices.len() > 1,
                ..schema
            });
        }
        let kinds = node["type"]
            .as_array()
            .map_or(std::slice::from_ref(&node["type"]), Vec::as_slice);
        let mut solid = kinds
            .iter()
            .filter_map(Value::as_str)
            .filter(|kind| *kind != "null");
        let declared = node["connect.type"]
            .as_str()
            .and_then(scalars::connect_type);
        let layout = match (declared, solid.next(), solid.next()) {
            (Some(layout), ..) => layout,
            (_, _, Some(_)) => return Ok(anything()),
            (_, Some("boolean"), _) => Layout::Boolean,
            (_, Some("integer"), _) => Layout::Int64,
            (_, Some("number"), _) => Layout::Double,
            (_, Some("string"), _) => Layout::String,
            (_, Some("array"), _) => Layout::Array(Box::new(self.convert(
                &node["items"],
                document,
                depth + 1,
            )?)),
            (_, Some("object"), _)
                if node["properties"].is_null() && node["additionalProperties"].is_object() =>
            {
                let values = self.convert(&node["additionalProperties"], document, depth + 1)?;
                Layout::Map(Box::new(required(Layout::String)), Box::new(values))
            }
            _ => match self.fields(node, document, depth)? {
                fields if fields.is_empty() => return Ok(anything()),
                fields => Layout::Struct(fields),
            },
        };
        let name = match (node["format"].as_str(), &layout) {
            (Some("date-time"), Layout::String) => Some("io.debezium.time.ZonedTimestamp"),
            (Some("date"), Layout::String) => Some("io.debezium.time.IsoDate"),
            (Some("uuid"), Layout::String) => Some("io.debezium.data.Uuid"),
            // Connect's converter keeps a type's name here.
            _ => node["title"].as_str(),
        };
        let optional = kinds.iter().any(|kind| kind == "null");
        Ok(scalars::with_parameters(
            Schema {
                name: name.map(String::from),
                optional,
                ..required(layout)
            },
            node,
        ))
    }

    fn follow(
        &mut self,
        reference: &str,
        document: &'a Value,
        depth: usize,
    ) -> Result<Schema, String> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let document = if name.is_empty() {
            Some(document)
        } else {
            self.documents.get(name.trim_start_matches("./"))
        };
        let Some((document, target)) = document.and_then(|it| Some((it, it.pointer(pointer)?)))
        else {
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

    fn fields(
        &mut self,
        node: &'a Value,
        document: &'a Value,
        depth: usize,
    ) -> Result<Vec<(String, Schema)>, String> {
        let mut fields = Vec::new();
        for part in node["allOf"].as_array().into_iter().flatten() {
            fields.extend_from_slice(self.convert(part, document, depth + 1)?.fields());
        }
        let mut properties: Vec<_> = node["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .collect();
        properties.sort_by_key(|(_, property)| property["connect.index"].as_u64());
        for (name, property) in properties {
            let schema = self.convert(property, document, depth + 1)?;
            // Connect's converter lists nothing as required, and allows null where a field is optional.
            let is_required = property["connect.index"].is_u64()
                || node["required"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(|it| it == name));
            fields.retain(|(other, _)| other != name);
            fields.push((
                name.clone(),
                Schema {
                    optional: schema.optional || !is_required,
                    ..schema
                },
            ));
        }
        Ok(fields)
    }
}
