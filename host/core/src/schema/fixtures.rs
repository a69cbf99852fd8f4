//! Records, tables and topologies for the tests of this folder. The table is always `shop.orders`.

use super::ddl::{Sample, TableDefinition};
use super::description::{ColumnDescription, Description};
use super::server::Server;
use super::table::Table;
use super::topology::{Cluster, Topology};
use super::{sql, types};
use crate::record::{SchemaText, Shape, TableName};
use std::sync::Arc;
use wasmhouse_values::json::{self, Value};
use wasmhouse_values::schema::{Layout, Schema};

pub type Field = (String, Schema);

pub fn orders() -> TableName {
    TableName::new("shop", "orders")
}

/// `kind` is a Connect type such as `int32`, with a `?` after it if the field is optional.
pub fn field(name: &str, kind: &str) -> Field {
    let optional = kind.ends_with('?');
    let kind = kind.trim_end_matches('?');
    let json = format!(r#"{{"type":"{kind}","optional":{optional}}}"#);
    let schema = Schema::parse(Value::parse(&json).unwrap()).unwrap();
    (name.into(), schema)
}

pub fn logical(name: &str, kind: &str, logical_name: &str, parameters: &[(&str, &str)]) -> Field {
    let (name, schema) = field(name, kind);
    let mut schema = schema.named(logical_name);
    for (parameter, value) in parameters {
        schema = schema.with_parameter(parameter, value);
    }
    (name, schema)
}

/// A record with a schema. Each of its fields has the value 1.
pub struct Record {
    pub shape: Shape,
    pub key: Option<String>,
    pub value: String,
    pub shared: bool,
}

impl Record {
    pub fn new(fields: &[Field]) -> Self {
        Self {
            shape: Shape {
                table: orders(),
                key_schema: None,
                value_schema: Some(struct_of(fields)),
                extras: Vec::new(),
            },
            key: None,
            value: object(fields.iter().map(|(name, _)| name.as_str())),
            shared: false,
        }
    }

    pub fn keyed_by(mut self, names: &[&str]) -> Self {
        self.key = Some(object(names.iter().copied()));
        self
    }

    /// As if it came from this Debezium connector.
    pub fn with_connector(mut self, connector: &str) -> Self {
        self.shape
            .extras
            .push(("debezium".into(), connector.into()));
        self
    }

    pub fn sample(&self) -> Sample<'_> {
        Sample {
            shape: &self.shape,
            key: self.key.as_ref().map(|key| Value::parse(key).unwrap()),
            value: Value::parse(&self.value).unwrap(),
            is_delete: false,
            topic: "eu.orders",
            is_from_plugin: false,
            shared: self.shared,
        }
    }
}

pub fn struct_of(fields: &[Field]) -> Arc<SchemaText> {
    Arc::new(SchemaText {
        text: String::new(),
        tree: Schema::new(Layout::Struct(fields.to_vec())),
    })
}

fn object<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let fields: Vec<_> = names
        .map(|name| format!("{}:1", json::quoted(name)))
        .collect();
    format!("{{{}}}", fields.join(","))
}

/// A user's table. `columns` is as in `id Int64, name String`.
pub fn described(engine_full: &str, columns: &str, sort_key: &[&str]) -> Description {
    let list = format!("({columns})");
    let (_, definitions) = sql::call(&list);
    let column = |definition| {
        let (name, type_name) = types::element(definition);
        ColumnDescription {
            in_sort_key: sort_key.contains(&name.as_str()),
            name,
            type_name: type_name.into(),
            ..Default::default()
        }
    };
    Description {
        engine_full: engine_full.into(),
        sorting_key: sort_key.join(", "),
        columns: definitions.into_iter().map(column).collect(),
        ..Default::default()
    }
}

/// The table that wasmhouse creates for a record.
pub fn created(record: &Record, topology: &Topology) -> Description {
    let definition = TableDefinition::new(&record.sample(), &Server::default()).unwrap();
    definition.create(topology).result
}

pub fn table(description: Description) -> Table {
    Table::new(orders(), description, &Server::default())
}

pub fn cluster(shards: usize) -> Topology {
    let name = "main".into();
    Topology::Cluster(Cluster { name, shards })
}

pub fn replicated_database(shards: usize) -> Topology {
    let name = "shop".into();
    Topology::ReplicatedDatabase(Cluster { name, shards })
}

pub fn topologies() -> [(&'static str, Topology); 6] {
    [
        ("one server", Topology::Single),
        ("cluster of one shard", cluster(1)),
        ("cluster of two shards", cluster(2)),
        ("Replicated database of one shard", replicated_database(1)),
        ("Replicated database of two shards", replicated_database(2)),
        ("Cloud", Topology::Cloud),
    ]
}

/// What `render` gives on each topology, under its name.
pub fn on_each_topology(render: impl Fn(&Topology) -> String) -> String {
    let sections = topologies().map(|(name, topology)| format!("-- {name}\n{}", render(&topology)));
    sections.join("\n\n")
}
