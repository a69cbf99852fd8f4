//! Tells whether several URLs lead to the same rows. If they do not, a change of URL would split a key's history,
//! store a retried insert twice, or lose sight of a staged batch.

use super::engine::{Engine, Family, Replication};
use super::ownership::OUTBOX_TABLE;
use super::{ddl, sql};
use crate::problem::Problem;
use crate::record::TableName;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// Where a table's rows are.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// In the same place from any server, or nowhere.
    Anywhere,
    /// On the replicas that have this path in Keeper.
    Keeper(String),
    /// On this server alone.
    Server(String),
}

/// The placements that a server has to agree with before it is used.
pub type Pins = BTreeMap<TableName, Placement>;

/// An expression that tells servers apart.
pub const SERVER_IDENTITY: &str = "concat(hostName(), '/', toString(serverUUID()))";

/// How to learn the paths of replicated tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Paths {
    FromKeeper,
    /// For a user who may not read system.replicas.
    ByShardMacro,
    Unknown,
}

/// What one server says of its tables. Behind a balancer, one URL gives several of these.
#[derive(Debug, Deserialize)]
pub struct Survey {
    #[serde(skip)]
    pub url: String,
    pub server: String,
    /// Its macro of that name, if that was asked for.
    pub shard: String,
    pub tables: Vec<Found>,
}

/// The server gives these as a tuple, in this order.
#[derive(Debug, Deserialize)]
pub struct Found {
    database: String,
    table: String,
    engine_full: String,
    comment: String,
    uuid: String,
    database_uuid: String,
    /// Empty if the user may not see it.
    keeper_path: String,
    has_rows: bool,
}

impl Found {
    fn name(&self) -> TableName {
        TableName::new(&self.database, &self.table)
    }

    /// Whether it is the outbox or a created table, made once on each shard with no Distributed table over it.
    fn is_own_on_each_shard(&self) -> bool {
        let is_own = self.comment.starts_with(ddl::COMMENT) || self.table == OUTBOX_TABLE;
        is_own && Engine::parse(&self.engine_full).is_on_each_shard()
    }
}

impl Survey {
    /// Asks about the tables for which `condition` holds, which may use `database` and `name`.
    pub fn query(condition: &str, paths: Paths) -> String {
        let shard = if paths == Paths::ByShardMacro {
            "getMacro('shard')"
        } else {
            "''"
        };
        let paths = if paths == Paths::FromKeeper {
            format!(
                "SELECT database, table AS name, zookeeper_path FROM system.replicas WHERE {condition}"
            )
        } else {
            "SELECT '' AS database, '' AS name, '' AS zookeeper_path".to_owned()
        };
        format!(
            "SELECT {SERVER_IDENTITY} AS server, {shard} AS shard, groupArray((t.database, t.name, \
             t.engine_full, t.comment, toString(t.uuid), ifNull(d.database_uuid, ''), ifNull(r.zookeeper_path, ''), \
             toBool(ifNull(t.total_rows, 0) > 0))) AS tables \
             FROM (SELECT database, name, engine_full, comment, uuid, total_rows FROM system.tables WHERE {condition}) AS t \
             LEFT JOIN ({paths}) AS r ON t.database = r.database AND t.name = r.name \
             LEFT JOIN (SELECT name AS database, toString(uuid) AS database_uuid FROM system.databases) AS d \
             ON t.database = d.database"
        )
    }

