//! A table's engine, read from the clause that the server prints for it.

use super::metadata_column::MetadataColumn;
use super::sql;

/// What an engine does with rows, however it is replicated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    MergeTree,
    Replacing,
    Collapsing,
    VersionedCollapsing,
    Summing,
    Aggregating,
    /// Graphite, Coalescing and any that come later.
    OtherMergeTree,
    Distributed,
    Null,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replication {
    None,
    /// `Replicated…`: each replica fetches the parts that a log in Keeper names.
    Keeper,
    /// `Shared…`, on ClickHouse Cloud: the replicas share one storage.
    Shared,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Engine {
    /// As the server writes it, such as `ReplicatedReplacingMergeTree`.
    pub name: String,
    pub family: Family,
    pub replication: Replication,
    /// Each as the server writes it, with its quotes.
    pub arguments: Vec<String>,
}

impl Engine {
    pub fn parse(engine_full: &str) -> Self {
        let (name, arguments) = sql::call(engine_full);
        let (replication, plain_name) = if let Some(rest) = name.strip_prefix("Replicated") {
            (Replication::Keeper, rest)
        } else if let Some(rest) = name.strip_prefix("Shared") {
            (Replication::Shared, rest)
        } else {
            (Replication::None, name.as_str())
        };
        let family = match plain_name {
            "MergeTree" => Family::MergeTree,
            "ReplacingMergeTree" => Family::Replacing,
            "CollapsingMergeTree" => Family::Collapsing,
            "VersionedCollapsingMergeTree" => Family::VersionedCollapsing,
            "SummingMergeTree" => Family::Summing,
            "AggregatingMergeTree" => Family::Aggregating,
            "Distributed" => Family::Distributed,
            "Null" => Family::Null,
            other if other.ends_with("MergeTree") => Family::OtherMergeTree,
            _ => Family::Other,
        };
        let arguments = arguments.into_iter().map(String::from).collect();
        Self {
            name,
            family,
            replication,
            arguments,
        }
    }

    pub fn is_replicated(&self) -> bool {
        self.replication != Replication::None
    }

    /// Whether it is of the MergeTree family, replicated or not.
    pub fn is_merge_tree(&self) -> bool {
        !matches!(
            self.family,
            Family::Distributed | Family::Null | Family::Other
        )
    }

    /// Whether it is exactly `MergeTree`: not replicated, and with no merging of rows.
    pub fn is_plain_merge_tree(&self) -> bool {
        self.family == Family::MergeTree && !self.is_replicated()
    }

    /// Whether a row replaces or cancels an earlier one with the same sort key, as in a mirror.
    pub fn supersedes_rows(&self) -> bool {
        matches!(
            self.family,
            Family::Replacing | Family::Collapsing | Family::VersionedCollapsing
        )
    }

    /// A replicated table's path in Keeper, with its macros.
    pub fn keeper_path(&self) -> Option<String> {
        let first = self.arguments.first()?;
        if !self.is_replicated() || !first.starts_with('\'') {
            return None;
        }
        Some(sql::unquote(first))
    }

    /// Whether each shard has its own copy, because the path in Keeper has a macro such as `{shard}`.
    pub fn is_on_each_shard(&self) -> bool {
        let path = self.keeper_path().unwrap_or_default();
        self.replication == Replication::Keeper && path.replace("{uuid}", "").contains('{')
    }

    /// Its arguments without a replicated engine's path and replica, which come first as strings.
    pub fn own_arguments(&self) -> &[String] {
        let skipped = if self.keeper_path().is_some() { 2 } else { 0 };
        self.arguments.get(skipped..).unwrap_or_default()
    }

    /// The job that its arguments give a column, such as being the version.
    pub fn role_of(&self, column: &str) -> Option<MetadataColumn> {
        let (_, role) = self.roles().into_iter().find(|(name, _)| name == column)?;
        Some(role)
    }

    /// The columns that its arguments give a job.
    pub fn roles(&self) -> Vec<(String, MetadataColumn)> {
        let roles: &[MetadataColumn] = match self.family {
            Family::Replacing => &[MetadataColumn::Version, MetadataColumn::Deleted],
            Family::Collapsing => &[MetadataColumn::Sign],
            Family::VersionedCollapsing => &[MetadataColumn::Sign, MetadataColumn::Version],
            _ => &[],
        };
        let columns = self
            .own_arguments()
            .iter()
            .map(|argument| sql::unquote(argument));
        columns.zip(roles.iter().copied()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unreplicated_merge_tree_is_plain() {
        let is_plain = |engine| Engine::parse(engine).is_plain_merge_tree();
        assert!(is_plain("MergeTree ORDER BY id"));
        assert!(!is_plain("ReplicatedMergeTree('/t', 'r') ORDER BY id"));
        assert!(!is_plain("SharedMergeTree('/t', 'r') ORDER BY id"));
        assert!(!is_plain("ReplacingMergeTree ORDER BY id"));
        assert!(!is_plain("Distributed('main', 'shop', 'MergeTree')"));
    }

    #[test]
    fn a_replicated_engine_gives_its_columns_the_same_roles() {
        let roles = [
            ("created at".to_owned(), MetadataColumn::Version),
            ("__deleted".to_owned(), MetadataColumn::Deleted),
        ];
        for engine in [
            "ReplacingMergeTree(`created at`, __deleted) ORDER BY id",
            "ReplicatedReplacingMergeTree('/t/{shard}/a,b)', '{replica}', `created at`, __deleted) ORDER BY (a, b)",
            "SharedReplacingMergeTree('/t/{uuid}', '{replica}', `created at`, __deleted) ORDER BY id",
        ] {
            assert_eq!(Engine::parse(engine).roles(), roles, "{engine}");
        }
        assert_eq!(
            Engine::parse("ReplicatedReplacingMergeTree('/t', 'r') ORDER BY (a, b)").roles(),
            []
        );
    }
}
