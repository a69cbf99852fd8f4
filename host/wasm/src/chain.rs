//! Takes a chunk's rows through a generation's plugins. One thread owns one of these, with its own instances.

use crate::answer::{Answer, check_json};
use crate::generation::{Generation, Step};
use crate::instance::{Fault, Instance};
use crate::sandbox::one_line;
use crate::wit::Outcome;
use crate::{answer, edits, instance};
use std::ops::Range;
use std::sync::{Arc, Weak};
use tokio::runtime::Runtime;
use wasmhouse_core::decode::Schemas;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Cause, Chunk, Flow, Group, Row, Stage, TableName};
use wasmhouse_core::schema::Table;

pub struct Chain {
    runtime: Runtime,
    instances: Vec<(Weak<Step>, Instance)>,
}

pub struct Context<'a> {
    pub chunk: &'a Chunk,
    /// For shapes that name none.
    pub database: &'a str,
    pub schemas: &'a mut Schemas,
    pub tables: &'a mut dyn FnMut(&TableName) -> Option<Arc<Table>>,
    /// How many more traps to sit through. At zero the run stops, since each may take a plugin's whole time limit.
    pub max_traps: usize,
    /// The first record that was not asked about, because those before it cost too much, and why.
    pub cut: Option<(u32, Problem)>,
}

/// What one group may cost when its rows are asked about one by one: calls that time out, and whole limits of output.
const MAX_TIMEOUTS: usize = 10;
const MAX_OUTPUTS: usize = 4;

/// Reads a group's answers row by row. There is one for the whole group, or after a fault one for each row.
struct Answers {
    answers: Vec<Result<Answer, Problem>>,
    next_line: usize,
    /// For the input's shape and then each of the answer's, the group that its rows go to.
    groups: Vec<Option<usize>>,
}