    /// The condition for [`Self::query`] that covers these tables.
    pub fn covering<'a>(tables: impl Iterator<Item = &'a TableName>) -> String {
        let (databases, names): (BTreeSet<_>, Vec<_>) = tables
            .map(|table| (sql::text(&table.database), sql::text(&table.table)))
            .unzip();
        format!(
            "database IN ({}) AND name IN ({})",
            Vec::from_iter(databases).join(", "),
            names.join(", ")
        )
    }

    fn find(&self, name: &TableName) -> Option<&Found> {
        self.tables
            .iter()
            .find(|found| *found.database == *name.database && *found.table == *name.table)
    }

    /// None if this server does not have the table, perhaps only not yet.
    pub fn placement(&self, name: &TableName) -> Option<Placement> {
        let found = self.find(name)?;
        let engine = Engine::parse(&found.engine_full);
        Some(match (engine.replication, engine.family) {
            (Replication::Shared, _) | (_, Family::Distributed | Family::Null) => {
                Placement::Anywhere
            }
            (Replication::Keeper, _) if found.keeper_path.is_empty() => Placement::Keeper(
                engine
                    .keeper_path()
                    .unwrap_or_default()
                    .replace("{shard}", &self.shard),
            ),
            // A table that is created again has a new UUID, and is still on the same replicas.
            (Replication::Keeper, _) => {
                Placement::Keeper(found.keeper_path.replace(&found.uuid, "{uuid}"))
            }
            (Replication::None, _) => {
                Placement::Server(format!("{}/{}", self.server, found.database_uuid))
            }
        })
    }

    /// The first table that this server has in another place than `pins` say.
    pub fn strays_from<'a>(&self, pins: &'a Pins) -> Option<&'a TableName> {
        let differs =
            |(name, pinned): &(&TableName, &Placement)| match (self.placement(name), pinned) {
                (Some(placement), _) => placement != **pinned,
                // Another server would get a second table of that name. A replica just does not have its own yet.
                (None, Placement::Server(server)) => {
                    !server.starts_with(&format!("{}/", self.server))
                }
                (None, _) => false,
            };
        pins.iter().find(differs).map(|(name, _)| name)
    }
}

/// Where a table is, if that is the same from every server. None if none of them has it.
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
            let help = "give one server's URL, or create the table again with a Replicated engine; for the tables \
                        that wasmhouse creates, drop them if they are empty and set `cluster` under [tables]";
            return Err(not_shared(
                first,
                other,
                name,
                "which is not replicated",
                help,
            ));
        }
        if is_elsewhere {
            let help = "give the URLs of one shard's replicas, or send the topic to a Distributed table that is \
                        sharded by the record's key";
            return Err(not_shared(
                first,
                other,
                name,
                "of which each shard has its own",
                help,
            ));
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
    let help = "set `cluster` under [tables], or use a database with the Replicated engine";
    Err(not_shared(
        first,
        other,
        name,
        "which would be created on one of them",
        help,
    ))
}

fn not_shared(first: &Survey, other: &Survey, name: &TableName, why: &str, help: &str) -> Problem {
    let servers = if first.url == other.url {
        format!("the servers behind {}", first.url)
    } else {
        format!("{} and {}", first.url, other.url)
    };
    Problem::new(format!("{servers} do not share {name}, {why}"), help)
}

/// The shard to stay on, when the outbox or a created table exists once on each.
#[derive(Debug, PartialEq)]
pub struct Home {
    pub pins: Pins,
    /// The URLs that lead to it.
    pub urls: BTreeSet<String>,
    /// Whether that choice goes by rows. If not, it is the first of the shards that answered.
    pub has_rows: bool,
    pub shards_seen: usize,
}

