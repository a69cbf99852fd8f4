//! Takes a deployment through a plan under load, and counts what was lost and what was stored twice.

use super::deployment::{ALL_TABLES, Deployment, PARTITIONS, TABLES};
use super::plan::{Kind, Outcome, Plan};
use crate::cdc::Event;
use crate::load::under_load;
use crate::{eventually, kafka};

pub fn run(mut plan: Plan) -> Outcome {
    let mut deployment = Deployment::start(&plan);
    deployment.random.shuffle(&mut plan.faults);
    let topic = deployment.topic.clone();
    let sent = under_load(&topic, scattered, || {
        for (step, kind) in plan.faults.iter().enumerate() {
            deployment.await_rows();
            deployment.swap_plugin(&format!("{:04}", (step + 1) % 4));
            deployment.strike(*kind);
            if *kind != Kind::ReplicaLag {
                deployment.end_lag();
            }
        }
        deployment.end_lag();
    });

    let has_ended = eventually(|| {
        let commits = kafka::committed(&deployment.case.name, &topic, PARTITIONS);
        let committed: i64 = commits.iter().map(|commit| commit.offset).sum();
        let names_a_batch = commits
            .iter()
            .any(|commit| commit.metadata.contains("batch"));
        committed == sent as i64 && !names_a_batch
    });
    let log = deployment.stop();
    assert!(has_ended, "the group did not get to the end:\n{log}");

    let case = &deployment.case;
    for table in TABLES {
        assert!(
            case.count(table) > sent / 4,
            "{table} lacks its third of the rows:\n{log}"
        );
    }
    assert_eq!(case.dead_letters(), [""; 0], "{log}");
    let rows = case.count(ALL_TABLES);
    let distinct = case.count(&format!("(SELECT DISTINCT id FROM {ALL_TABLES})"));
    Outcome {
        sent,
        lost: sent - distinct,
        duplicated: rows - distinct,
        recovered: log.matches("finishing the batch").count(),
        log,
    }
}

/// A record that the probe sends to a table of its choice.
fn scattered(id: usize) -> Event {
    Event::of(format!(r#"{{"id":{id},"do":"scatter"}}"#)).in_partition(id as i32 % PARTITIONS)
}
