//! Makes rows of the edits that a plugin returns in their place. docs/plugin-interface.md has their form.
//!
//! So no SDK writes a whole row or a schema, and what a plugin does not touch cannot change on its way through it.

use super::retype::Edit;
use super::{retype, splice};
use crate::answer::{Answer, check_json};
use crate::instance::Fault;
use crate::wit::Outcome;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use wasmhouse_core::decode::Schemas;
use wasmhouse_core::problem::excerpt;
use wasmhouse_core::record::{Group, Lines, SchemaText, Shape};
use wasmhouse_values::json::{Field, Kind, ToJson, Value};
use wasmhouse_values::schema::Schema;

/// The name of the shape's extra that asks for this.
pub const EXTRA: &str = "edits";
/// A few bytes of edits can ask for much work, so one call's share of it is bounded like its output.
const MAX_COMPARISONS: usize = 1 << 28;
const MAX_SHAPES: usize = 4096;

/// What the edits of a shape's rows are laid over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Record,
    /// An object that comes with them.
    Own,
}

impl Base {
    pub fn named(name: &str) -> Result<Self, Fault> {
        match name {
            "record" => Ok(Self::Record),
            "own" => Ok(Self::Own),
            _ => Err(Fault::new(format!(
                "returned a shape with {EXTRA} = {:?}; use record or own",
                excerpt(name, 40)
            ))),
        }
    }
}

enum Refusal {
    /// The record alone is at fault.
    Record(String),
    Call(Fault),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Call(fault)
    }
}

struct Editor<'a, 's> {
    input: &'a Shape,
    schemas: &'s mut Schemas,
    shapes: Vec<Shape>,
    bases: &'a [Option<Base>],
    /// The shapes that rows turned out to have, by their signatures, and the last of them.
    typed: HashMap<String, u32>,
    last: (String, u32),
    signature: String,
    /// The fields of the current record, once one of its rows has needed them.
    record: (Value<'a>, Vec<Field<'a>>),
    bytes_left: usize,
    max_output: usize,
    comparisons: usize,
}

/// Turns an answer about these rows of `group` into one with whole values and true schemas.
pub fn apply(
    answer: &mut Answer,
    group: &Group,
    rows: Range<usize>,
    schemas: &mut Schemas,
    max_output: usize,
) -> Result<(), Fault> {
    if answer.bases.iter().all(Option::is_none) {
        return Ok(());
    }
    let given = std::mem::take(&mut answer.values);
    let mut editor = Editor {
        input: &group.shape,
        schemas,
        shapes: std::mem::take(&mut answer.shapes),
        bases: &answer.bases,
        typed: HashMap::new(),
        last: (String::new(), 0),
        signature: String::new(),
        record: (Value::NULL, Vec::new()),
        bytes_left: max_output,
        max_output,
        comparisons: 0,
    };
    let (mut lines, mut next_line) = (String::new(), 0);
    if rows.len() > 1 && given.count() > 0 {
        lines.reserve(group.values.text.len() + given.text.len());
    }
    for (outcome, index) in answer.outcomes.iter_mut().zip(rows) {
        editor.record.0 = Value::trusted(group.values.get(index));
        editor.record.1.clear();
        let mark = lines.len();
        let made = match outcome {
            Outcome::Replace(shape) => {
                next_line += 1;
                editor
                    .row(shape, None, given.get(next_line - 1), &mut lines)
                    .map(|()| lines.push('\n'))
            }
            Outcome::Emit(emitted) => emitted.iter_mut().try_for_each(|row| {
                let (base, text) = (editor.base(row.shape), std::mem::take(&mut row.value));
                editor.row(&mut row.shape, row.key.as_deref(), &text, &mut row.value)?;
                if base == Some(Base::Record) && row.key.is_none() {
                    editor.spend(group.keys.get(index).len())?;
                    row.key = Some(group.keys.get(index).to_owned());
                }
                Ok(())
            }),
            _ => Ok(()),
        };
        match made {
            Ok(()) => {}
            Err(Refusal::Call(fault)) => return Err(fault),
            Err(Refusal::Record(reason)) => {
                lines.truncate(mark);
                *outcome = Outcome::Fail(reason);
            }
        }
    }
    answer.shapes = editor.shapes;
    answer.bases.resize(answer.shapes.len(), Some(Base::Own));
    answer.values = Lines::split(lines).unwrap_or_default();
    Ok(())
}

