//! The statements that create a table from a schema.

use super::engine::Replication;
use super::logical_type::LogicalType;
use super::topology::Topology;
use super::{ColumnDescription, Description, MetadataColumn, Server, Table, sql};
use crate::problem::Problem;
use crate::record::{Shape, TableName};
use wasmhouse_values::json::Value;
use wasmhouse_values::schema::{Layout, Logical, Schema, TIME_PRECISION};

/// Marks the tables that wasmhouse created, and says how they are laid out.
pub const COMMENT: &str = "wasmhouse table, format 1";
/// Marks one that is a Distributed table, over a table of format 1's layout on each shard.
const SHARDED_COMMENT: &str = "wasmhouse table, format 2";
/// Marks that table on the shards.
pub const SHARD_COMMENT: &str = "wasmhouse shard, format 2";

pub fn is_own(table: &Table) -> bool {
    [COMMENT, SHARDED_COMMENT]
        .iter()
        .any(|comment| table.description.comment.starts_with(comment))
}

/// The table on the shards, under a created Distributed table.
pub fn shard_name(name: &TableName) -> TableName {
    TableName::new(&name.database, &format!("{}_local", name.table))
}

pub fn is_shard(description: &Description) -> bool {
    description.comment.starts_with(SHARD_COMMENT)
}

/// Whether wasmhouse created it, and it holds rows and is replicated through Keeper.
pub fn is_own_storage(description: &Description) -> bool {
    let is_own = is_shard(description) || description.comment.starts_with(COMMENT);
    is_own && description.engine().replication == Replication::Keeper
}

/// Statements to run in order, and the table that they leave.
pub struct Alteration {
    pub steps: Vec<Step>,
    pub result: Description,
}

#[derive(Clone)]
pub struct Step {
    /// The table that it creates or alters.
    pub table: TableName,
    pub statement: String,
    /// The table's columns that it was worked out from. Once the table has others, it or one like it has run.
    pub before: Vec<ColumnDescription>,
    /// What has to be in place before it runs.
    pub after: Option<ShardColumns>,
    /// For an ALTER of a table that wasmhouse created ON CLUSTER, that cluster.
    pub created_on: Option<String>,
}

impl Step {
    pub fn creating(table: TableName, statement: String) -> Self {
        Self {
            table,
            statement,
            before: Vec::new(),
            after: None,
            created_on: None,
        }
    }
}

/// Columns that have to be alike on all shards of a cluster.
#[derive(Clone)]
pub struct ShardColumns {
    pub cluster: String,
    pub table: TableName,
    pub columns: Vec<String>,
}

/// What a table is made from: a shape and one of its rows.
pub struct Sample<'a> {
    pub shape: &'a Shape,
    pub key: Option<Value<'a>>,
    pub value: Value<'a>,
    /// Whether several topics can come to the table.
    pub shared: bool,
}

pub struct TableDefinition {
    name: TableName,
    columns: Vec<ColumnDescription>,
    engine: &'static str,
    engine_arguments: &'static [&'static str],
    order: Vec<String>,
}

