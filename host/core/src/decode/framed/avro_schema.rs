//! Turns an Avro schema into a plan for reading, and a Connect schema.
//!
//! The `apache-avro` crate drops the attributes of primitive types, and `connect.name` there is all that tells a
//! Debezium timestamp from a number.

use super::avro_plan::{Branch, Key, Node, Plan};
use super::budget::Budget;
use super::connect::{self, required};
use serde_json::Value;
use std::collections::HashMap;
use wasmhouse_values::json::quoted;
use wasmhouse_values::schema::{Layout, Logical, Schema};

const UUID: &str = "io.debezium.data.Uuid";

/// How to read a type, and its Connect schema.
type Compiled = Result<(Node, Schema), String>;

/// `references` has the text of the other schemas whose types `text` may name.
pub fn compile(text: &str, references: &HashMap<String, String>) -> Result<(Plan, Schema), String> {
    let parse = |text: &str| serde_json::from_str::<Value>(text).map_err(|error| error.to_string());
    let document = parse(text)?;
    let referenced: Vec<_> = references
        .values()
        .map(|text| parse(text))
        .collect::<Result<_, _>>()?;
    let mut compiler = Compiler::default();
    // The schema itself is declared last, so that its own definition of a name wins.
    for other in referenced.iter().rev() {
        compiler.declare(other, "");
    }
    compiler.declare(&document, "");
    let (root, schema) = compiler.compile(&document, "", 0)?;
    let records = compiler.records;
    Ok((Plan { root, records }, schema))
}

#[derive(Default)]
struct Compiler<'a> {
    /// The definition of each named type, by its full name.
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

fn full_name(node: &Value, enclosing_namespace: &str) -> Option<String> {
    let namespace = node["namespace"].as_str().unwrap_or(enclosing_namespace);
    Some(qualified(node["name"].as_str()?, namespace))
}

fn namespace_of(full_name: &str) -> &str {
    full_name
        .rsplit_once('.')
        .map_or("", |(namespace, _)| namespace)
}

/// The items of an array. Empty for anything else.
fn list(node: &Value) -> &[Value] {
    node.as_array().map_or(&[], Vec::as_slice)
}

/// The name of a union's branch, without its namespace.
fn short_name(branch: &Value) -> &str {
    let name = branch
        .as_str()
        .or(branch["name"].as_str())
        .or(branch["type"].as_str())
        .unwrap_or_default();
    name.rsplit_once('.').map_or(name, |(_, short)| short)
}

impl<'a> Compiler<'a> {
    /// Collects the named types that are defined in `node`, at any depth.
    fn declare(&mut self, node: &'a Value, namespace: &str) {
        for branch in list(node) {
            self.declare(branch, namespace);
        }
        if !node.is_object() {
            return;
        }
        let name = match node["type"].as_str() {
            Some("record" | "error" | "enum" | "fixed") => full_name(node, namespace),
            _ => None,
        };
        let inner_namespace = name.as_deref().map_or(namespace, namespace_of);
        for field in list(&node["fields"]) {
            self.declare(&field["type"], inner_namespace);
        }
        for key in ["type", "items", "values"] {
            self.declare(&node[key], inner_namespace);
        }
        if let Some(name) = name {
            self.named.insert(name, node);
        }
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
            "int" => {
                let declared = node["connect.type"]
                    .as_str()
                    .and_then(connect::layout_named);
                (Node::Integer, declared.unwrap_or(Layout::Int32))
            }
            "long" => (Node::Integer, Layout::Int64),
            "float" => (Node::Float, Layout::Float),
            "double" => (Node::Double, Layout::Double),
            "string" => (Node::String, Layout::String),
            "bytes" => (Node::Bytes(None), Layout::Bytes),
            "fixed" => {
                let size = node["size"].as_u64().ok_or("a fixed has no size")?;
                (Node::Bytes(Some(size as usize)), Layout::Bytes)
            }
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
        let name = match (node["connect.name"].as_str(), &read) {
            (Some(name), _) => Some(name.to_owned()),
            (None, Node::Record(_)) => full_name(node, namespace),
            (None, _) => None,
        };
        let default = &node["connect.default"];
        let has_default = !default.is_null() && layout != Layout::Bytes;
        let schema = Schema {
            name,
            default: has_default.then(|| default.to_string()),
            ..required(layout)
        };
        Ok(self.logical(node, read, connect::with_parameters(schema, node)))
    }

