//! Writes an edited row field by field. Unlike `splice`, this handles every edit.

use super::budget::Budget;
use super::edit::Edit;
use crate::fault::Fault;
use std::ops::Range;
use wasmhouse_values::json::{Field, Value};

/// Appends `object`, whose fields are `fields`, with the edits applied, and fills in each edit's
/// old value. An existing field keeps its position, and a new one goes last.
///
/// It stops as soon as the row outgrows `budget`, but leaves the spending to the caller.
pub fn write<'a>(
    object: Value<'a>,
    fields: &[Field<'a>],
    edits: &mut [Edit<'a>],
    budget: &Budget,
    out: &mut String,
) -> Result<(), Fault> {
    let text = object.json();
    let offset_of = |value: Value<'_>| value.json().as_ptr().addr() - text.as_ptr().addr();
    out.push('{');
    let mut writer = FieldWriter {
        start: out.len(),
        out,
        budget,
    };
    // Neighbouring fields that are not edited are copied in one piece, which is much cheaper.
    let mut unedited: Option<Range<usize>> = None;
    for field in fields {
        let Some(edit) = edits.iter_mut().find(|edit| field.is(&edit.name)) else {
            let start = unedited.map_or(offset_of(field.key), |run| run.start);
            let end = offset_of(field.value) + field.value.json().len();
            unedited = Some(start..end);
            continue;
        };
        edit.old = Some(field.value);
        if let Some(run) = unedited.take() {
            writer.push(&[&text[run]])?;
        }
        if let Some(value) = edit.value {
            writer.push(&[field.key.json(), ":", value.json()])?;
        }
    }
    if let Some(run) = unedited {
        writer.push(&[&text[run]])?;
    }
    for edit in edits {
        if edit.old.is_none()
            && let Some(value) = edit.value
        {
            writer.push(&[edit.key.json(), ":", value.json()])?;
        }
    }
    out.push('}');
    Ok(())
}

/// Appends the fields of one object, with commas between them.
struct FieldWriter<'a> {
    out: &'a mut String,
    /// Where the object's first field goes in `out`.
    start: usize,
    budget: &'a Budget,
}

impl FieldWriter<'_> {
    fn push(&mut self, pieces: &[&str]) -> Result<(), Fault> {
        if self.out.len() > self.start {
            self.out.push(',');
        }
        for piece in pieces {
            self.out.push_str(piece);
        }
        self.budget.check_bytes(self.out.len() - self.start)
    }
}