impl Chain {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            runtime: instance::runtime()?,
            instances: Vec::new(),
        })
    }

    /// When patience runs out, the flow that comes back holds the failures so far and no rows.
    pub fn run(
        &mut self,
        generation: &Generation,
        mut flow: Flow,
        context: &mut Context<'_>,
    ) -> Flow {
        self.instances.retain(|(step, _)| step.strong_count() > 0);
        for step in generation
            .steps
            .iter()
            .filter(|step| step.spec.applies_to(&context.chunk.partition.topic))
        {
            flow = step
                .usage
                .charge(flow.order.len(), || self.step(step, flow, context));
            if context.max_traps == 0 {
                break;
            }
        }
        flow
    }

    fn step(&mut self, step: &Arc<Step>, mut flow: Flow, context: &mut Context<'_>) -> Flow {
        let mut all = Vec::new();
        for group in &mut flow.groups {
            let answers = step
                .meter
                .time(group.rows.len(), || self.ask(step, group, context));
            if context.max_traps == 0 {
                let faults = group
                    .rows
                    .iter()
                    .zip(answers)
                    .filter_map(|(row, it)| Some((row.origin, it.err()?)));
                flow.failures
                    .extend(faults.map(|(origin, problem)| (origin, trap(step, problem))));
                return Flow {
                    failures: flow.failures,
                    ..Flow::default()
                };
            }
            all.push(Answers {
                answers,
                next_line: 0,
                groups: Vec::new(),
            });
        }
        let keeps = |answer: &Answer| {
            answer
                .outcomes
                .iter()
                .all(|outcome| matches!(outcome, Outcome::Keep))
        };
        let is_unchanged = all
            .iter()
            .flat_map(|it| &it.answers)
            .all(|answer| answer.as_ref().is_ok_and(keeps));
        if is_unchanged {
            flow
        } else {
            regroup(step, flow, all)
        }
    }

    fn ask(
        &mut self,
        step: &Arc<Step>,
        group: &mut Group,
        context: &mut Context<'_>,
    ) -> Vec<Result<Answer, Problem>> {
        let table = (context.tables)(&group.shape.table);
        let count = group.rows.len();
        let first_fault = match (count > 1)
            .then(|| self.call(step, group, 0..count, table.as_deref(), context))
        {
            Some(Ok(answer)) => return vec![Ok(answer)],
            whole => whole.and_then(Result::err),
        };
        let (mut answers, mut timeouts, mut bytes) = (Vec::new(), 0, 0);
        while answers.len() < count && context.max_traps > 0 {
            let row = answers.len()..answers.len() + 1;
            if timeouts == MAX_TIMEOUTS || bytes > MAX_OUTPUTS * step.max_output {
                let what = if timeouts == MAX_TIMEOUTS {
                    "keeps running into its time limit"
                } else {
                    "returns too much"
                };
                let help = "fix the plugin, raise its limits, or give it fewer records at once with `max_rows` under [batch]";
                let (origin, problem) = (
                    group.rows[row.start].origin,
                    Problem::new(format!("plugin {} {what}", step.name), help),
                );
                context.cut.take_if(|(earlier, _)| origin < *earlier);
                context.cut.get_or_insert((origin, problem));
                answers.resize_with(count, || {
                    Ok(Answer {
                        outcomes: vec![Outcome::Drop],
                        ..Answer::default()
                    })
                });
                break;
            }
            let was_used = self
                .instances
                .iter()
                .any(|(of, it)| of.as_ptr() == Arc::as_ptr(step) && it.calls > 0);
            let answer = match self.call(step, group, row.clone(), table.as_deref(), context) {
                // An instance that leaks fails on an innocent record, so only a fresh one can convict.
                Err(fault) if was_used && !fault.timed_out => {
                    self.call(step, group, row, table.as_deref(), context)
                }
                answer => answer,
            };
            context.max_traps -= usize::from(answer.is_err());
            timeouts += usize::from(answer.as_ref().is_err_and(|fault| fault.timed_out));
            bytes += answer.as_ref().map_or(0, Answer::bytes);
            answers.push(answer.map_err(|fault| fault.problem));
        }
        if let Some(fault) = first_fault.filter(|_| {
            answers.iter().all(Result::is_ok) && step.restarts.allows("restarts of a plugin")
        }) {
            tracing::warn!(
                "plugin {} {}; restarted, it passed each of those records alone",
                step.name,
                fault.problem.text
            );
        }
        answers
    }

    fn call(
        &mut self,
        step: &Arc<Step>,
        group: &mut Group,
        rows: Range<usize>,
        table: Option<&Table>,
        context: &mut Context<'_>,
    ) -> Result<Answer, Fault> {
        let mut instance = match self
            .instances
            .iter()
            .position(|(of, _)| of.as_ptr() == Arc::as_ptr(step))
        {
            Some(at) => self.instances.swap_remove(at).1,
            None => Instance::start(&self.runtime, step)?,
        };
        let mut input = answer::input(
            context.chunk,
            group,
            rows.clone(),
            table,
            instance.needs_headers,
        );
        let output = if rows.len() == group.rows.len() {
            // The whole group's text is lent, not copied.
            (input.keys, input.values) = (
                std::mem::take(&mut group.keys.text),
                std::mem::take(&mut group.values.text),
            );
            let output = instance.apply(&self.runtime, step, &input);
            (group.keys.text, group.values.text) = (input.keys, input.values);
            output
        } else {
            [input.keys, input.values] =
                [&group.keys, &group.values].map(|lines| format!("{}\n", lines.get(rows.start)));
            instance.apply(&self.runtime, step, &input)
        };
        let answer = output
            .and_then(|output| {
                Answer::check(
                    output,
                    rows.len(),
                    &group.shape,
                    context.database,
                    context.schemas,
                )
            })
            .and_then(|mut it| {
                edits::apply(&mut it, group, rows, context.schemas, step.max_output).map(|()| it)
            })
            .inspect_err(|_| step.usage.saw_restart())?;
        self.instances.push((Arc::downgrade(step), instance));
        Ok(answer)
    }
}

