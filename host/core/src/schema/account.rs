//! The ClickHouse user that wasmhouse signs in as, and the statements that give it what it lacks.

use super::sql;
use super::topology::Topology;

#[derive(Debug, Clone, Default)]
pub struct Account {
    pub user: String,
    /// What the config says, from [`Topology::assumed`]. Each server keeps its own users, so on a cluster a change to
    /// a user has to be made ON CLUSTER.
    pub topology: Topology,
}

impl Account {
    /// A GRANT statement. `rights` is as in `SELECT ON system.clusters`.
    pub fn grant(&self, rights: &str) -> String {
        let user = sql::name(&self.user);
        format!("GRANT {rights} TO {user}{}", self.topology.on_cluster())
    }

    /// An ALTER USER statement. `change` is as in `SETTINGS readonly = 0`.
    pub fn alter(&self, change: &str) -> String {
        let user = sql::name(&self.user);
        format!("ALTER USER {user}{} {change}", self.topology.on_cluster())
    }
}
