//! A seeded simulation: chunks finish, batches are stored, topics halt and partitions are revoked in any order.

use super::*;
use crate::record::{Commit, Partition};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

const END: i64 = 200;
mod outbox;

const POLICY: Policy = Policy {
    exactly_once: false,
    max_rows: 20,
    max_bytes: 1 << 20,
    max_wait: Duration::from_millis(50),
    budget: 1 << 20,
    max_working: 6,
    dead_letters_in_a_row: 1000,
    retry_after: Some(Duration::from_millis(100)),
};

/// A partition's offsets for one table.
type Rows = (usize, &'static str, Vec<i64>);

fn tables_of(offset: i64) -> &'static [&'static str] {
    [&["a"][..], &["b"], &["a", "b"], &[]][(offset / 3 % 4) as usize]
}

fn finished(partition: usize, offsets: Range<i64>, halt: Option<Halt>) -> Finished<Rows> {
    let load = |table: &'static str| {
        let offsets: Vec<_> = offsets
            .clone()
            .filter(|offset| tables_of(*offset).contains(&table))
            .collect();
        TableRows {
            table: TableName::new("db", table),
            rows: offsets.len(),
            bytes: 10,
            payload: (partition, table, offsets),
        }
    };
    let table_rows = ["a", "b"]
        .map(load)
        .into_iter()
        .filter(|load| load.rows > 0)
        .collect();
    Finished {
        table_rows,
        dead: Vec::new(),
        stored: 0,
        last_stored: None,
        dropped: 0,
        halt,
    }
}

fn cursor(offset: i64) -> Cursor {
    Cursor {
        offset,
        high_mark_ms: 0,
    }
}

fn simulate(seed: u64, revokes: bool) {
    let (mut random, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
    let partitions = [
        Partition::new("x", 0),
        Partition::new("x", 1),
        Partition::new("y", 0),
    ];
    let index_of =
        |partition: &Partition| partitions.iter().position(|it| it == partition).unwrap();
    let mut ledger = Ledger::<Rows>::new(POLICY);
    let (mut next, mut committed) = ([0; 3], [0; 3]);
    let (mut working, mut in_flight) = (Vec::new(), Vec::<Batch<Rows>>::new());
    let mut stored = BTreeMap::<(usize, &str), Vec<i64>>::new();
    for _ in 0..200_000 {
        now += Duration::from_millis(random.u64(0..10));
        let at = random.usize(..3);
        match random.u8(..100) {
            0..35
                if next[at] < END
                    && !ledger.needs_backpressure(now)
                    && !ledger.paused(now).contains(&partitions[at].topic) =>
            {
                let offsets = next[at]..END.min(next[at] + random.i64(1..9));
                next[at] = offsets.end;
                working.push((
                    ledger.open(&partitions[at], cursor(offsets.end), 100),
                    at,
                    offsets,
                ));
            }
            35..70 if !working.is_empty() => {
                let (id, partition, mut offsets) =
                    working.swap_remove(random.usize(..working.len()));
                let halt = (random.u8(..20) == 0).then(|| {
                    offsets.end = random.i64(offsets.clone());
                    Halt {
                        at: cursor(offsets.end),
                        problem: Problem::new("halted", ""),
                    }
                });
                ledger.finish(&id, finished(partition, offsets, halt), now);
            }
            70..92 if !in_flight.is_empty() => {
                let batch = in_flight.swap_remove(random.usize(..in_flight.len()));
                for payload in batch.payload {
                    let Payload::Rows((partition, table, offsets)) = payload else {
                        panic!("there are no dead letters")
                    };
                    stored
                        .entry((partition, table))
                        .or_default()
                        .extend(offsets);
                }
                ledger.stored(batch.id, 0, 0);
            }
            92..99 if !in_flight.is_empty() => {
                ledger.block(in_flight[0].id, &[], Problem::new("blocked", ""))
            }
            99 if revokes => {
                let abandoned = ledger.revoke(&partitions[at..=at]);
                in_flight
                    .extract_if(.., |batch| abandoned.contains(&batch.id))
                    .for_each(|it| ledger.stored(it.id, 0, 0));
                next[at] = committed[at];
            }
            _ => {}
        }
        ledger
            .take_rewinds()
            .iter()
            .for_each(|(partition, to)| next[index_of(partition)] = to.offset);
        in_flight.extend(ledger.due(now, false));
        let tables: BTreeSet<_> = in_flight
            .iter()
            .map(|it| matches!(it.payload[0], Payload::Rows((_, "a", _))))
            .collect();
        assert_eq!(
            tables.len(),
            in_flight.len(),
            "seed {seed}: two inserts into one table"
        );
        for (partition, Commit { cursor: to, .. }) in ledger.take_commits() {
            let at = index_of(&partition);
            assert!(
                to.offset >= committed[at],
                "seed {seed}: a commit went back"
            );
            for (offset, table) in (committed[at]..to.offset)
                .flat_map(|it| tables_of(it).iter().map(move |table| (it, table)))
            {
                assert!(
                    stored
                        .get(&(at, table))
                        .is_some_and(|it| it.contains(&offset)),
                    "seed {seed}: {offset} is lost"
                );
            }
            committed[at] = to.offset;
        }
        if committed == [END; 3] && working.is_empty() && in_flight.is_empty() {
            assert!(ledger.is_settled() && !ledger.needs_backpressure(now));
            assert!(
                revokes
                    || stored
                        .values()
                        .all(|offsets| offsets.is_sorted_by(|a, b| a < b)),
                "seed {seed}: out of order"
            );
            return;
        }
    }
    panic!("seed {seed}: stuck at {committed:?}");
}

#[test]
fn rows_are_stored_once_and_in_order_before_their_offsets_are_committed() {
    (0..200).for_each(|seed| simulate(seed, false));
}

#[test]
fn revoked_partitions_lose_nothing() {
    (0..200).for_each(|seed| simulate(seed, true));
}

#[test]
fn a_topic_that_waits_for_a_person_gives_up_its_share_of_the_budget() {
    let (mut ledger, now) = (Ledger::new(POLICY), Instant::now());
    let chunk = ledger.open(&Partition::new("x", 0), cursor(3), POLICY.budget);
    ledger.finish(&chunk, finished(0, 0..3, None), now);
    let batch = ledger.due(now, false).remove(0);
    assert!(ledger.is_over_budget());
    ledger.block(batch.id, &[], Problem::new("no rights", ""));
    assert!(!ledger.is_over_budget());
    assert_eq!(ledger.paused(now), ["x".into()].into());
}
