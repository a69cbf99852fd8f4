//! The ClickHouse user that wasmhouse signs in as, and the statements that give it what it lacks.

use super::sql;

#[derive(Debug, Clone, Default)]
pub struct Account {
    pub user: String,
    /// Each server keeps its own users, unless they are stored in Keeper.
    pub cluster: Option<String>,
}

impl Account {
    /// `rights` is as in `SELECT ON system.clusters`.
    pub fn grant(&self, rights: &str) -> String {
        format!(
            "GRANT {rights} TO {}{}",
            sql::name(&self.user),
            sql::on_cluster(self.cluster.as_deref())
        )
    }

    /// `change` is as in `SETTINGS readonly = 0`.
    pub fn alter(&self, change: &str) -> String {
        format!(
            "ALTER USER {}{} {change}",
            sql::name(&self.user),
            sql::on_cluster(self.cluster.as_deref())
        )
    }
}