impl TableDefinition {
    /// From the shape's schema, or without one from the row, as a guess to start from.
    pub fn new(sample: &Sample<'_>, server: &Server) -> Result<Self, Problem> {
        let shape = sample.shape;
        let guessed = Schema::of(sample.value).unwrap_or(Schema::new(Layout::String));
        let schema = shape
            .value_schema
            .as_ref()
            .map_or(&guessed, |schema| &schema.tree);
        let refuse = |why: String| {
            Problem::new(
                format!("{} cannot be created: {why}", shape.table),
                "create it by hand",
            )
        };
        if schema.fields().is_empty() {
            return Err(refuse("its records are not objects with fields".into()));
        }
        let key: Vec<String> = sample
            .key
            .iter()
            .flat_map(|key| key.fields())
            .map(|field| field.name().into())
            .collect();
        if let Some(missing) = key.iter().find(|name| schema.field(name).is_none()) {
            return Err(refuse(format!(
                "the key's field `{missing}` is not in the row"
            )));
        }
        if key.is_empty() && sample.key.is_some() && shape.debezium().is_some() {
            return Err(refuse("the records' keys do not name their columns".into()));
        }
        let mut columns = Vec::new();
        for (name, field) in schema
            .fields()
            .iter()
            .filter(|(name, _)| MetadataColumn::named(name).is_none())
        {
            let in_key = key.contains(name);
            let declared = shape
                .key_schema
                .as_ref()
                .and_then(|key| key.tree.field(name));
            let optional = if in_key {
                declared.is_some_and(|it| it.optional)
            } else {
                field.optional
            };
            columns.extend(columns_for(
                name,
                &Schema {
                    optional,
                    ..field.clone()
                },
                in_key,
                shape,
                server,
            ));
        }
        let (engine, engine_arguments, mut order, own): (_, &[_], _, &[_]) = if key.is_empty() {
            let own = &[
                ("__partition", "Int32"),
                ("__version", "UInt128"),
                ("__sign", "Int8"),
            ];
            (
                "MergeTree",
                &[],
                vec!["__partition".to_owned(), "__version".to_owned()],
                own,
            )
        } else {
            let own = &[("__version", "UInt128"), ("__deleted", "UInt8")];
            ("ReplacingMergeTree", &["__version", "__deleted"], key, own)
        };
        let topic = sample
            .shared
            .then_some(("__topic", "LowCardinality(String)"));
        order.splice(..0, topic.map(|(name, _)| name.to_owned()));
        columns.extend(
            topic
                .iter()
                .chain(own)
                .map(|(name, kind)| column(name, kind, &LogicalType::Plain)),
        );
        columns
            .iter_mut()
            .for_each(|column| column.in_sort_key = order.contains(&column.name));
        Ok(Self {
            name: shape.table.clone(),
            columns,
            engine,
            engine_arguments,
            order,
        })
    }

    pub fn create(&self, topology: &Topology) -> Alteration {
        let comments: &[_] = if topology.sharded().is_some() {
            &[SHARD_COMMENT, SHARDED_COMMENT]
        } else {
            &[COMMENT]
        };
        let mut steps = Vec::new();
        let mut result: Option<Description> = None;
        for ((table, engine_full), comment) in self.tables(topology).into_iter().zip(comments) {
            let statement = format!(
                "{}\nCOMMENT {}",
                self.statement(&table, &engine_full, topology),
                sql::text(comment)
            );
            result = Some(Description {
                engine_full: engine_full.replace('\n', " "),
                comment: (*comment).to_owned(),
                statement: statement.clone(),
                columns: self.columns.clone(),
                shard: result.map(Box::new),
                ..Description::default()
            });
            steps.push(Step::creating(table, statement));
        }
        Alteration {
            steps,
            result: result.unwrap_or_default(),
        }
    }

    /// The statements without the comments that would make the table ours.
    pub fn layout(&self, topology: &Topology) -> String {
        let tables = self.tables(topology);
        let statements: Vec<_> = tables
            .iter()
            .map(|(table, engine)| self.statement(table, engine, topology))
            .collect();
        statements.join(";\n")
    }

    /// Each table to create, with its engine: the one that holds the rows, and on shards a Distributed one over it.
    fn tables(&self, topology: &Topology) -> Vec<(TableName, String)> {
        let order: Vec<_> = self.order.iter().map(|name| sql::name(name)).collect();
        let has_nullable_key = self.key_columns().any(is_nullable);
        let storage = format!(
            "{}\nORDER BY ({})\nSETTINGS {}{}",
            topology.engine(self.engine, self.engine_arguments),
            order.join(", "),
            topology.window_settings(),
            if has_nullable_key {
                ", allow_nullable_key = 1"
            } else {
                ""
            },
        );
        let Some(cluster) = topology.sharded() else {
            return vec![(self.name.clone(), storage)];
        };
        let on_shards = shard_name(&self.name);
        let distributed = sql::distributed(&cluster.name, &on_shards, &self.sharding_key());
        vec![(on_shards, storage), (self.name.clone(), distributed)]
    }

