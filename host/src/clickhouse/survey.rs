//! Asks servers where they keep tables: on that server alone, on one shard, or on all.

use super::error::Error;
use super::node::{Node, SAMPLES};
use super::nodes::Nodes;
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::timeout;
use wasmhouse_core::schema::placement::{Paths, Survey};
use wasmhouse_core::schema::topology::Topology;

/// How long one URL is waited for when another may do.
pub const SHORT_WAIT: Duration = Duration::from_secs(3);

/// Asks one URL about the tables in `system.tables` for which `condition` holds. It has no time limit.
pub async fn of_node(nodes: &Nodes, node: &Node, condition: &str) -> Result<Survey, Error> {
    let exact = Survey::query(condition, Paths::FromKeeper);
    let mut survey: Survey = match nodes.if_granted(node.row(&exact)).await? {
        Some(survey) => survey,
        None => {
            // The default Keeper path has the {shard} macro, so a cluster that we create tables on defines it.
            let paths = match node.account.topology {
                Topology::Single => Paths::Unknown,
                _ => Paths::ByShardMacro,
            };
            node.row(&Survey::query(condition, paths)).await?
        }
    };
    survey.url = node.url.clone();
    Ok(survey)
}

/// Asks all URLs at once, and leaves out those that do not answer. Admission checks those before their next use.
pub async fn of_all(nodes: &Nodes, condition: &str) -> Vec<Survey> {
    let mut asked = Vec::new();
    for node in &nodes.all {
        if nodes.has_one_url() || !node.state().is_avoided() {
            asked.push(sample(nodes, node, condition));
        }
    }
    join_all(asked).await.into_iter().flatten().collect()
}

/// Asks a load balancer several times, and any other URL once.
async fn sample(nodes: &Nodes, node: &Node, condition: &str) -> Vec<Survey> {
    let samples = if node.state().is_balancer { SAMPLES } else { 1 };
    let mut surveys = Vec::new();
    for _ in 0..samples {
        let Ok(Ok(survey)) = timeout(SHORT_WAIT, of_node(nodes, node, condition)).await else {
            break;
        };
        surveys.push(survey);
    }
    if surveys.is_empty() {
        node.state().mark_lost();
    }
    surveys
}
