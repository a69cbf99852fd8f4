//! Whether a topic may write to a table that other topics write to.

use crate::problem::Problem;
use crate::record::TableName;
use crate::schema::engine::Family;
use crate::schema::evolve::{NewColumn, Rebuild};
use crate::schema::ownership::{created_for, is_own};
use crate::schema::sql;
use crate::schema::table::Table;
use crate::schema::topology::Topology;
use std::sync::Arc;

/// How a topic's rows come to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The table has the topic's name, or its last part.
    Default,
    Route,
    /// A plugin sends them there, or they came in an earlier run.
    Other,
}

#[derive(Debug, Clone)]
pub struct Writer {
    pub topic: Arc<str>,
    pub reach: Reach,
    /// The option of its route.
    pub same_keys: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Sharing {
    Safe,
    /// The user has sent both topics to a table of their own design, in which their rows can replace each other.
    OnPurposeWith(Arc<str>),
    CollidesWith(Arc<str>),
}

/// `table` is None if it is yet to be created. `others` are the other topics that write to it.
pub fn sharing(table: Option<&Table>, writer: &Writer, others: &[Writer]) -> Sharing {
    // The table's own topic goes on. It is the others that have to wait.
    if writer.same_keys || table.and_then(created_for) == Some(&writer.topic) {
        return Sharing::Safe;
    }
    let rivals = || others.iter().filter(|other| !other.same_keys);
    let by_default = rivals().find(|other| other.reach == Reach::Default);
    if writer.reach == Reach::Default
        && let Some(rival) = by_default
    {
        return Sharing::CollidesWith(rival.topic.clone());
    }
    let (Some(table), Some(rival)) = (table, by_default.or(rivals().next())) else {
        return Sharing::Safe;
    };
    if keeps_topics_apart(table) {
        return Sharing::Safe;
    }
    if is_own(table) || writer.reach == Reach::Default || rival.reach == Reach::Default {
        return Sharing::CollidesWith(rival.topic.clone());
    }
    Sharing::OnPurposeWith(rival.topic.clone())
}

/// Whether no row in it replaces a row of another topic.
pub fn keeps_topics_apart(table: &Table) -> bool {
    let topic = table.description.column("__topic");
    !table.engine.supersedes_rows() || topic.is_some_and(|column| column.is_in_key())
}

/// The problem with which `topic` pauses.
pub fn collision(
    name: &TableName,
    table: Option<&Table>,
    topic: &str,
    rival: &str,
    topology: &Topology,
) -> Problem {
    let text = format!(
        "the topics {rival} and {topic} would both go to {name}, where their keys could collide"
    );
    let mut help = "give each a table of its own with a [[route]]; or, if rows with the same key are meant to replace \
                    each other, set same_keys = true on this topic's route"
        .to_owned();
    match table {
        Some(table) if !keeps_topics_apart(table) => {
            help += "\nto keep the rows of both in this table, name it in a route for each, then ";
            match with_topic_column(table) {
                Some(rebuild) => help += &rebuild.instructions(table, topology),
                None => help += "rebuild it with `__topic String` in its sort key",
            }
        }
        _ => help += "\nto keep the rows of both in this table, name it in a route for each",
    }
    Problem::new(text, help)
        .with_code("shared-table")
        .in_table(name)
}

pub fn warning(table: &TableName, topic: &str, other: &str) -> String {
    let first = topic.min(other);
    let second = topic.max(other);
    format!(
        "rows of the topics {first} and {second} replace each other in {table} where they have the same key; put \
         `__topic` in its sort key, or set same_keys = true on their routes if that is meant"
    )
}

/// None if it is not known which topic the table's rows are from.
fn with_topic_column(table: &Table) -> Option<Rebuild> {
    let topic = created_for(table)?;
    if table.engine.family != Family::Replacing || table.description.column("__topic").is_some() {
        return None;
    }
    let mut sort_key = vec!["__topic".to_owned()];
    sort_key.extend(table.sort_key());
    let column = NewColumn {
        name: "__topic".into(),
        type_name: "LowCardinality(String)".into(),
        replaces: None,
        value: sql::text(topic),
    };
    Some(Rebuild {
        columns: vec![column],
        sort_key: Some(sort_key),
    })
}
