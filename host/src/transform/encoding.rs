//! Turns the rows that come out of the chain into one part for each table.

use super::attempt::Attempt;
use super::encoded_rows::EncodedRows;
use crate::runtime::Shared;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmhouse_core::config::Truncates;
use wasmhouse_core::encode::{Notes, RowEncoder, Rules, Stamp, not_an_object};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Cause, Change, Chunk, Group, Stage};
use wasmhouse_core::schema::route::Routed;
use wasmhouse_core::schema::{MetadataColumn, Table, advice};
use wasmhouse_values::json::Value;
use wasmhouse_wasm::Generation;

/// `tables` has each group's table, or why its rows cannot go on.
pub fn encode(
    shared: &Shared,
    chunk: &Arc<Chunk>,
    generation: &Arc<Generation>,
    routed: &Routed,
    Attempt {
        mut flow, mut halt, ..
    }: Attempt,
    tables: &[Result<Option<Arc<Table>>, Problem>],
) -> Attempt {
    let Shared {
        config, catalog, ..
    } = shared;
    let server = &catalog.server();
    let mut bodies = Bodies::default();
    let encoders = flow
        .groups
        .iter()
        .zip(tables)
        .map(|(Group { shape, values, .. }, table)| {
            let table = table.as_ref().ok()?.as_ref()?;
            let (decimals, out_of_range) = (routed.decimals, config.tables.out_of_range);
            let rules = Rules {
                decimals,
                out_of_range,
                server,
                debezium: shape.debezium().is_some(),
            };
            Some((
                RowEncoder::new(table, shape, rules),
                bodies.index(table, values.text.len()),
            ))
        });
    let mut encoders: Vec<_> = encoders.collect();
    let (mut conversion_errors, end) = (
        BTreeMap::new(),
        halt.as_ref().map_or(u32::MAX, |(origin, _)| *origin),
    );
    for (group, index, row) in flow.rows().take_while(|(.., row)| row.origin < end) {
        let (value, entry) = (
            flow.groups[group].values.get(index),
            chunk.entry(row.origin),
        );
        let stopped = match (&tables[group], &mut encoders[group]) {
            // A tombstone that no plugin made anything of.
            _ if value.is_empty() || conversion_errors.contains_key(&row.origin) => None,
            (Err(problem), _) => Some(problem.clone()),
            (Ok(_), encoder) if row.change == Change::Truncate => {
                let body = encoder.as_ref().map(|(_, body)| &mut bodies.0[*body]);
                truncate(config.tables.truncates, routed, body, row.origin, chunk).err()
            }
            (Ok(_), encoder) => {
                let key_only =
                    row.change == Change::Delete && flow.groups[group].keys.get(index) == value;
                let stamp = Stamp {
                    partition: &chunk.partition,
                    entry,
                    generation: generation.id,
                    change: row.change,
                    key_only,
                };
                let encoded = match encoder {
                    Some((encoder, body)) => bodies.0[*body].push(row.origin, |out| {
                        encoder.encode(Value::trusted(value), &stamp, out)
                    }),
                    None if value.starts_with('{') => {
                        let text = format!(
                            "the table {} has just been dropped",
                            flow.groups[group].shape.table
                        );
                        halt = Some((row.origin, Problem::new(text, "create it again")));
                        break;
                    }
                    None => Err(not_an_object(value)),
                };
                if let Err(problem) = encoded {
                    bodies.take_back(row.origin);
                    conversion_errors.insert(
                        row.origin,
                        Cause {
                            stage: Stage::Encode,
                            problem,
                        },
                    );
                }
                None
            }
        };
        if let Some(problem) = stopped {
            halt = Some((row.origin, problem));
            break;
        }
    }
    halt.iter()
        .for_each(|(origin, _)| bodies.take_back(*origin));
    let mut notes = Notes::default();
    for (encoder, body) in encoders.into_iter().flatten() {
        bodies.0[body].left_out |= encoder.notes.fields_without_column > 0;
        notes.add(encoder.notes);
    }
    flow.failures.append(&mut conversion_errors);
    Attempt {
        flow,
        parts: bodies.into_parts(chunk, generation),
        halt,
        notes,
        gave_up: false,
    }
}

