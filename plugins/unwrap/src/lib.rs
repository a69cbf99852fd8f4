//! Turns Debezium's change events into rows. Other records pass as they are.

mod added;
mod doubtful;
mod event;
mod name_uuid;
mod placeholder;

use added::AddedField;
use doubtful::DoubtfulNulls;
use event::{Envelope, Event};
use placeholder::Placeholders;
use wasmhouse_sdk::json::{self, Object};
use wasmhouse_sdk::scan::{
    Emitted, Message, Outcome, Output, Shape, ShapeId, Shapes, Target, Transform,
};
use wasmhouse_sdk::schema::{Layout, Schema};
use wasmhouse_sdk::{Change, Config, HOST_COLUMNS, Result, ToJson, Value, plugin};

struct Unwrap {
    drop_deletes: bool,
    tombstones_delete: bool,
    added: Vec<AddedField>,
    placeholders: Placeholders,
}

struct Plan {
    /// For rows taken out of an envelope.
    row: ShapeId,
    /// For rows that were unwrapped at the source.
    unwrapped: ShapeId,
    /// For deletes built from a key.
    key_only: ShapeId,
    doubtful: DoubtfulNulls,
    collapsing: bool,
    sort_key: Vec<String>,
    /// Whether a row whose sort key changes has to be deleted at its old place.
    moves_rows: bool,
}

impl Transform for Unwrap {
    type Plan = Plan;

    fn configure(config: Config<'_>) -> Result<Self> {
        config.allow(&["deletes", "tombstones", "add_fields", "placeholder"])?;
        let added = config.list("add_fields")?.unwrap_or_default();
        Ok(Self {
            drop_deletes: config.choice("deletes", &["flag", "drop"])? == "drop",
            tombstones_delete: config.choice("tombstones", &["drop", "delete"])? == "delete",
            added: added
                .iter()
                .map(|entry| AddedField::parse(entry))
                .collect::<Result<_>>()?,
            placeholders: Placeholders::new(config.text("placeholder")?.as_deref())?,
        })
    }

    fn plan(&self, input: &Shape, target: Option<&Target>, shapes: &mut Shapes) -> Result<Plan> {
        let envelope = input.value_schema.as_ref();
        let source = envelope.and_then(|schema| schema.field("source")?.name.as_deref());
        let connector = source.and_then(|name| {
            name.strip_prefix("io.debezium.connector.")?
                .split('.')
                .next()
        });
        let from_debezium = |schema: Option<Schema>| {
            let mut shape = input.with_value_schema(schema);
            shape
                .extras
                .push(("debezium".into(), connector.unwrap_or_default().into()));
            shape
        };
        let columns = target.map_or(&[][..], |target| &target.columns);
        let engine = target.map_or("", |target| &target.engine);
        let key_schema = input
            .key_schema
            .as_ref()
            .filter(|key| !key.fields().is_empty());
        let row = from_debezium(envelope.and_then(|envelope| self.row_schema(envelope)));
        Ok(Plan {
            row: shapes.add(row.clone()),
            unwrapped: shapes.add(from_debezium(envelope.cloned())),
            key_only: shapes.add(from_debezium(envelope.or(key_schema).cloned())),
            doubtful: DoubtfulNulls::new(row),
            collapsing: engine.contains("Collapsing"),
            sort_key: columns
                .iter()
                .filter(|column| column.in_sort_key)
                .map(|column| column.name.clone())
                .collect(),
            moves_rows: engine.contains("Replacing")
                && columns
                    .iter()
                    .any(|column| column.role() == Some("deleted")),
        })
    }

    fn apply(
        &mut self,
        plan: &mut Plan,
        message: &Message<'_>,
        out: &mut Output<'_>,
    ) -> Result<Outcome> {
        let Some(value) = message.value else {
            // The tombstone of a table with no key has no key either, and stands for nothing.
            let deletes = self.tombstones_delete && message.key.is_some();
            return if deletes {
                self.delete_by_key(plan, message)
            } else {
                Ok(Outcome::Drop)
            };
        };
        match Event::of(value, message) {
            Event::Envelope(envelope) => self.open(&envelope, plan, message, out),
            Event::Bookkeeping => Ok(Outcome::Drop),
            Event::Null => self.delete_by_key(plan, message),
            Event::Unwrapped { deleted: true } => Ok(self.delete(plan.unwrapped, value.to_json())),
            Event::Unwrapped { deleted: false } => {
                self.placeholders.refuse(value)?;
                value.write_json(out.text);
                Ok(Outcome::Replace(plan.unwrapped))
            }
            Event::Other => self.placeholders.refuse(value).map(|()| Outcome::Keep),
        }
    }
}

impl Unwrap {
    /// Whether a source column of this name would be mistaken for one that wasmhouse fills.
    fn is_ours(&self, name: &str) -> bool {
        HOST_COLUMNS.contains(&name) || self.added.iter().any(|added| added.name == name)
    }

    fn row_schema(&self, envelope: &Schema) -> Option<Schema> {
        let mut row = envelope
            .field("after")
            .or(envelope.field("before"))?
            .clone();
        row.optional = false;
        if let Layout::Struct(fields) = &mut row.layout {
            for (name, _) in fields.iter_mut().filter(|(name, _)| self.is_ours(name)) {
                name.push_str("_source");
            }
        }
        for field in &self.added {
            row.set_field(&field.name, field.schema(envelope));
        }
        Some(row)
    }

