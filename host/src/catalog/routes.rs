//! Which table each topic goes to, and that no two share one by accident.

use super::cache::{Catalog, MaxAge};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use wasmhouse_core::config::Route;
use wasmhouse_core::problem::Problem;
use wasmhouse_core::record::{Partition, TableName};
use wasmhouse_core::schema::route::{Routed, may_collide, route};

pub struct Routes {
    catalog: Arc<Catalog>,
    rules: Vec<Route>,
    database: String,
    routed: Mutex<HashMap<Arc<str>, Routed>>,
    /// The topics that are known to be read, each with the highest partition that it is known to have.
    topics: Mutex<HashMap<Arc<str>, i32>>,
    /// The topic that each table has by default.
    claims: Mutex<HashMap<TableName, Arc<str>>>,
}

impl Routes {
    pub fn new(catalog: Arc<Catalog>, rules: Vec<Route>, database: &str) -> Self {
        Self {
            catalog,
            rules,
            database: database.to_owned(),
            routed: Mutex::default(),
            topics: Mutex::default(),
            claims: Mutex::default(),
        }
    }

    /// Notes that these partitions exist and are read.
    pub fn learn<'a>(&self, partitions: impl IntoIterator<Item = &'a Partition>) {
        let mut topics = self.topics.lock().unwrap();
        for partition in partitions {
            let highest = topics
                .entry(partition.topic.clone())
                .or_insert(partition.index);
            *highest = partition.index.max(*highest);
        }
    }

    pub fn has_several_partitions(&self, topic: &str) -> bool {
        let topics = self.topics.lock().unwrap();
        topics.get(topic).is_some_and(|highest| *highest > 0)
    }

    /// It may block, to ask which of a topic's two possible tables exists.
    pub fn route(&self, topic: &Arc<str>) -> Result<Routed, Problem> {
        let cached = self.routed.lock().unwrap().get(topic).cloned();
        let mut routed = cached.unwrap_or_else(|| route(&self.rules, &self.database, topic));
        // The choice stays open until one of the two tables exists.
        if let Some(preferred) = routed.preferred.clone() {
            if self.exists(&preferred)? {
                routed.table = preferred;
                routed.preferred = None;
            } else if self.exists(&routed.table)? {
                routed.preferred = None;
            }
        }
        self.routed
            .lock()
            .unwrap()
            .insert(topic.clone(), routed.clone());
        Ok(routed)
    }

    fn exists(&self, table: &TableName) -> Result<bool, Problem> {
        Ok(self.catalog.table(table, MaxAge::Usual)?.is_some())
    }

    /// Refuses a table that another topic goes to as well, unless a route sends this one there. It may block.
    pub fn claim(&self, routed: &Routed, topic: &Arc<str>) -> Result<(), Problem> {
        let claimed = self.claims.lock().unwrap().get(&routed.table).cloned();
        if routed.explicit || claimed.as_ref() == Some(topic) {
            return Ok(());
        }
        // Going by who came first would let the other one in after a restart, so all known topics are looked at.
        let owner = match claimed.or(self.rival(topic, &routed.table)?) {
            Some(rival) => rival,
            None => {
                let mut claims = self.claims.lock().unwrap();
                claims
                    .entry(routed.table.clone())
                    .or_insert(topic.clone())
                    .clone()
            }
        };
        if owner == *topic {
            return Ok(());
        }
        Err(Problem::new(
            format!(
                "the topics {owner} and {topic} would both go to {}, where their keys could collide",
                routed.table
            ),
            "give each a table of its own with a [[route]], or name this one in a route to merge them on purpose",
        ))
    }

    /// Another topic that goes to `table` by default.
    fn rival(&self, topic: &Arc<str>, table: &TableName) -> Result<Option<Arc<str>>, Problem> {
        let mut similar: Vec<_> = self.topics.lock().unwrap().keys().cloned().collect();
        similar.retain(|other| may_collide(topic, other));
        for other in similar {
            let theirs = self.route(&other)?;
            if !theirs.explicit && theirs.table == *table {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }
}