    fn key_columns(&self) -> impl Iterator<Item = &ColumnDescription> {
        self.order
            .iter()
            .filter_map(|name| self.columns.iter().find(|column| column.name == *name))
    }

    /// A hash of the sort key, so that a key's whole history is on one shard. It must never be NULL.
    fn sharding_key(&self) -> String {
        let part = |column: &ColumnDescription| match is_nullable(column) {
            true => format!("ifNull(toString({}), '')", sql::name(&column.name)),
            false => sql::name(&column.name),
        };
        format!(
            "cityHash64({})",
            self.key_columns().map(part).collect::<Vec<_>>().join(", ")
        )
    }

    fn statement(&self, table: &TableName, engine: &str, topology: &Topology) -> String {
        let definitions: Vec<_> = self
            .columns
            .iter()
            .map(|column| format!("    {}", definition(column)))
            .collect();
        format!(
            "CREATE TABLE IF NOT EXISTS {}{} (\n{}\n)\nENGINE = {engine}",
            sql::table(table),
            topology.on_cluster(),
            definitions.join(",\n"),
        )
    }
}

fn is_nullable(column: &ColumnDescription) -> bool {
    column.type_name.contains("Nullable(")
}

fn column(name: &str, type_name: &str, logical_type: &LogicalType) -> ColumnDescription {
    ColumnDescription {
        name: name.into(),
        type_name: type_name.into(),
        comment: logical_type.comment(),
        ..Default::default()
    }
}

pub(super) fn definition(column: &ColumnDescription) -> String {
    let comment = if column.comment.is_empty() {
        String::new()
    } else {
        format!(" COMMENT {}", sql::text(&column.comment))
    };
    format!("{} {}{comment}", sql::name(&column.name), column.type_name)
}

/// The column for a field, and for a geometry a second one for its SRID.
pub(super) fn columns_for(
    name: &str,
    field: &Schema,
    in_key: bool,
    shape: &Shape,
    server: &Server,
) -> Vec<ColumnDescription> {
    let chooser = Chooser {
        in_key,
        postgres: shape.debezium() == Some("postgresql"),
        server,
    };
    let type_name = chooser.type_for(field, true);
    let mut logical_type = LogicalType::of(field);
    if type_name.contains("String") {
        let leaf = if let Layout::Array(items) = &field.layout {
            items
        } else {
            field
        };
        let of_leaf = match leaf.logical() {
            Some(Logical::Decimal | Logical::VariableDecimal) => {
                Some(LogicalType::Decimal { scale: scale(leaf) })
            }
            Some(Logical::Point) if chooser.postgres && leaf == field => Some(LogicalType::Point),
            Some(Logical::IsoTime) => leaf
                .parameter(TIME_PRECISION)
                .map(|it| LogicalType::from_comment(&format!("source: time {it}"))),
            _ => None,
        };
        logical_type = of_leaf.map_or(logical_type, |it| {
            if leaf == field {
                it
            } else {
                LogicalType::Array(Box::new(it))
            }
        });
    }
    let srid = (logical_type == LogicalType::Geometry).then(|| {
        column(
            &format!("{name}_srid"),
            "Nullable(Int32)",
            &LogicalType::Plain,
        )
    });
    [column(name, &type_name, &logical_type)]
        .into_iter()
        .chain(srid)
        .collect()
}

fn scale(schema: &Schema) -> Option<i32> {
    schema.parameter("scale")?.parse().ok()
}

struct Chooser<'a> {
    /// A sort key cannot be altered, so it gets room to grow from the start.
    in_key: bool,
    postgres: bool,
    server: &'a Server,
}

