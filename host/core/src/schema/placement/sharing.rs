//! Refuses URLs that do not lead to the same copy of a table.

use super::survey::{Placement, Survey};
use crate::problem::Problem;
use crate::record::TableName;

/// Where a table is. Fails unless that is the same from every server. None if no server has the table.
pub fn shared_by(surveys: &[Survey], name: &TableName) -> Result<Option<Placement>, Problem> {
    let Some((first, placement)) = surveys
        .iter()
        .find_map(|survey| Some((survey, survey.placement(name)?)))
    else {
        return Ok(None);
    };
    let is_unreplicated = matches!(placement, Placement::Server(_));
    for other in surveys {
        let is_elsewhere = other
            .placement(name)
            .is_some_and(|theirs| theirs != placement);
        if is_unreplicated && (is_elsewhere || other.server != first.server) {
            let text = not_shared(first, other, name, "which is not replicated");
            let help = "give one server's URL, or create the table again with a Replicated engine; for the tables \
                        that wasmhouse creates, drop them if they are empty and set `cluster` under [tables]";
            return Err(Problem::new(text, help));
        }
        if is_elsewhere {
            let text = not_shared(first, other, name, "of which each shard has its own");
            let help = "give the URLs of one shard's replicas, or send the topic to a Distributed table that is \
                        sharded by the record's key";
            return Err(Problem::new(text, help));
        }
    }
    Ok(Some(placement))
}

/// Refuses to create a table on just one of several servers.
pub fn require_one_server(surveys: &[Survey], name: &TableName) -> Result<(), Problem> {
    let Some(first) = surveys.first() else {
        return Ok(());
    };
    let Some(other) = surveys.iter().find(|other| other.server != first.server) else {
        return Ok(());
    };
    let text = not_shared(first, other, name, "which would be created on one of them");
    let help = "set `cluster` under [tables], or use a database with the Replicated engine";
    Err(Problem::new(text, help))
}

fn not_shared(first: &Survey, other: &Survey, name: &TableName, reason: &str) -> String {
    let servers = if first.url == other.url {
        format!("the servers behind {}", first.url)
    } else {
        format!("{} and {}", first.url, other.url)
    };
    format!("{servers} do not share {name}, {reason}")
}