fn trap(step: &Step, problem: Problem) -> Cause {
    let problem = Problem::new(
        format!("plugin {} {}", step.name, problem.text),
        problem.help,
    );
    Cause {
        stage: Stage::Trap(step.name.clone()),
        problem,
    }
}

/// Applies a step's outcomes, and gathers the rows that come out by their new shapes.
fn regroup(step: &Step, mut old: Flow, mut all: Vec<Answers>) -> Flow {
    let mut new = Flow {
        failures: std::mem::take(&mut old.failures),
        ..Flow::default()
    };
    for &(group, index) in &old.order {
        let (from, index) = (&old.groups[group as usize], index as usize);
        let Answers {
            answers,
            next_line,
            groups,
        } = &mut all[group as usize];
        let (row, key) = (from.rows[index], from.keys.get(index));
        let (answer, outcome) = if answers.len() == 1 {
            (0, index)
        } else {
            (index, 0)
        };
        let answer = match &answers[answer] {
            Ok(answer) => answer,
            Err(problem) => {
                new.fail(row.origin, trap(step, problem.clone()));
                continue;
            }
        };
        if outcome == 0 {
            *next_line = 0;
            *groups = vec![None; answer.shapes.len() + 1];
        }
        let mut push = |new: &mut Flow, shape: Option<u32>, row: Row, key: &str, value: &str| {
            let at = shape.map_or(0, |shape| shape as usize + 1);
            let shape = shape.map_or(&from.shape, |shape| &answer.shapes[shape as usize]);
            let expected_bytes = if answer.values.count() > 0 {
                &answer.values
            } else {
                &from.values
            }
            .text
            .len();
            let group = *groups[at].get_or_insert_with(|| {
                new.group(shape, from.rows.len(), expected_bytes + expected_bytes / 8)
            });
            let into = new.push(group, row);
            into.keys.push(key);
            into.values.push(value);
        };
        let pushed = match &answer.outcomes[outcome] {
            Outcome::Keep => {
                push(&mut new, None, row, key, from.values.get(index));
                Ok(())
            }
            Outcome::Drop => Ok(()),
            Outcome::Replace(shape) => {
                let value = answer.values.get(*next_line);
                *next_line += 1;
                let is_tombstone = value.is_empty() && from.values.get(index).is_empty();
                if is_tombstone {
                    Ok(())
                } else {
                    answer.check_value(*shape, value)
                }
                .map(|()| push(&mut new, *shape, row, key, value))
            }
            Outcome::Emit(rows) => rows.iter().try_for_each(|emitted| {
                emitted
                    .key
                    .iter()
                    .filter(|key| !key.is_empty())
                    .try_for_each(|key| check_json(key))?;
                answer.check_value(emitted.shape, &emitted.value)?;
                let stays = emitted
                    .shape
                    .is_none_or(|shape| answer.shapes[shape as usize].table == from.shape.table);
                let own_key = emitted.key.as_ref().map(|key| key.replace('\n', " "));
                let row = Row {
                    change: emitted.change.map_or(row.change, Into::into),
                    ..row
                };
                let key = own_key.as_deref().unwrap_or(if stays { key } else { "" });
                push(
                    &mut new,
                    emitted.shape,
                    row,
                    key,
                    &emitted.value.replace('\n', " "),
                );
                Ok(())
            }),
            Outcome::Fail(reason) if answer.crashed.contains(&outcome) => Err(Problem::new(
                format!("crashed: {}", one_line(reason)),
                "fix the plugin; to fail a record on purpose, use Fail in Python and JavaScript, or an error in Go",
            )),
            Outcome::Fail(reason) => {
                let problem = Problem::new(
                    format!("plugin {} failed it: {}", step.name, one_line(reason)),
                    "",
                );
                new.fail(
                    row.origin,
                    Cause {
                        stage: Stage::Plugin(step.name.clone()),
                        problem,
                    },
                );
                Ok(())
            }
        };
        if let Err(problem) = pushed {
            new.fail(row.origin, trap(step, problem));
        }
    }
    new
}
