//! Lifts the fields of nested objects to the top: `{"a":{"b":1}}` becomes `{"a_b":1}`.

use std::collections::BTreeSet;
use wasmhouse_sdk::json::{self, Object};
use wasmhouse_sdk::scan::{Message, Outcome, Output, Shape, ShapeId, Shapes, Target, Transform};
use wasmhouse_sdk::schema::{Layout, Schema};
use wasmhouse_sdk::{Config, Result, Value, plugin};

struct Flatten {
    delimiter: String,
}

struct Plan {
    delimiter: String,
    target: Option<Target>,
    schema: Option<Schema>,
    flat: ShapeId,
}

impl Transform for Flatten {
    type Plan = Plan;

    fn configure(config: Config<'_>) -> Result<Self> {
        config.allow(&["delimiter"])?;
        Ok(Self {
            delimiter: config.text("delimiter")?.unwrap_or_else(|| "_".into()),
        })
    }

    fn plan(&self, input: &Shape, target: Option<&Target>, shapes: &mut Shapes) -> Result<Plan> {
        let schema = input.value_schema.clone();
        let mut plan = Plan {
            delimiter: self.delimiter.clone(),
            target: target.cloned(),
            schema,
            flat: ShapeId::INPUT,
        };
        if let Some(schema) = plan
            .schema
            .as_ref()
            .filter(|schema| !schema.fields().is_empty())
        {
            let mut leaves = Vec::new();
            plan.flatten_schema("", schema, false, &mut leaves)?;
            let flat = Schema {
                layout: Layout::Struct(leaves),
                ..schema.clone()
            };
            plan.flat = shapes.add(input.with_value_schema(Some(flat)));
        }
        Ok(plan)
    }

    fn apply(
        &mut self,
        plan: &mut Plan,
        message: &Message<'_>,
        out: &mut Output<'_>,
    ) -> Result<Outcome> {
        let Some(value) = message.value.filter(|value| value.is_object()) else {
            return Ok(Outcome::Keep);
        };
        let is_nested =
            || value.has_inner_object() && value.fields().any(|field| field.value.is_object());
        if plan.flat == ShapeId::INPUT && !is_nested() {
            return Ok(Outcome::Keep);
        }
        let mut row = FlatRow {
            object: Object::new(out.text),
            names: BTreeSet::new(),
        };
        plan.flatten("", value, plan.schema.as_ref(), &mut row)?;
        Ok(Outcome::Replace(plan.flat))
    }
}

struct FlatRow<'a> {
    object: Object<'a>,
    names: BTreeSet<String>,
}

impl Plan {
    fn join(&self, prefix: &str, name: &str) -> String {
        if prefix.is_empty() {
            name.to_owned()
        } else {
            [prefix, &self.delimiter, name].concat()
        }
    }

    /// Whether an object stays whole: a Map, Tuple or JSON column wants it, or it is one value of a logical type.
    fn stops_at(&self, name: &str, schema: Option<&Schema>) -> bool {
        schema.is_some_and(|schema| {
            schema.logical().is_some() || matches!(schema.layout, Layout::Map(..))
        }) || self
            .target
            .as_ref()
            .is_some_and(|target| target.column(name).is_some())
    }

    fn flatten_schema(
        &self,
        prefix: &str,
        schema: &Schema,
        optional: bool,
        out: &mut Vec<(String, Schema)>,
    ) -> Result {
        for (name, field) in schema.fields() {
            let (name, optional) = (self.join(prefix, name), optional || field.optional);
            if !field.fields().is_empty() && !self.stops_at(&name, Some(field)) {
                self.flatten_schema(&name, field, optional, out)?;
            } else if out.iter().any(|(other, _)| *other == name) {
                return Err(collision(&name).into());
            } else {
                out.push((
                    name,
                    Schema {
                        optional,
                        ..field.clone()
                    },
                ));
            }
        }
        Ok(())
    }

    fn flatten(
        &self,
        prefix: &str,
        object: Value<'_>,
        schema: Option<&Schema>,
        row: &mut FlatRow<'_>,
    ) -> Result {
        let declared = schema.map_or(&[][..], Schema::fields);
        if object.is_null() {
            return declared
                .iter()
                .try_for_each(|(name, leaf)| self.field(prefix, name, object, Some(leaf), row));
        }
        object.fields().enumerate().try_for_each(|(index, field)| {
            let name = field.name();
            let in_order = declared
                .get(index)
                .filter(|(other, _)| *other == name)
                .map(|(_, schema)| schema);
            self.field(
                prefix,
                &name,
                field.value,
                in_order.or_else(|| schema?.field(&name)),
                row,
            )
        })
    }

    fn field(
        &self,
        prefix: &str,
        name: &str,
        value: Value<'_>,
        schema: Option<&Schema>,
        row: &mut FlatRow<'_>,
    ) -> Result {
        let name = self.join(prefix, name);
        // An empty object has no leaves to stand for it, so it stays.
        let nested = value.fields().next().is_some()
            || value.is_null() && schema.is_some_and(|it| !it.fields().is_empty());
        if nested && !self.stops_at(&name, schema) {
            return self.flatten(&name, value, schema, row);
        }
        row.object.field(&name, value);
        match row.names.replace(name) {
            Some(name) => Err(collision(&name).into()),
            None => Ok(()),
        }
    }
}

fn collision(name: &str) -> String {
    format!(
        "two fields both flatten to {}; set another `delimiter` under [flatten]",
        json::quoted(name)
    )
}

plugin!(Flatten);