/// None if there are no such tables, or no one shard can be chosen: behind a balancer, or with rows on several.
pub fn home(surveys: &[Survey]) -> Option<Home> {
    let all = surveys.iter().flat_map(|survey| &survey.tables);
    let tables: BTreeSet<_> = all
        .filter(|found| found.is_own_on_each_shard())
        .map(Found::name)
        .collect();
    let mut shards = BTreeMap::<Placement, Vec<&Survey>>::new();
    for survey in surveys {
        if let Some(shard) = survey.placement(tables.first()?) {
            shards.entry(shard).or_default().push(survey);
        }
    }
    let urls_of = |surveys: &[&Survey]| {
        surveys
            .iter()
            .map(|survey| survey.url.clone())
            .collect::<BTreeSet<_>>()
    };
    let urls: Vec<_> = shards
        .values()
        .flat_map(|surveys| urls_of(surveys))
        .collect();
    if urls.len() > BTreeSet::from_iter(&urls).len() {
        return None;
    }
    let holding = |is_wanted: &dyn Fn(&Found) -> bool| {
        let holds = |survey: &&Survey| {
            survey
                .tables
                .iter()
                .any(|found| found.is_own_on_each_shard() && found.has_rows && is_wanted(found))
        };
        shards
            .values()
            .filter(|surveys| surveys.iter().any(holds))
            .collect::<Vec<_>>()
    };
    let with_mirrors = holding(&|found| found.comment.starts_with(ddl::COMMENT));
    if with_mirrors.len() > 1 {
        return None;
    }
    let with_rows = with_mirrors
        .first()
        .copied()
        .or_else(|| holding(&|_| true).first().copied());
    let chosen = with_rows.or(shards.values().next())?;
    Some(Home {
        pins: tables
            .into_iter()
            .filter_map(|name| Some((name.clone(), chosen[0].placement(&name)?)))
            .collect(),
        urls: urls_of(chosen),
        has_rows: with_rows.is_some(),
        shards_seen: shards.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLICATED: &str =
        "ReplicatedMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}') ORDER BY id";

    fn survey(url: &str, server: &str, engine: &str, shard: u32, has_rows: bool) -> Survey {
        let found = Found {
            database: "a".into(),
            table: "t".into(),
            engine_full: engine.into(),
            comment: ddl::COMMENT.into(),
            uuid: "1-2".into(),
            database_uuid: "3-4".into(),
            keeper_path: format!("/clickhouse/tables/1-2/{shard}"),
            has_rows,
        };
        Survey {
            url: url.into(),
            server: server.into(),
            shard: String::new(),
            tables: vec![found],
        }
    }

    #[test]
    fn urls_share_a_table_only_on_one_server_or_one_shard() {
        let is_shared = |engine: &str, server: &str, shard: u32| {
            let surveys = [
                survey("x", "one", engine, 1, true),
                survey("y", server, engine, shard, true),
            ];
            shared_by(&surveys, &TableName::new("a", "t")).is_ok()
        };
        assert!(is_shared("MergeTree", "one", 1));
        assert!(!is_shared("MergeTree", "two", 1));
        assert!(is_shared(REPLICATED, "two", 1));
        assert!(!is_shared(REPLICATED, "two", 2));
        assert!(is_shared("SharedMergeTree('/t', 'r')", "two", 2));
        assert!(is_shared("Distributed('c', 'a', 'b', id)", "two", 2));
    }

    #[test]
    fn a_server_that_lacks_an_unreplicated_table_is_not_used_in_place_of_the_one_that_has_it() {
        let name = TableName::new("a", "t");
        let strays = |engine: &str, server: &str| {
            let pins = Pins::from([(
                name.clone(),
                survey("x", "one", engine, 1, true)
                    .placement(&name)
                    .unwrap(),
            )]);
            Survey {
                tables: Vec::new(),
                ..survey("y", server, engine, 1, false)
            }
            .strays_from(&pins)
            .is_some()
        };
        assert!(strays("MergeTree", "two"));
        assert!(!strays("MergeTree", "one"));
        assert!(!strays(REPLICATED, "two"));
    }

    #[test]
    fn home_is_the_one_shard_that_holds_the_rows() {
        let home_of = |second_url: &str, rows: [bool; 2]| {
            let surveys = [
                survey("x", "one", REPLICATED, 1, rows[0]),
                survey(second_url, "two", REPLICATED, 2, rows[1]),
            ];
            home(&surveys).map(|home| Vec::from_iter(home.urls).concat())
        };
        assert_eq!(home_of("y", [false, true]).as_deref(), Some("y"));
        assert_eq!(home_of("y", [false, false]).as_deref(), Some("x"));
        assert_eq!(home_of("y", [true, true]), None);
        assert_eq!(home_of("x", [false, true]), None, "behind a balancer");
    }
}