impl Chooser<'_> {
    fn type_for(&self, schema: &Schema, is_column: bool) -> String {
        let inner = |schema: &Schema| self.type_for(schema, false);
        let plain = match (&schema.layout, schema.logical()) {
            (Layout::Array(items), _) => return format!("Array({})", inner(items)),
            (Layout::Map(keys, values), _) => {
                return format!(
                    "Map({}, {})",
                    inner(&Schema {
                        optional: false,
                        ..(**keys).clone()
                    }),
                    inner(values)
                );
            }
            // A Tuple cannot be NULL, so a struct that can be is kept as JSON text.
            (Layout::Struct(fields), None)
                if !(fields.is_empty() || is_column && schema.optional) =>
            {
                let elements = fields
                    .iter()
                    .map(|(name, field)| format!("{} {}", sql::name(name), inner(field)));
                return format!("Tuple({})", elements.collect::<Vec<_>>().join(", "));
            }
            _ => self.scalar(schema),
        };
        let nullable = if schema.optional {
            format!("Nullable({plain})")
        } else {
            plain
        };
        match schema.logical() {
            Some(Logical::Enum | Logical::EnumSet) => format!("LowCardinality({nullable})"),
            _ => nullable,
        }
    }

    fn scalar(&self, schema: &Schema) -> String {
        let digits = |digits: u32| if self.in_key { digits.max(6) } else { digits };
        let stated = digits(
            schema
                .parameter(TIME_PRECISION)
                .and_then(|it| it.parse().ok())
                .unwrap_or(6)
                .min(9),
        );
        let time = |digits: u32| {
            if self.server.has_time_type {
                format!("Time64({digits})")
            } else {
                "String".into()
            }
        };
        let name = match (schema.logical(), &schema.layout) {
            (Some(Logical::Decimal), _) => return self.decimal(schema),
            (Some(Logical::Timestamp(unit)), _) => {
                return format!("DateTime64({}, 'UTC')", digits(unit.digits()));
            }
            (Some(Logical::IsoTimestamp | Logical::ZonedTimestamp), _) => {
                return format!("DateTime64({stated}, 'UTC')");
            }
            (Some(Logical::Time(unit)), _) => return time(digits(unit.digits())),
            (Some(Logical::IsoTime), _) => return time(stated),
            (Some(Logical::Date | Logical::IsoDate), _) => "Date32",
            (Some(Logical::Uuid), _) => "UUID",
            (Some(Logical::Bits), _)
                if !self.postgres
                    && matches!(LogicalType::of(schema), LogicalType::Bits(..=64)) =>
            {
                "UInt64"
            }
            (_, Layout::Int64) if LogicalType::of(schema) == LogicalType::Unsigned => "UInt64",
            (_, Layout::Int8 | Layout::Int16 | Layout::Int32) if self.in_key => "Int64",
            (_, Layout::Int8) => "Int8",
            (_, Layout::Int16) => "Int16",
            (_, Layout::Int32) => "Int32",
            (_, Layout::Int64) => "Int64",
            (_, Layout::Float) => "Float32",
            (_, Layout::Double) => "Float64",
            (_, Layout::Boolean) => "Bool",
            _ => "String",
        };
        name.to_owned()
    }

    fn decimal(&self, schema: &Schema) -> String {
        let scale = i64::from(scale(schema).unwrap_or(0));
        // Money and unsigned BIGINT come with no precision, and have 20 digits at most.
        let precision = schema
            .parameter("connect.decimal.precision")
            .and_then(|it| it.parse().ok());
        let precision = precision.unwrap_or(if scale <= 18 { 38 } else { 76 });
        decimal_of(
            (precision - scale)
                .max(if self.in_key { 38 - scale } else { 0 })
                .max(0),
            scale.max(0),
        )
    }
}

pub(super) fn decimal_of(whole_digits: i64, scale: i64) -> String {
    if whole_digits + scale > 76 {
        "String".into()
    } else {
        format!("Decimal({}, {scale})", (whole_digits + scale).max(1))
    }
}
