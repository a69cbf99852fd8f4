//! Asks one server where it keeps the rows of some tables.

use crate::record::TableName;
use crate::schema::engine::{Engine, Family, Replication};
use crate::schema::sql;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// Where a table's rows are. Two servers see the same rows if they give equal placements.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// It makes no difference which server is asked: the table is Shared, Distributed or Null.
    Anywhere,
    /// On the replicas that have this path in Keeper.
    Keeper(String),
    /// On one server alone. This is the server's identity, a slash, and the UUID of the database.
    Server(String),
}

/// The placements that a server has to agree with before it is used.
pub type Pins = BTreeMap<TableName, Placement>;

/// An expression that tells servers apart.
pub const SERVER_IDENTITY: &str = "concat(hostName(), '/', toString(serverUUID()))";

/// How to learn the Keeper paths of replicated tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Paths {
    /// From system.replicas.
    FromKeeper,
    /// From the engine's path and the `{shard}` macro, for a user who may not read system.replicas.
    ByShardMacro,
    /// From the engine's path alone.
    Unknown,
}

/// What one server says of its tables. Behind a load balancer, one URL gives several of these.
#[derive(Debug, Deserialize)]
pub struct Survey {
    #[serde(skip)]
    pub url: String,
    /// Its [`SERVER_IDENTITY`].
    pub server: String,
    /// Its `{shard}` macro, with [`Paths::ByShardMacro`].
    pub shard: String,
    pub tables: Vec<Found>,
}

/// A table on a server. The server sends it as a tuple, so the order of the fields matters.
#[derive(Debug, Deserialize)]
pub struct Found {
    pub(super) database: String,
    pub(super) table: String,
    pub(super) engine_full: String,
    pub(super) comment: String,
    pub(super) uuid: String,
    pub(super) database_uuid: String,
    /// Empty if the user may not see it.
    pub(super) keeper_path: String,
    pub(super) has_rows: bool,
}

impl Survey {
    /// Asks about the tables for which `condition` holds. The condition may use `database` and `name`.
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
        let mut databases = BTreeSet::new();
        let mut names = Vec::new();
        for table in tables {
            databases.insert(sql::text(&table.database));
            names.push(sql::text(&table.table));
        }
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

    /// None if this server does not have the table. A replica may just not have it yet.
    pub fn placement(&self, name: &TableName) -> Option<Placement> {
        let found = self.find(name)?;
        let engine = Engine::parse(&found.engine_full);
        Some(match (engine.replication, engine.family) {
            (Replication::Shared, _) | (_, Family::Distributed | Family::Null) => {
                Placement::Anywhere
            }
            (Replication::Keeper, _) => Placement::Keeper(self.keeper_path(found, &engine)),
            (Replication::None, _) => {
                Placement::Server(format!("{}/{}", self.server, found.database_uuid))
            }
        })
    }

    fn keeper_path(&self, found: &Found, engine: &Engine) -> String {
        if found.keeper_path.is_empty() {
            let with_macros = engine.keeper_path().unwrap_or_default();
            return with_macros.replace("{shard}", &self.shard);
        }
        // A table that is created again has a new UUID, but is still on the same replicas.
        found.keeper_path.replace(&found.uuid, "{uuid}")
    }

    /// The first table that this server has in another place than `pins` say.
    pub fn strays_from<'a>(&self, pins: &'a Pins) -> Option<&'a TableName> {
        let (name, _) = pins
            .iter()
            .find(|(name, pinned)| !self.agrees(name, pinned))?;
        Some(name)
    }

    fn agrees(&self, name: &TableName, pinned: &Placement) -> bool {
        if let Some(placement) = self.placement(name) {
            return placement == *pinned;
        }
        match pinned {
            // On any other server, a second table of that name would be created.
            Placement::Server(server) => server.starts_with(&format!("{}/", self.server)),
            // A replica may not have its copy yet.
            Placement::Keeper(_) | Placement::Anywhere => true,
        }
    }
}
