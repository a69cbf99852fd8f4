//! Decides whether a table can be written exactly once, and says how to fix one that cannot.

use super::volatile::is_volatile;
use super::window::{Window, window};
use crate::problem::Problem;
use crate::record::TableName;
use crate::schema::account::Account;
use crate::schema::description::{Description, DistributedTarget};
use crate::schema::engine::Family;
use crate::schema::server::Server;
use crate::schema::sql;
use crate::schema::topology::{plain_window, replicated_window};

/// A smaller window is refused: one insert can make a hundred parts, and a restart can take minutes.
const REQUIRED: Window = Window {
    parts: 100,
    seconds: 600,
};
/// A smaller window gets a warning.
const RECOMMENDED: Window = Window {
    parts: 1000,
    seconds: 24 * 3600,
};

/// A reason why a repeated insert could be stored twice.
struct Fault {
    reason: String,
    fix: String,
}

/// Collects the faults of a table and of the tables that its views feed. Call [`Self::examine`] or [`Self::unseen`]
/// for each of them, and then [`Self::refusal`].
pub struct DedupCheck<'a> {
    server: &'a Server,
    account: &'a Account,
    faults: Vec<Fault>,
    pub warnings: Vec<String>,
}

impl<'a> DedupCheck<'a> {
    pub fn new(server: &'a Server, account: &'a Account) -> Self {
        let mut faults = Vec::new();
        if server.ignores_tokens {
            faults.push(Fault {
                reason: "the user's settings turn deduplication off".into(),
                fix: "set deduplicate_insert = \"enable\" in `settings` under [clickhouse]".into(),
            });
        }
        Self {
            server,
            account,
            faults,
            warnings: Vec::new(),
        }
    }

    /// Records a table or a view that the user may not see. It cannot be checked, so it counts as a fault.
    pub fn unseen(&mut self, name: &TableName) {
        let rights = format!(
            "SHOW TABLES, SHOW COLUMNS ON {}.*",
            sql::name(&name.database)
        );
        self.faults.push(Fault {
            reason: format!("{name} cannot be seen"),
            fix: self.account.grant(&rights),
        });
    }

    /// `on_cluster` is the clause that DDL for this table needs, if any.
    pub fn examine(&mut self, name: &TableName, description: &Description, on_cluster: &str) {
        let target = DistributedTarget::of(description, name);
        if let Some(target) = &target {
            self.examine_sharding(name, description, &target.sharding_key);
            if description.shard.is_none() {
                self.unseen(&target.table);
                return;
            }
        }
        let stored = target.as_ref().map_or(name, |target| &target.table);
        self.examine_partitioning(stored, description.storage());
        self.examine_window(stored, description, on_cluster);
    }

    /// Each shard remembers only the tokens that it has seen.
    fn examine_sharding(&mut self, name: &TableName, description: &Description, key: &str) {
        if is_volatile(key, description) {
            self.faults.push(Fault {
                reason: format!("{name} is sharded by {key}, so a repeated insert can reach another shard"),
                fix: format!(
                    "create {name} again with a sharding key made of the record's fields, such as cityHash64(id)"
                ),
            });
        }
    }

    /// A token is recognised only within one partition.
    fn examine_partitioning(&mut self, stored: &TableName, storage: &Description) {
        let key = &storage.partition_key;
        if is_volatile(key, storage) {
            self.faults.push(Fault {
                reason: format!(
                    "{stored} is partitioned by {key}, which can differ when an insert is repeated"
                ),
                fix: format!(
                    "create {stored} again, partitioned by a field of the record or by `__timestamp`"
                ),
            });
        }
    }

    fn examine_window(&mut self, stored: &TableName, description: &Description, on_cluster: &str) {
        let engine = description.storage().engine();
        let Some(window) = window(description.storage(), self.server) else {
            self.faults.push(Fault {
                reason: format!(
                    "the engine of {stored}, {}, cannot deduplicate",
                    engine.name
                ),
                fix: format!("give {stored} an engine of the MergeTree family"),
            });
            return;
        };
        let Some(shortfall) = shortfall(window) else {
            return;
        };
        let reason = format!("{stored} {shortfall}");
        let settings = if engine.is_replicated() {
            replicated_window()
        } else {
            plain_window()
        };
        let fix = format!(
            "ALTER TABLE {}{on_cluster} MODIFY SETTING {settings}",
            sql::table(stored)
        );
        // A repeated row replaces its first copy, but a view would still see both.
        let replaces_repeats =
            engine.family == Family::Replacing && description.views().next().is_none();
        if window.parts >= REQUIRED.parts && window.seconds >= REQUIRED.seconds {
            self.warnings.push(format!(
                "{reason}, which can pass before a crashed instance's batch is repeated; run {fix}"
            ));
        } else if replaces_repeats {
            self.warnings.push(format!(
                "{reason}, so after a crash it has each row once only when read with FINAL; run {fix}"
            ));
        } else {
            self.faults.push(Fault { reason, fix });
        }
    }

    /// None if no fault was found.
    pub fn refusal(&self, table: &TableName) -> Option<Problem> {
        if self.faults.is_empty() {
            return None;
        }
        let reasons: Vec<_> = self.faults.iter().map(|fault| &*fault.reason).collect();
        let mut fixes: Vec<_> = self.faults.iter().map(|fault| &*fault.fix).collect();
        fixes.dedup();
        let text = format!(
            "{table} cannot be written exactly once: {}",
            reasons.join("; ")
        );
        Some(
            Problem::new(text, fixes.join(";\n"))
                .with_code("no-deduplication")
                .in_table(table),
        )
    }
}

/// The worst way in which a window is smaller than recommended, as words that follow the table's name.
fn shortfall(Window { parts, seconds }: Window) -> Option<String> {
    let by_parts = format!("remembers only its last {parts} parts");
    let by_seconds = format!("remembers an insert for only {seconds} seconds");
    if parts == 0 {
        return Some("has no deduplication window".into());
    }
    for limit in [REQUIRED, RECOMMENDED] {
        if parts < limit.parts {
            return Some(by_parts);
        }
        if seconds < limit.seconds {
            return Some(by_seconds);
        }
    }
    None
}
