//! Turns an Avro schema into a plan for reading, and a Connect schema.
//!
//! The `apache-avro` crate drops the attributes of primitive types, and `connect.name` there is all that tells a
//! Debezium timestamp from a number.

use super::avro::{Key, Node, Types};
use super::scalars;
use super::scalars::{Budget, required};
use serde_json::Value;
use std::collections::HashMap;
use wasmhouse_values::json::quoted;
use wasmhouse_values::schema::{Layout, Logical, Schema};

type Compiled = Result<(Node, Schema), String>;

pub fn compile(
    text: &str,
    references: &HashMap<String, String>,
) -> Result<(Types, Schema), String> {
    let documents = [text]
        .into_iter()
        .chain(references.values().map(String::as_str))
        .map(serde_json::from_str);
    let documents: Vec<Value> = documents
        .collect::<Result<_, _>>()
        .map_err(|error| error.to_string())?;
    let mut compiler = Compiler::default();
    documents
        .iter()
        .rev()
        .for_each(|document| compiler.declare(document, ""));
    let (root, schema) = compiler.compile(&documents[0], "", 0)?;
    Ok((
        Types {
            root,
            records: compiler.records,
        },
        schema,
    ))
}

#[derive(Default)]
struct Compiler<'a> {
    /// By full name.
    named: HashMap<String, &'a Value>,
    records: Vec<Vec<(Key, Node)>>,
    /// The records that the current type is inside of, with their indexes.
    open: Vec<(String, usize)>,
    budget: Budget,
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

fn full_name(node: &Value, namespace: &str) -> Option<String> {
    Some(qualified(
        node["name"].as_str()?,
        node["namespace"].as_str().unwrap_or(namespace),
    ))
}

fn namespace_of(full_name: &str) -> &str {
    full_name
        .rsplit_once('.')
        .map_or("", |(namespace, _)| namespace)
}