fn truncate(
    policy: Truncates,
    routed: &Routed,
    body: Option<&mut Body>,
    origin: u32,
    chunk: &Chunk,
) -> Result<(), Problem> {
    let refuse = |why: &str, help: &str| {
        Err(Problem::new(
            format!("{} is a truncate{why}", chunk.position(origin)),
            help,
        ))
    };
    match (policy, body) {
        (Truncates::Skip, _) | (Truncates::Apply, None) => Ok(()),
        (Truncates::Pause, _) => refuse(
            "",
            "set truncates = \"apply\" under [tables] to remove the older rows, or \"skip\" to keep them, and restart",
        ),
        (_, Some(Body { table, .. }))
            if table.filled(MetadataColumn::Version).is_none()
                || advice::narrow_version(table).is_some() =>
        {
            refuse(
                &format!(", and nothing in {} says which rows are older", table.name),
                "add the column `__version UInt128`, or set truncates = \"skip\" under [tables]",
            )
        }
        (_, Some(Body { table, .. }))
            if routed.shared && table.filled(MetadataColumn::Topic).is_none() =>
        {
            refuse(
                &format!(
                    ", and nothing in {} says which rows are this topic's",
                    table.name
                ),
                "add the column `__topic String`, or set truncates = \"skip\" under [tables]",
            )
        }
        (_, Some(body)) => {
            body.truncates.push(origin);
            Ok(())
        }
    }
}

/// A part in the making.
struct Body {
    table: Arc<Table>,
    bytes: Vec<u8>,
    rows: Vec<(u32, u32)>,
    truncates: Vec<u32>,
    left_out: bool,
}

impl Body {
    fn push(
        &mut self,
        origin: u32,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        encode(&mut self.bytes).map(|()| self.rows.push((origin, self.bytes.len() as u32)))
    }
}

#[derive(Default)]
struct Bodies(Vec<Body>);

impl Bodies {
    fn index(&mut self, table: &Arc<Table>, expected_bytes: usize) -> usize {
        self.0
            .iter()
            .position(|body| Arc::ptr_eq(&body.table, table))
            .unwrap_or_else(|| {
                let bytes = Vec::with_capacity(expected_bytes);
                self.0.push(Body {
                    table: table.clone(),
                    bytes,
                    rows: Vec::new(),
                    truncates: Vec::new(),
                    left_out: false,
                });
                self.0.len() - 1
            })
    }

    /// Removes the latest record's rows from every table: a record is stored whole or not at all.
    fn take_back(&mut self, origin: u32) {
        for body in &mut self.0 {
            while body.rows.pop_if(|(of, _)| *of == origin).is_some() {}
            body.truncates.retain(|of| *of != origin);
            body.bytes
                .truncate(body.rows.last().map_or(0, |(_, end)| *end as usize));
        }
    }

    fn into_parts(self, chunk: &Arc<Chunk>, generation: &Arc<Generation>) -> Vec<EncodedRows> {
        let used = self
            .0
            .into_iter()
            .filter(|body| !body.rows.is_empty() || !body.truncates.is_empty());
        let parts = used.map(
            |Body {
                 table,
                 bytes,
                 rows,
                 truncates,
                 left_out,
             }| {
                let (chunk, generation) = (chunk.clone(), generation.clone());
                // The copy has no spare room, and it may wait for long.
                let bytes = Bytes::copy_from_slice(&bytes);
                EncodedRows {
                    chunk,
                    generation,
                    table,
                    bytes,
                    rows,
                    left_out,
                    truncate: truncates.last().copied(),
                }
            },
        );
        parts.collect()
    }
}