    /// Compiles a use of a named type.
    fn reference(&mut self, name: &str, namespace: &str, depth: usize) -> Compiled {
        let in_namespace = self.named.get_key_value(&qualified(name, namespace));
        let Some((name, &definition)) = in_namespace.or(self.named.get_key_value(name)) else {
            return Err(format!("the type {name} is not defined"));
        };
        let name = name.clone();
        match self.open.iter().find(|(open, _)| *open == name) {
            Some((_, index)) => Ok((Node::Recursive(*index), connect::json_text())),
            None => self.compile(definition, namespace_of(&name), depth),
        }
    }

    fn record(
        &mut self,
        node: &'a Value,
        namespace: &str,
        depth: usize,
    ) -> Result<(Node, Layout), String> {
        let name = full_name(node, namespace).ok_or("a record has no name")?;
        let index = self.records.len();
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

    fn union(&mut self, types: &'a [Value], namespace: &str, depth: usize) -> Compiled {
        let mut branches = Vec::new();
        // One for each branch but null.
        let mut fields: Vec<(String, Schema)> = Vec::new();
        for branch in types {
            if branch.is_array() {
                return Err("a union holds a union".into());
            }
            let (node, mut schema) = self.compile(branch, namespace, depth + 1)?;
            if matches!(node, Node::Null) {
                branches.push(Branch { name: None, node });
                continue;
            }
            let mut name = short_name(branch).to_owned();
            while fields.iter().any(|(other, _)| *other == name) {
                name.push('_');
            }
            branches.push(Branch {
                name: Some(quoted(&name)),
                node,
            });
            schema.optional = true;
            fields.push((name, schema));
        }
        let has_null = fields.len() < branches.len();
        let (node, mut schema) = if fields.len() > 1 {
            (Node::Union(branches), Schema::new(Layout::Struct(fields)))
        } else {
            let nodes = branches.into_iter().map(|branch| branch.node).collect();
            let schema = match fields.pop() {
                Some((_, schema)) => schema,
                None => Schema::new(Layout::String),
            };
            (Node::Optional(nodes), schema)
        };
        schema.optional = has_null;
        Ok((node, schema))
    }

    /// Applies logical types. Connect's, in `connect.name`, takes precedence over Avro's `logicalType`.
    fn logical(&self, node: &Value, read: Node, schema: Schema) -> (Node, Schema) {
        let avro_type = match schema.name {
            Some(_) => "",
            None => node["logicalType"].as_str().unwrap_or_default(),
        };
        let connect_scale = schema
            .parameter("scale")
            .and_then(|scale| scale.parse().ok());
        let scale = connect_scale.or(node["scale"].as_i64()).unwrap_or(0) as i32;
        let time = |name: &str| schema.clone().named(&format!("io.debezium.time.{name}"));
        match (&read, avro_type) {
            (Node::Bytes(fixed), _) if schema.logical() == Some(Logical::Decimal) => {
                let schema = schema.with_parameter("scale", &scale.to_string());
                (Node::Decimal(*fixed, scale), schema)
            }
            (Node::Bytes(fixed), "decimal") => {
                let precision = node["precision"].as_u64().map(|digits| digits.to_string());
                let schema = connect::decimal(precision.as_deref(), &scale.to_string());
                (Node::Decimal(*fixed, scale), schema)
            }
            (Node::Record(index), _) if schema.logical() == Some(Logical::VariableDecimal) => {
                match self.records[*index][..] {
                    [(_, Node::Integer), (_, Node::Bytes(None))] => (Node::VariableDecimal, schema),
                    _ => (read, schema),
                }
            }
            (Node::Bytes(Some(16)), "uuid") => (Node::Uuid, required(Layout::String).named(UUID)),
            (Node::String, "uuid") => (read, schema.named(UUID)),
            (Node::Integer, "timestamp-millis") => (Node::Instant(3), connect::instant(3)),
            (Node::Integer, "timestamp-micros") => (Node::Instant(6), connect::instant(6)),
            (Node::Integer, "timestamp-nanos") => (Node::Instant(9), connect::instant(9)),
            (Node::Integer, "date") => (read, time("Date")),
            (Node::Integer, "time-millis") => (read, time("Time")),
            (Node::Integer, "time-micros") => (read, time("MicroTime")),
            (Node::Integer, "local-timestamp-millis") => (read, time("Timestamp")),
            (Node::Integer, "local-timestamp-micros") => (read, time("MicroTimestamp")),
            (Node::Integer, "local-timestamp-nanos") => (read, time("NanoTimestamp")),
            _ => (read, schema),
        }
    }
}
