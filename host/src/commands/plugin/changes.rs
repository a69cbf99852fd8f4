//! What a plugin that is tried out changes, in each record and in sum.

use super::rows::{canonical, row_line, table_name};
use crate::runtime::Previewed;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use wasmhouse_core::problem::excerpt;
use wasmhouse_core::text::counted;
use wasmhouse_values::json::Value;

const SHOWN_CHARACTERS: usize = 120;
/// Fields' names may come from the data, so the summary's kinds of change are bounded.
const MAX_KINDS: usize = 100;

#[derive(Default)]
pub struct Changes {
    records: u64,
    changed: u64,
    /// For each kind of change, the number of records and the first example.
    kinds: BTreeMap<String, (u64, String)>,
}

impl Changes {
    /// Counts one record, and gives a line for each thing that differs in it.
    pub fn note(
        &mut self,
        before: &[Previewed<'_>],
        after: &[Previewed<'_>],
        database: &str,
    ) -> Vec<String> {
        let differences = differences(before, after, database);
        self.records += 1;
        self.changed += u64::from(!differences.is_empty());
        let mut seen = BTreeSet::new();
        for (kind, detail) in differences.iter().filter(|(kind, _)| seen.insert(kind)) {
            if self.kinds.len() < MAX_KINDS || self.kinds.contains_key(kind) {
                self.kinds
                    .entry(kind.clone())
                    .or_insert_with(|| (0, detail.clone()))
                    .0 += 1;
            }
        }
        differences
            .iter()
            .map(|(kind, detail)| format!("{kind}: {detail}"))
            .collect()
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "The plugin changes {} of {}",
            indicatif::HumanCount(self.changed),
            counted(self.records, "record")
        )?;
        self.kinds.iter().try_for_each(|(kind, (count, example))| {
            writeln!(
                f,
                "  {kind} in {}, such as {example}",
                counted(*count, "record")
            )
        })
    }
}

/// Each as its kind and its detail. Rows are paired in their order.
fn differences(
    before: &[Previewed<'_>],
    after: &[Previewed<'_>],
    database: &str,
) -> Vec<(String, String)> {
    let short = |text: &str| excerpt(text, SHOWN_CHARACTERS);
    let mut found = Vec::new();
    let is_dead = |all: &[Previewed<'_>]| matches!(all, [Previewed::DeadLetter { .. }]);
    for at in 0..before.len().max(after.len()) {
        match (before.get(at), after.get(at)) {
            (Some(Previewed::DeadLetter { .. }), Some(Previewed::DeadLetter { .. })) => {}
            (_, Some(Previewed::DeadLetter { problem, .. })) => {
                found.push(("fails".into(), problem.text.clone()))
            }
            (Some(Previewed::DeadLetter { problem, .. }), _) => {
                found.push(("no longer fails".into(), problem.text.clone()));
            }
            (
                Some(&Previewed::Row {
                    table,
                    change,
                    json,
                }),
                Some(&Previewed::Row {
                    table: to,
                    change: now,
                    json: new,
                }),
            ) => {
                if table != to {
                    found.push((
                        format!("routes to {}", table_name(to, database)),
                        short(new),
                    ));
                }
                let [old, new] = [(change, json), (now, new)]
                    .map(|(change, json)| row_line(table, database, change, json));
                let [old, new] =
                    [&old, &new].map(|line| Value::trusted(line).get("row").unwrap_or(Value::NULL));
                found.extend(fields(old, new).map(|(kind, detail)| (kind, short(&detail))));
            }
            (Some(Previewed::Row { json, .. }), _) if !is_dead(after) => {
                found.push(("drops".into(), short(json)))
            }
            (_, Some(Previewed::Row { table, json, .. })) => {
                found.push((
                    format!("adds a row to {}", table_name(table, database)),
                    short(json),
                ));
            }
            _ => {}
        }
    }
    found
}

fn fields<'a>(old: Value<'a>, new: Value<'a>) -> impl Iterator<Item = (String, String)> {
    let gone = old
        .fields()
        .filter(move |field| new.get(&field.name()).is_none());
    let set = new
        .fields()
        .filter_map(move |field| match old.get(&field.name()) {
            None => Some((format!("adds {}", field.key), field.value.to_string())),
            Some(was) if was == field.value || canonical(was) == canonical(field.value) => None,
            Some(was) => Some((
                format!("sets {}", field.key),
                format!("{} → {}", excerpt(was.json(), 50), field.value),
            )),
        });
    set.chain(gone.map(|field| (format!("removes {}", field.key), field.value.to_string())))
}