fn list(node: &Value) -> &[Value] {
    node.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Compiler<'a> {
    fn declare(&mut self, node: &'a Value, namespace: &str) {
        list(node)
            .iter()
            .for_each(|branch| self.declare(branch, namespace));
        if !node.is_object() {
            return;
        }
        let name = full_name(node, namespace).filter(|_| {
            matches!(
                node["type"].as_str(),
                Some("record" | "error" | "enum" | "fixed")
            )
        });
        let inner = name.as_deref().map_or(namespace, namespace_of);
        let fields = list(&node["fields"]).iter().map(|field| &field["type"]);
        fields
            .chain([&node["type"], &node["items"], &node["values"]])
            .for_each(|part| self.declare(part, inner));
        self.named.extend(name.map(|name| (name, node)));
    }

    fn compile(&mut self, node: &'a Value, namespace: &str, depth: usize) -> Compiled {
        self.budget.spend(depth)?;
        let kind = match node {
            Value::Array(branches) => return self.union(branches, namespace, depth),
            Value::Object(_) if !node["type"].is_string() => {
                return self.compile(&node["type"], namespace, depth + 1);
            }
            _ => node
                .as_str()
                .or(node["type"].as_str())
                .ok_or("a type is missing")?,
        };
        let (read, layout) = match kind {
            "null" => return Ok((Node::Null, Schema::new(Layout::String))),
            "boolean" => (Node::Boolean, Layout::Boolean),
            "int" => (
                Node::Integer,
                node["connect.type"]
                    .as_str()
                    .and_then(scalars::connect_type)
                    .unwrap_or(Layout::Int32),
            ),
            "long" => (Node::Integer, Layout::Int64),
            "float" => (Node::Float, Layout::Float),
            "double" => (Node::Double, Layout::Double),
            "string" => (Node::String, Layout::String),
            "bytes" => (Node::Bytes(None), Layout::Bytes),
            "fixed" => (
                Node::Bytes(Some(
                    node["size"].as_u64().ok_or("a fixed has no size")? as usize
                )),
                Layout::Bytes,
            ),
            "enum" => {
                let labels = list(&node["symbols"])
                    .iter()
                    .map(Value::to_string)
                    .collect();
                return Ok((
                    Node::Enum(labels),
                    required(Layout::String).named("io.debezium.data.Enum"),
                ));
            }
            "array" => self.array(&node["items"], namespace, depth)?,
            "map" => {
                let (values, schema) = self.compile(&node["values"], namespace, depth + 1)?;
                (
                    Node::Map(Box::new([Node::String, values])),
                    Layout::Map(Box::new(required(Layout::String)), Box::new(schema)),
                )
            }
            "record" | "error" => self.record(node, namespace, depth)?,
            name => return self.reference(name, namespace, depth),
        };
        let name = node["connect.name"].as_str().map(String::from);
        let name =
            name.or_else(|| full_name(node, namespace).filter(|_| matches!(read, Node::Record(_))));
        let default =
            Some(&node["connect.default"]).filter(|it| !it.is_null() && layout != Layout::Bytes);
        let schema = Schema {
            name,
            default: default.map(Value::to_string),
            ..required(layout)
        };
        Ok(self.logical(node, read, scalars::with_parameters(schema, node)))
    }

    fn reference(&mut self, name: &str, namespace: &str, depth: usize) -> Compiled {
        let found = [qualified(name, namespace), name.to_owned()]
            .into_iter()
            .find_map(|name| Some((*self.named.get(&name)?, name)));
        let (definition, name) = found.ok_or_else(|| format!("the type {name} is not defined"))?;
        match self.open.iter().find(|(open, _)| *open == name) {
            Some((_, index)) => Ok((Node::Again(*index), scalars::json_text())),
            None => self.compile(definition, namespace_of(&name), depth),
        }
    }

    fn record(
        &mut self,
        node: &'a Value,
        namespace: &str,
        depth: usize,
    ) -> Result<(Node, Layout), String> {
        let (name, index) = (
            full_name(node, namespace).ok_or("a record has no name")?,
            self.records.len(),
        );
        self.records.push(Vec::new());
        self.open.push((name.clone(), index));
        let mut fields = Vec::new();
        for field in list(&node["fields"]) {
            let field_name = field["name"].as_str().ok_or("a field has no name")?;
            let (read, schema) = self.compile(&field["type"], namespace_of(&name), depth + 1)?;
            self.records[index].push((Key::new(field_name), read));
            fields.push((field_name.to_owned(), schema));
        }
        self.open.pop();
        Ok((Node::Record(index), Layout::Struct(fields)))
    }

    /// Connect's converter writes a map whose keys are not plain strings as an array of entries.
    fn array(
        &mut self,
        items: &'a Value,
        namespace: &str,
        depth: usize,
    ) -> Result<(Node, Layout), String> {
        let (read, schema) = self.compile(items, namespace, depth + 1)?;
        let is_entry = schema.name.as_deref() == Some("io.confluent.connect.avro.MapEntry")
            || items["connect.internal.type"] == "MapEntry";
        Ok(match (&read, schema.fields()) {
            (Node::Record(index), [(_, keys), (_, values)]) if is_entry => {
                let sides = [0, 1].map(|side| self.records[*index][side].1.clone());
                (
                    Node::Map(Box::new(sides)),
                    Layout::Map(Box::new(keys.clone()), Box::new(values.clone())),
                )
            }
            _ => (Node::Array(Box::new(read)), Layout::Array(Box::new(schema))),
        })
    }

    fn union(&mut self, branches: &'a [Value], namespace: &str, depth: usize) -> Compiled {
        let (mut nodes, mut fields) = (Vec::new(), Vec::<(String, Schema)>::new());
        for branch in branches {
            if branch.is_array() {
                return Err("a union holds a union".into());
            }
            let (read, schema) = self.compile(branch, namespace, depth + 1)?;
            let full = branch
                .as_str()
                .or(branch["name"].as_str())
                .or(branch["type"].as_str())
                .unwrap_or_default();
            let mut name = full.rsplit('.').next().unwrap_or(full).to_owned();
            while fields.iter().any(|(other, _)| *other == name) {
                name.push('_');
            }
            let is_null = matches!(read, Node::Null);
            nodes.push(((!is_null).then(|| quoted(&name)), read));
            fields.extend((!is_null).then_some((
                name,
                Schema {
                    optional: true,
                    ..schema
                },
            )));
        }
        let optional = fields.len() < nodes.len();
        Ok(if fields.len() > 1 {
            (
                Node::Union(nodes),
                Schema {
                    optional,
                    ..Schema::new(Layout::Struct(fields))
                },
            )
        } else {
            let schema = fields
                .pop()
                .map_or(Schema::new(Layout::String), |(_, schema)| schema);
            (
                Node::Optional(nodes.into_iter().map(|(_, read)| read).collect()),
                Schema { optional, ..schema },
            )
        })
    }

    /// Applies Avro's own logical types, where Connect has given none, and the decimals of both.
    fn logical(&self, node: &Value, read: Node, schema: Schema) -> (Node, Schema) {
        let time = |name: &str| schema.clone().named(&format!("io.debezium.time.{name}"));
        let own = node["logicalType"]
            .as_str()
            .filter(|_| schema.name.is_none())
            .unwrap_or_default();
        let scale = schema
            .parameter("scale")
            .and_then(|it| it.parse().ok())
            .or(node["scale"].as_i64())
            .unwrap_or(0) as i32;
        let schema = match (&read, own) {
            (Node::Bytes(fixed), _) if schema.logical() == Some(Logical::Decimal) => {
                return (
                    Node::Decimal(*fixed, scale),
                    schema.with_parameter("scale", &scale.to_string()),
                );
            }
            (Node::Bytes(fixed), "decimal") => {
                let precision = node["precision"].as_u64().map(|it| it.to_string());
                return (
                    Node::Decimal(*fixed, scale),
                    scalars::decimal(precision.as_deref(), &scale.to_string()),
                );
            }
            (Node::Record(index), _)
                if schema.logical() == Some(Logical::VariableDecimal)
                    && matches!(
                        self.records[*index][..],
                        [(_, Node::Integer), (_, Node::Bytes(None))]
                    ) =>
            {
                return (Node::VariableDecimal, schema);
            }
            (Node::Bytes(Some(16)), "uuid") => {
                return (
                    Node::Uuid,
                    required(Layout::String).named("io.debezium.data.Uuid"),
                );
            }
            (Node::Integer, "timestamp-millis") => return (Node::Instant(3), scalars::instant(3)),
            (Node::Integer, "timestamp-micros") => return (Node::Instant(6), scalars::instant(6)),
            (Node::Integer, "timestamp-nanos") => return (Node::Instant(9), scalars::instant(9)),
            (Node::String, "uuid") => schema.named("io.debezium.data.Uuid"),
            (Node::Integer, "date") => time("Date"),
            (Node::Integer, "time-millis") => time("Time"),
            (Node::Integer, "time-micros") => time("MicroTime"),
            (Node::Integer, "local-timestamp-millis") => time("Timestamp"),
            (Node::Integer, "local-timestamp-micros") => time("MicroTimestamp"),
            (Node::Integer, "local-timestamp-nanos") => time("NanoTimestamp"),
            _ => schema,
        };
        (read, schema)
    }
}