impl<'a> Editor<'a, '_> {
    fn base(&self, shape: Option<u32>) -> Option<Base> {
        self.bases[shape? as usize]
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes_left = self
            .bytes_left
            .checked_sub(bytes)
            .ok_or_else(|| Fault::too_much(self.max_output))?;
        Ok(())
    }

    /// Appends the row that `text` stands for, and points `shape` at one that is true of it.
    fn row(
        &mut self,
        shape: &mut Option<u32>,
        key: Option<&str>,
        text: &str,
        out: &mut String,
    ) -> Result<(), Refusal> {
        let (Some(index), Some(base)) = (*shape, self.base(*shape)) else {
            out.push_str(text);
            return Ok(());
        };
        for json in key.into_iter().filter(|key| !key.is_empty()).chain([text]) {
            check_json(json).map_err(|problem| Fault {
                problem,
                timed_out: false,
            })?;
        }
        let mark = out.len();
        // Once the record's fields have been read, using them again costs less than searching.
        let may_splice = base == Base::Record && self.record.1.is_empty();
        let spliced = may_splice
            .then(|| splice::set_in_place(self.record.0, Value::trusted(text), out))
            .flatten();
        let is_spliced = spliced.is_some();
        let edits = spliced.map_or_else(|| self.rewrite(base, text, out), Ok)?;
        self.spend(out.len() - mark)?;
        self.comparisons += if is_spliced {
            self.record.0.json().len() / 16
        } else {
            0
        };
        if self.comparisons > MAX_COMPARISONS {
            return Err(too_many().into());
        }
        if self.input.value_schema.is_some() {
            let own = (base == Base::Own).then(|| Edit::setting_all(Value::trusted(&out[mark..])));
            *shape = Some(self.typed(index, base, own.as_deref().unwrap_or(&edits), key)?);
        }
        Ok(())
    }

    /// Appends the row field by field, and gives its edits.
    fn rewrite<'t>(
        &mut self,
        base: Base,
        text: &'t str,
        out: &mut String,
    ) -> Result<Vec<Edit<'t>>, Refusal>
    where
        'a: 't,
    {
        let mut own = Vec::new();
        let (object, fields, list) = match base {
            Base::Record => {
                if self.record.1.is_empty() {
                    self.record.1.extend(self.record.0.fields());
                }
                (self.record.0, &self.record.1, Value::trusted(text))
            }
            Base::Own => {
                let mut pair = Value::trusted(text).items();
                let (object, list) = pair
                    .next()
                    .zip(pair.next())
                    .ok_or_else(|| malformed(text))?;
                own.extend(object.fields());
                (object, &own, list)
            }
        };
        if !list.is_object() {
            return Err(malformed(text).into());
        }
        let mut edits = Vec::new();
        for edit in list.fields() {
            self.comparisons += fields.len() + edits.len();
            if self.comparisons > MAX_COMPARISONS {
                return Err(too_many().into());
            }
            edits.push(read(edit, fields).ok_or_else(|| malformed(text))?);
        }
        match (object.is_object(), base) {
            (true, _) => write(object, fields, &mut edits, out, self.bytes_left)
                .ok_or_else(|| Fault::too_much(self.max_output))?,
            (false, Base::Record) if edits.is_empty() => out.push_str(object.json()),
            (false, _) => {
                let value = excerpt(object.json(), 40);
                return Err(Refusal::Record(format!(
                    "{value} is not an object, so it cannot be a row with fields"
                )));
            }
        }
        Ok(edits)
    }

    fn typed(
        &mut self,
        index: u32,
        base: Base,
        edits: &[Edit<'_>],
        key: Option<&str>,
    ) -> Result<u32, Fault> {
        let before = self
            .input
            .value_schema
            .as_ref()
            .filter(|_| base == Base::Record)
            .map(|schema| &schema.tree);
        let key = key.map(|key| Edit::setting_all(Value::trusted(key)));
        self.signature.clear();
        self.signature.push_str(itoa::Buffer::new().format(index));
        retype::sign(before, edits, &mut self.signature);
        if let Some(key) = &key {
            self.signature.push('/');
            retype::sign(None, key, &mut self.signature);
        }
        if self.signature == self.last.0 {
            return Ok(self.last.1);
        }
        if !self.typed.contains_key(&self.signature) {
            if self.typed.len() == MAX_SHAPES {
                return Err(Fault::new(format!(
                    "returned rows with more than {MAX_SHAPES} different sets of fields"
                )));
            }
            let mut shape = self.shapes[index as usize].clone();
            let keeps_key = base == Base::Record || shape.table == self.input.table;
            shape.value_schema = Some(self.intern(&retype::edited(before, edits))?);
            shape.key_schema = match key {
                Some(key) => Some(self.intern(&retype::key(&key))?),
                None => self.input.key_schema.clone().filter(|_| keeps_key),
            };
            self.typed
                .insert(self.signature.clone(), self.shapes.len() as u32);
            self.shapes.push(shape);
        }
        self.last.1 = self.typed[&self.signature];
        self.last.0.clone_from(&self.signature);
        Ok(self.last.1)
    }

    fn intern(&mut self, schema: &Schema) -> Result<Arc<SchemaText>, Fault> {
        let text = schema.to_json();
        self.spend(text.len())?;
        self.schemas
            .parse(&text)
            .map_err(|error| Fault::new(format!("returned a row with no usable schema: {error}")))
    }
}

