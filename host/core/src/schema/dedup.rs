//! What a table needs so that an insert that is sent twice is stored once.

use super::account::Account;
use super::description::{Description, DistributedTarget};
use super::engine::Family;
use super::server::Server;
use super::sql;
use super::topology::{plain_window, replicated_window};
use crate::problem::Problem;
use crate::record::TableName;
use regex::Regex;
use std::sync::LazyLock;

/// One insert can make a hundred parts, and a restart can take minutes. A smaller window is refused.
const LEAST: Window = Window {
    parts: 100,
    seconds: 600,
};
/// A smaller one is warned of.
const SMALL: Window = Window {
    parts: 1000,
    seconds: 24 * 3600,
};
const ENDLESS: Window = Window {
    parts: u64::MAX,
    seconds: u64::MAX,
};

/// How long a table remembers an insert's token: until so many parts have followed, or one that is so much later.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub parts: u64,
    pub seconds: u64,
}

/// None for an engine that knows no tokens.
pub fn window(description: &Description, server: &Server) -> Option<Window> {
    let stated = |setting: &str| {
        let (_, rest) = description
            .engine_full
            .split_once(&format!(" {setting} = "))?;
        sql::take_word(rest).0.parse().ok()
    };
    let engine = description.engine();
    if engine.family == Family::Null {
        return Some(ENDLESS);
    }
    if !engine.is_merge_tree() {
        return None;
    }
    if !engine.is_replicated() {
        let parts =
            stated("non_replicated_deduplication_window").unwrap_or(server.windows.plain_parts);
        return Some(Window { parts, ..ENDLESS });
    }
    Some(Window {
        parts: stated("replicated_deduplication_window").unwrap_or(server.windows.replicated_parts),
        seconds: stated("replicated_deduplication_window_seconds")
            .unwrap_or(server.windows.replicated_seconds),
    })
}

/// Whether an expression can give another value for the same row, by itself or through the defaults of its columns.
pub fn is_volatile(expression: &str, description: &Description) -> bool {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let functions = r"now\w*|today|yesterday|current_?(date|timestamp)|curdate|utc_?timestamp|rand\w*|generate\w+|hostname";
        Regex::new(&format!(r"(?i)\b({functions})\(")).expect("the pattern is valid")
    });
    let (mut pending, mut unvisited) = (
        vec![expression],
        description.columns.iter().collect::<Vec<_>>(),
    );
    while let Some(text) = pending.pop() {
        if CALL.is_match(text) {
            return true;
        }
        pending.extend(
            unvisited
                .extract_if(.., |it| sql::mentions(text, &it.name))
                .map(|it| it.default_expression.as_str()),
        );
    }
    false
}

/// From a materialized view's CREATE statement. None for one that is refreshed on a schedule, not by inserts.
pub fn view_target(view: &TableName, statement: &str, uuid: &str) -> Option<TableName> {
    fn take_name(text: &str) -> Option<(TableName, &str)> {
        let (database, rest) = sql::take_word(text);
        let (table, rest) = sql::take_word(rest.strip_prefix('.')?);
        Some((TableName::new(&database, &table), rest))
    }
    let (_, rest) = take_name(statement.strip_prefix("CREATE MATERIALIZED VIEW ")?)?;
    if let Some(target) = rest.strip_prefix(" TO ").and_then(take_name) {
        return Some(target.0);
    }
    let has_uuid = uuid.contains(|digit| digit != '0' && digit != '-');
    let inner = if has_uuid {
        format!(".inner_id.{uuid}")
    } else {
        format!(".inner.{}", view.table)
    };
    (!rest.starts_with(" REFRESH ")).then(|| TableName::new(&view.database, &inner))
}