    fn open(
        &self,
        event: &Envelope<'_>,
        plan: &mut Plan,
        message: &Message<'_>,
        out: &mut Output<'_>,
    ) -> Result<Outcome> {
        let row = |image: Value<'_>| {
            let mut text = String::new();
            self.write_row(image, event, false, &mut text)
                .map(|()| text)
        };
        match (event.op, event.before, event.after) {
            ("t", ..) => Ok(Outcome::Emit(vec![emitted(
                plan.row,
                Change::Truncate,
                "{}".into(),
            )])),
            ("d", Some(before), _) => Ok(self.delete(plan.row, row(before)?)),
            ("d", None, _) => {
                let mut text = String::new();
                self.write_row(
                    Value::trusted(&key_as_row(plan, message)?),
                    event,
                    false,
                    &mut text,
                )?;
                Ok(self.delete(plan.row, text))
            }
            ("c" | "r" | "u", before, Some(after)) => {
                let mark = out.text.len();
                self.write_row(after, event, true, out.text)?;
                let mut shape = plan.row;
                if plan.doubtful.concerns(after) && event.is_from_postgres() {
                    plan.doubtful.learn(after);
                    if event.op == "u" && before.is_none() {
                        shape = plan.doubtful.mark(after, out.shapes).unwrap_or(shape);
                    }
                }
                if event.op != "u" || self.drop_deletes {
                    return Ok(Outcome::Replace(shape));
                }
                let two_sided = plan.collapsing || message.key.is_none();
                match before {
                    Some(before)
                        if two_sided || plan.moves_rows && moved(before, after, &plan.sort_key) =>
                    {
                        let after = emitted(plan.row, Change::Upsert, out.text[mark..].to_owned());
                        Ok(Outcome::Emit(vec![
                            emitted(plan.row, Change::Delete, row(before)?),
                            after,
                        ]))
                    }
                    None if plan.collapsing => Err(
                        "an update has no `before`, so the Collapsing table cannot cancel \
                        the old row; in PostgreSQL, give the table REPLICA IDENTITY FULL"
                            .into(),
                    ),
                    _ => Ok(Outcome::Replace(shape)),
                }
            }
            (op @ ("c" | "r" | "u"), _, None) => {
                Err(format!("a change event with op \"{op}\" has no `after`").into())
            }
            (op, ..) => Err(format!("a change event has the unknown op \"{op}\"").into()),
        }
    }

    /// Writes `before` or `after` as a row. Only a row that stays `alive` needs its real values.
    fn write_row(
        &self,
        image: Value<'_>,
        event: &Envelope<'_>,
        alive: bool,
        out: &mut String,
    ) -> Result {
        let may_have_placeholder = alive && self.placeholders.may_be_in(image);
        let may_have_our_name = json::contains(image.json(), "__");
        if !may_have_placeholder && !may_have_our_name && self.added.is_empty() {
            image.write_json(out);
            return Ok(());
        }
        let mut row = Object::new(out);
        for field in image.fields() {
            let value = if may_have_placeholder {
                self.placeholders
                    .real_value(field, event.before, event.source)?
            } else {
                field.value
            };
            let name = field.name();
            if self.is_ours(&name) {
                row.field(format!("{name}_source"), value);
            } else {
                row.field(field.key, value);
            }
        }
        for field in &self.added {
            if let Some(value) = field.value(event.whole) {
                row.field(&field.name, value);
            }
        }
        Ok(())
    }

    fn delete_by_key(&self, plan: &Plan, message: &Message<'_>) -> Result<Outcome> {
        if self.drop_deletes {
            Ok(Outcome::Drop)
        } else {
            Ok(self.delete(plan.key_only, key_as_row(plan, message)?))
        }
    }

    fn delete(&self, shape: ShapeId, value: String) -> Outcome {
        if self.drop_deletes {
            Outcome::Drop
        } else {
            Outcome::Emit(vec![emitted(shape, Change::Delete, value)])
        }
    }
}

fn emitted(shape: ShapeId, change: Change, value: String) -> Emitted {
    Emitted {
        shape,
        change: Some(change),
        key: None,
        value,
    }
}

fn key_as_row(plan: &Plan, message: &Message<'_>) -> Result<String> {
    match (message.key, plan.sort_key.as_slice()) {
        (Some(key), _) if key.is_object() => Ok(key.to_json()),
        (Some(key), [column]) => Ok(format!("{{{}:{key}}}", json::quoted(column))),
        (Some(key), _) => {
            Err(format!("a delete has only the key {key}, which does not name its columns").into())
        }
        (None, _) => {
            Err("a delete has neither a row nor a key, so nothing says what to delete".into())
        }
    }
}

fn moved(before: Value<'_>, after: Value<'_>, sort_key: &[String]) -> bool {
    sort_key.iter().any(|column| {
        before
            .get(column)
            .is_some_and(|old| after.get(column).is_some_and(|new| new != old))
    })
}

plugin!(Unwrap);