fn too_many() -> Fault {
    Fault::new("returned too many edits for one call")
}

fn malformed(text: &str) -> Fault {
    Fault::new(format!(
        "returned edits that are not as docs/plugin-interface.md says: {}",
        excerpt(text, 100)
    ))
}

fn read<'a>(edit: Field<'a>, fields: &[Field<'a>]) -> Option<Edit<'a>> {
    let (mut source, mut value) = (None, None);
    if edit.value.kind() != Kind::Null {
        let order = edit.value.fields().next()?;
        value = Some(match order.key.json() {
            "\"set\"" => order.value,
            "\"from\"" => {
                let name = source.insert(order.value.as_str()?);
                fields.iter().find(|field| field.is(name))?.value
            }
            _ => return None,
        });
    }
    Some(Edit {
        key: edit.key,
        name: edit.name(),
        old: None,
        value,
        source,
    })
}

/// A field keeps its place, and a new one goes last. None once it has more than `limit` bytes.
fn write<'a>(
    object: Value<'a>,
    fields: &[Field<'a>],
    edits: &mut [Edit<'a>],
    out: &mut String,
    limit: usize,
) -> Option<()> {
    out.push('{');
    let (text, first) = (object.json(), out.len());
    let start = |part: Value<'_>| part.json().as_ptr().addr() - text.as_ptr().addr();
    let mut put = |parts: &[&str]| {
        if out.len() > first {
            out.push(',');
        }
        parts.iter().for_each(|part| out.push_str(part));
        (out.len() - first <= limit).then_some(())
    };
    // Fields that are not edited are copied in runs, which is much cheaper than one by one.
    let mut run: Option<Range<usize>> = None;
    for field in fields {
        let Some(edit) = edits.iter_mut().find(|edit| field.is(&edit.name)) else {
            run = Some(
                run.map_or(start(field.key), |run| run.start)
                    ..start(field.value) + field.value.json().len(),
            );
            continue;
        };
        edit.old = Some(field.value);
        run.take().map_or(Some(()), |run| put(&[&text[run]]))?;
        edit.value.map_or(Some(()), |value| {
            put(&[field.key.json(), ":", value.json()])
        })?;
    }
    run.map_or(Some(()), |run| put(&[&text[run]]))?;
    for edit in edits.iter().filter(|edit| edit.old.is_none()) {
        edit.value
            .map_or(Some(()), |value| put(&[edit.key.json(), ":", value.json()]))?;
    }
    out.push('}');
    Some(())
}