/// Collects what keeps a table from storing a repeated insert once.
pub struct DedupCheck<'a> {
    server: &'a Server,
    account: &'a Account,
    /// Each reason with its cure.
    found: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl<'a> DedupCheck<'a> {
    pub fn new(server: &'a Server, account: &'a Account) -> Self {
        let cure = "set deduplicate_insert = \"enable\" in `settings` under [clickhouse]";
        let found = server.ignores_tokens.then(|| {
            (
                "the user's settings turn deduplication off".into(),
                cure.into(),
            )
        });
        Self {
            server,
            account,
            found: found.into_iter().collect(),
            warnings: Vec::new(),
        }
    }

    /// A table or a view that the user cannot see may be one that would get the rows twice.
    pub fn unseen(&mut self, name: &TableName) {
        let rights = format!(
            "SHOW TABLES, SHOW COLUMNS ON {}.*",
            sql::name(&name.database)
        );
        self.found.push((
            format!("{name} cannot be seen"),
            self.account.grant(&rights),
        ));
    }

    /// `on_cluster` is the clause that DDL for this table needs, if any.
    pub fn examine(&mut self, name: &TableName, description: &Description, on_cluster: &str) {
        let target = DistributedTarget::of(description, name);
        let stored = target.as_ref().map_or(name, |target| &target.table);
        if let Some(DistributedTarget {
            sharding_key: key, ..
        }) = &target
        {
            if is_volatile(key, description) {
                self.found.push((
                    format!("{name} is sharded by {key}, so a repeated insert can reach another shard"),
                    format!(
                        "create {name} again with a sharding key made of the record's fields, such as cityHash64(id)"
                    ),
                ));
            }
            if description.shard.is_none() {
                return self.unseen(stored);
            }
        }
        let storage = description.storage();
        if is_volatile(&storage.partition_key, storage) {
            self.found.push((
                format!(
                    "{stored} is partitioned by {}, which can differ when an insert is repeated",
                    storage.partition_key
                ),
                format!("create {stored} again, partitioned by a field of the record or by `__timestamp`"),
            ));
        }
        self.examine_window(stored, description, on_cluster);
    }

    fn examine_window(&mut self, stored: &TableName, description: &Description, on_cluster: &str) {
        let engine = description.storage().engine();
        let Some(Window { parts, seconds }) = window(description.storage(), self.server) else {
            return self.found.push((
                format!(
                    "the engine of {stored}, {}, cannot deduplicate",
                    engine.name
                ),
                format!("give {stored} an engine of the MergeTree family"),
            ));
        };
        let settings = if engine.is_replicated() {
            replicated_window()
        } else {
            plain_window()
        };
        let alter = format!(
            "ALTER TABLE {}{on_cluster} MODIFY SETTING {settings}",
            sql::table(stored)
        );
        let fault = if parts == 0 {
            format!("{stored} has no deduplication window")
        } else if parts < SMALL.parts && (parts < LEAST.parts || seconds >= LEAST.seconds) {
            format!("{stored} remembers only its last {parts} parts")
        } else if seconds < SMALL.seconds {
            format!("{stored} remembers an insert for only {seconds} seconds")
        } else {
            return;
        };
        let replaces_repeats =
            engine.family == Family::Replacing && description.views().next().is_none();
        if parts >= LEAST.parts && seconds >= LEAST.seconds {
            self.warnings.push(format!(
                "{fault}, which can pass before a crashed instance's batch is repeated; run {alter}"
            ));
        } else if replaces_repeats {
            self.warnings
                .push(format!("{fault}, so after a crash it has each row once only when read with FINAL; run {alter}"));
        } else {
            self.found.push((fault, alter));
        }
    }

    pub fn refusal(&self, table: &TableName) -> Option<Problem> {
        let (reasons, mut cures): (Vec<_>, Vec<_>) = self.found.iter().cloned().unzip();
        cures.dedup();
        let text = format!(
            "{table} cannot be written exactly once: {}",
            reasons.join("; ")
        );
        (!reasons.is_empty()).then(|| Problem::new(text, cures.join(";\n")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the table is refused, and how many warnings it gets.
    fn verdict(engine: &str, settings: &str) -> (bool, usize) {
        let (server, account, name) = (
            Server::default(),
            Account::default(),
            TableName::new("a", "t"),
        );
        let engine_full = format!("{engine}('/t', 'r') ORDER BY id SETTINGS {settings}");
        let mut check = DedupCheck::new(&server, &account);
        check.examine(
            &name,
            &Description {
                engine_full,
                ..Default::default()
            },
            "",
        );
        (check.refusal(&name).is_some(), check.warnings.len())
    }

    #[test]
    fn a_window_is_judged_by_its_parts_and_by_its_seconds() {
        for (settings, expected) in [
            ("index_granularity = 8192", (false, 0)),
            ("replicated_deduplication_window = 99", (true, 0)),
            ("replicated_deduplication_window = 100", (false, 1)),
            ("replicated_deduplication_window_seconds = 2", (true, 0)),
            ("replicated_deduplication_window_seconds = 3600", (false, 1)),
            ("non_replicated_deduplication_window = 0", (false, 0)),
        ] {
            assert_eq!(
                verdict("ReplicatedMergeTree", settings),
                expected,
                "{settings}"
            );
        }
        assert_eq!(
            verdict(
                "SharedReplacingMergeTree",
                "replicated_deduplication_window = 0"
            ),
            (false, 1)
        );
    }
}
