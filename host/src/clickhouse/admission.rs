//! Checks a server before it gets requests: that it is new enough, and has the same tables as the others.

use super::error::Error;
use super::node::Node;
use super::nodes::Nodes;
use super::{capabilities, survey};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmhouse_core::problem::Problem;
use wasmhouse_core::schema::Server;
use wasmhouse_core::schema::placement::Survey;

/// A server is asked again what it can do after this long, since a quick restart may go unseen.
const ADMITTED_FOR: Duration = Duration::from_secs(60);

/// Gives what the server can do, usually from memory. Before its first request, and after it was lost, this also
/// checks its tables. It has no time limit.
pub async fn admit(nodes: &Nodes, node: &Node) -> Result<Arc<Server>, Error> {
    let was_admitted = {
        let mut state = node.state();
        if let (Some(admitted_at), Some(server)) = (state.admitted_at, &state.server) {
            if admitted_at.elapsed() < ADMITTED_FOR {
                return Ok(server.clone());
            }
            // Other requests go on with the old answer while this one renews it.
            state.admitted_at = Some(Instant::now());
        }
        state.admitted_at.is_some()
    };
    let server = Arc::new(capabilities::ask(node).await?);
    if !was_admitted {
        require_same_tables(nodes, node).await?;
    }
    {
        let mut state = node.state();
        state.server = Some(server.clone());
        state.admitted_at = Some(Instant::now());
    }
    update_common_server(nodes, &server);
    Ok(server)
}

/// Fails if this server has a table that is in use in another place than the other servers do.
async fn require_same_tables(nodes: &Nodes, node: &Node) -> Result<(), Error> {
    let mut pins = nodes.pins.lock().unwrap().clone();
    pins.extend(nodes.home.lock().unwrap().clone());
    if pins.is_empty() || nodes.has_one_url() {
        return Ok(());
    }
    let survey = survey::of_node(nodes, node, &Survey::covering(pins.keys())).await?;
    let Some(table) = survey.strays_from(&pins) else {
        return Ok(());
    };
    Err(Error::unfit(Problem::new(
        format!("{} and the other URLs do not share {table}", node.url),
        "take it out of `url` under [clickhouse]; if the table was moved on purpose, restart wasmhouse",
    )))
}

fn update_common_server(nodes: &Nodes, admitted: &Server) {
    let mut common = admitted.clone();
    for node in &nodes.all {
        if let Some(other) = &node.state().server {
            common = common.in_common_with(other);
        }
    }
    *nodes.common_server.lock().unwrap() = Arc::new(common);
}
