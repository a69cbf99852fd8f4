//! Exactly-once rounds against a model of Kafka and ClickHouse, with a chain that routes at random and a process that
//! dies at any step. The model's tables have no deduplication window beyond the batch in hand.

use super::*;
use crate::record::BatchName;

/// A partition, an offset, and the table that the record went to this time.
type Row = (usize, i64, usize);

#[derive(Default)]
struct World {
    committed: [Commit; 3],
    outbox: BTreeMap<BatchName, Vec<Row>>,
    tokens: BTreeSet<(BatchName, usize)>,
    stored: Vec<(usize, i64)>,
}

#[derive(PartialEq)]
enum Step {
    Stage(Vec<Row>),
    AwaitCommit,
    Apply,
}

struct Process {
    ledger: Ledger<Vec<Row>>,
    next: [i64; 3],
    working: Vec<(ChunkId, usize, Range<i64>)>,
    transactions: Vec<(BatchId, BatchName, Step)>,
    unsent: BTreeMap<Partition, Commit>,
}

fn partition(index: usize) -> Partition {
    Partition::new(["x", "x", "y"][index], index as i32)
}

impl Process {
    fn start(world: &World, now: Instant) -> Self {
        let mut ledger = Ledger::new(Policy {
            exactly_once: true,
            ..POLICY
        });
        let assigned: Vec<_> = (0..3)
            .map(|at| (partition(at), world.committed[at]))
            .collect();
        let transactions = ledger
            .assign(&assigned, now)
            .iter()
            .map(|transaction| (transaction.id, transaction.name, Step::Apply))
            .collect();
        let next = world.committed.map(|commit| commit.cursor.offset);
        Self {
            ledger,
            next,
            working: Vec::new(),
            transactions,
            unsent: BTreeMap::new(),
        }
    }

    fn work(&mut self, random: &mut fastrand::Rng, now: Instant) {
        let (id, at, mut offsets) = self.working.swap_remove(random.usize(..self.working.len()));
        let halt = (random.u8(..20) == 0).then(|| {
            offsets.end = random.i64(offsets.clone());
            Halt {
                at: cursor(offsets.end),
                problem: Problem::new("halted", ""),
            }
        });
        let rows: Vec<_> = offsets
            .filter(|it| is_kept(*it))
            .map(|offset| (at, offset, random.usize(..3)))
            .collect();
        let load = TableRows {
            table: TableName::new("db", "any"),
            rows: rows.len(),
            bytes: 10,
            payload: rows,
        };
        let table_rows = Some(load)
            .into_iter()
            .filter(|load| load.rows > 0)
            .collect();
        self.ledger.finish(
            &id,
            Finished {
                table_rows,
                dead: Vec::new(),
                stored: 0,
                last_stored: None,
                dropped: 0,
                halt,
            },
            now,
        );
    }

    /// Takes one step of one round. The table `broken` takes nothing.
    fn write(
        &mut self,
        world: &mut World,
        random: &mut fastrand::Rng,
        broken: Option<usize>,
        now: Instant,
    ) {
        let at = random.usize(..self.transactions.len());
        let (id, name, step) = &mut self.transactions[at];
        if let Step::Stage(rows) = step {
            world.outbox.insert(*name, std::mem::take(rows));
            *step = Step::AwaitCommit;
            return self.ledger.staged(*id);
        }
        if *step == Step::AwaitCommit {
            return;
        }
        let (rows, table) = (&world.outbox[&*name], random.usize(..3));
        let fed = |table: usize| rows.iter().filter(move |row| row.2 == table);
        if Some(table) == broken {
            self.ledger.block(
                *id,
                &fed(table).map(|row| partition(row.0)).collect::<Vec<_>>(),
                Problem::new("broken", ""),
            );
        } else if world.tokens.insert((*name, table)) {
            world.stored.extend(fed(table).map(|row| (row.0, row.1)));
        }
        let is_done = |at: &usize| {
            rows.iter()
                .all(|row| row.0 != *at || world.tokens.contains(&(*name, row.2)))
        };
        let done: Vec<_> = (0..3).filter(is_done).map(partition).collect();
        self.ledger.applied(*id, &done, now);
        if done.len() == 3 {
            self.transactions.remove(at);
        }
    }

    fn steer(&mut self, world: &mut World, now: Instant) {
        self.ledger
            .take_rewinds()
            .iter()
            .for_each(|(it, to)| self.next[it.index as usize] = to.offset);
        if let Some(Transaction {
            id, name, payload, ..
        }) = self.ledger.due_transaction(now, false)
        {
            let rows = |payload| {
                if let Payload::Rows(rows) = payload {
                    rows
                } else {
                    Vec::new()
                }
            };
            self.transactions.push((
                id,
                name,
                Step::Stage(payload.into_iter().flatten().flat_map(rows).collect()),
            ));
        }
        self.unsent.extend(self.ledger.take_commits());
        let (committed, spent) = self.ledger.acknowledge(
            |all| !all.iter().any(|it| self.unsent.contains_key(it)),
            now,
        );
        self.transactions
            .iter_mut()
            .filter(|(id, ..)| committed.contains(id))
            .for_each(|transaction| transaction.2 = Step::Apply);
        for name in spent {
            assert!(
                world
                    .committed
                    .iter()
                    .all(|commit| commit.batch != Some(name)),
                "a named batch was cleaned up"
            );
            self.transactions
                .retain(|transaction| transaction.1 != name);
            world.outbox.remove(&name);
        }
    }
}

fn is_kept(offset: i64) -> bool {
    offset / 10 % 4 != 3
}

fn simulate(seed: u64) {
    let (mut random, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
    let (mut world, mut broken) = (World::default(), None);
    let mut process = Process::start(&world, now);
    for _ in 0..200_000 {
        now += Duration::from_millis(random.u64(0..40));
        let at = random.usize(..3);
        let may_read = !process.ledger.needs_backpressure(now)
            && !process.ledger.paused(now).contains(&partition(at).topic);
        match random.u8(..100) {
            0..25 if process.next[at] < END && may_read => {
                let offsets = process.next[at]..END.min(process.next[at] + random.i64(1..9));
                process.next[at] = offsets.end;
                process.working.push((
                    process
                        .ledger
                        .open(&partition(at), cursor(offsets.end), 100),
                    at,
                    offsets,
                ));
            }
            25..50 if !process.working.is_empty() => process.work(&mut random, now),
            50..80 if !process.transactions.is_empty() => {
                process.write(&mut world, &mut random, broken, now)
            }
            80..96 => std::mem::take(&mut process.unsent)
                .into_iter()
                .for_each(|(it, commit)| world.committed[it.index as usize] = commit),
            96..98 => broken = Some(random.usize(..9)),
            98.. => {
                // A commit can arrive though its answer never does.
                let arrived = process.unsent.into_iter().filter(|_| at == 0);
                arrived.for_each(|(it, commit)| world.committed[it.index as usize] = commit);
                process = Process::start(&world, now);
            }
            _ => {}
        }
        process.steer(&mut world, now);
        if world.committed == [cursor(END).into(); 3] {
            world.stored.sort_unstable();
            let expected = (0..3).flat_map(|at| {
                (0..END)
                    .filter(|it| is_kept(*it))
                    .map(move |offset| (at, offset))
            });
            return assert_eq!(world.stored, expected.collect::<Vec<_>>(), "seed {seed}");
        }
    }
    panic!("seed {seed}: stuck at {:?}", world.committed);
}

#[test]
fn every_record_is_stored_once_whenever_the_process_dies() {
    (0..300).for_each(simulate);
}
