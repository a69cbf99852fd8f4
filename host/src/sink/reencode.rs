//! Takes records through their chain again, when their table has changed since they were encoded.

use crate::runtime::Shared;
use crate::transform::encoded_rows::EncodedRows;
use crate::transform::worker::Worker;
use std::sync::Arc;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Cause, DeadLetter, Stage};

/// Cuts a table's parts where its columns changed.
pub fn by_description(mut parts: Vec<EncodedRows>) -> Vec<Vec<EncodedRows>> {
    parts.retain(|part| !part.rows.is_empty());
    parts
        .chunk_by(|a, b| Arc::ptr_eq(&a.table, &b.table))
        .map(<[EncodedRows]>::to_vec)
        .collect()
}

/// Gives the parts for the table as it is now, and dead letters for the records that no longer fit.
pub async fn encode_again(
    shared: Arc<Shared>,
    parts: Vec<EncodedRows>,
) -> Result<(Vec<EncodedRows>, Vec<DeadLetter>), Problem> {
    tokio::task::spawn_blocking(move || encode(shared, &parts))
        .await
        .expect("encoding does not panic")
}

fn encode(
    shared: Arc<Shared>,
    parts: &[EncodedRows],
) -> Result<(Vec<EncodedRows>, Vec<DeadLetter>), Problem> {
    let mut worker =
        Worker::new(shared, None).map_err(|error| Problem::new(error.to_string(), ""))?;
    let (mut again, mut dead) = (Vec::new(), Vec::new());
    for old in parts {
        let (origins, attempt) = (
            old.origins(),
            worker.attempt(&old.chunk, &old.generation, usize::MAX),
        );
        if let Some((_, problem)) = attempt
            .halt
            .as_ref()
            .filter(|(at, _)| origins.last() >= Some(at))
        {
            return Err(problem.clone());
        }
        // Its other tables have their rows already, or will get them from their own lanes.
        let new = attempt
            .parts
            .iter()
            .find(|part| part.table.name == old.table.name)
            .map(|part| part.only(&origins));
        let kept = new.as_ref().map(EncodedRows::origins).unwrap_or_default();
        for origin in origins
            .into_iter()
            .filter(|origin| kept.binary_search(origin).is_err())
        {
            let cause = attempt
                .flow
                .failures
                .get(&origin)
                .cloned()
                .unwrap_or_else(|| {
                    let text = format!(
                        "{} changed, and then the chain no longer sent the record there",
                        old.table.name
                    );
                    Cause {
                        stage: Stage::Insert,
                        problem: Problem::new(text, ""),
                    }
                });
            dead.push(old.dead_letter(origin, cause));
        }
        again.extend(new);
    }
    Ok((again, dead))
}
