//! A TRUNCATE at the source, and the log of them, format 1.
//!
//! A truncate is applied as a delete of the rows with older versions. The log keeps a replayed dead letter from
//! bringing such a row back.

use crate::encode::inline_rows::Inline;
use crate::record::{Partition, TableName};
use crate::schema::source::Source;
use crate::schema::topology::Topology;
use crate::schema::{MetadataColumn, TRUNCATES_TABLE, Table, sql};
use serde::Deserialize;

pub const COMMENT: &str = "wasmhouse truncates, format 1";

#[derive(Debug, Clone)]
pub struct Truncate {
    pub table: TableName,
    pub partition: Partition,
    /// The version of the truncate's own record: its high mark in the upper 64 bits, and its offset in the lower.
    pub version: u128,
}

impl Truncate {
    /// The version below which it removes the rows of other partitions. Their offsets cannot be compared with its own,
    /// so only the high mark counts, and a row of the same millisecond is kept.
    fn limit_for_other_partitions(&self) -> u128 {
        self.version >> 64 << 64
    }

    pub fn removes(&self, partition: &Partition, version: u128) -> bool {
        if *partition == self.partition {
            version < self.version
        } else {
            version < self.limit_for_other_partitions()
        }
    }

    /// The condition for the rows that it removes. `is_spread` says whether the topic has several partitions.
    ///
    /// No later row meets the condition, so a replica that runs the delete late does no harm. The table must have a
    /// version column.
    pub fn condition(&self, table: &Table, is_spread: bool) -> String {
        let column =
            |fill: MetadataColumn| table.filled(fill).map(|column| sql::name(column.name()));
        let version =
            column(MetadataColumn::Version).expect("only a table with a version is truncated");
        let below = |limit: u128| format!("toUInt128({version}) < toUInt128('{limit}')");
        let mut condition = below(self.version);
        if is_spread {
            let in_others = below(self.limit_for_other_partitions());
            let index = self.partition.index;
            condition = match column(MetadataColumn::Partition) {
                Some(partition) => {
                    format!("({in_others} OR {partition} = {index} AND {condition})")
                }
                None => format!("({in_others})"),
            };
        }
        if let Some(topic) = column(MetadataColumn::Topic) {
            condition += &format!(" AND {topic} = {}", sql::text(&self.partition.topic));
        }
        condition
    }

    /// The insert that adds it to the log in `database`.
    pub fn log(&self, database: &str) -> Inline {
        let text = format!(
            "INSERT INTO {} SELECT {}, {}, {}, {}, toUInt128('{}')",
            sql::table(&log_name(database)),
            sql::text(&self.table.database),
            sql::text(&self.table.table),
            sql::text(&self.partition.topic),
            self.partition.index,
            self.version
        );
        Inline {
            text,
            has_json: false,
        }
    }
}

pub fn log_name(database: &str) -> TableName {
    TableName::new(database, TRUNCATES_TABLE)
}

pub fn create_log(database: &str, topology: &Topology) -> String {
    let columns =
        "`database` String, `table` String, topic String, `partition` Int32, version UInt128";
    format!(
        "{} ORDER BY (`database`, `table`, topic) COMMENT {}",
        topology.create_own(
            &log_name(database),
            columns,
            "ReplacingMergeTree",
            &["version"]
        ),
        sql::text(COMMENT),
    )
}

/// The query for each [`Logged`] truncate.
pub fn read_log(log: &Source) -> String {
    format!(
        "SELECT * REPLACE toString(version) AS version FROM {}",
        log.rows("1", "")
    )
}

/// A row of the log.
#[derive(Deserialize)]
pub struct Logged {
    database: String,
    table: String,
    topic: String,
    partition: i32,
    version: String,
}

impl Logged {
    pub fn into_truncate(self) -> Option<Truncate> {
        Some(Truncate {
            table: TableName::new(&self.database, &self.table),
            partition: Partition::new(&self.topic, self.partition),
            version: self.version.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::fixtures::{described, orders, table};
    use insta::assert_snapshot;

    const HIGH_MARK: u128 = 1 << 64;

    fn truncate() -> Truncate {
        Truncate {
            table: orders(),
            partition: Partition::new("shop.orders", 3),
            version: HIGH_MARK + 7,
        }
    }

    #[test]
    fn a_row_of_another_partition_from_the_same_millisecond_is_kept() {
        let removes =
            |index, version| truncate().removes(&Partition::new("shop.orders", index), version);
        assert!(removes(3, HIGH_MARK + 6));
        assert!(!removes(3, HIGH_MARK + 8));
        assert!(removes(0, HIGH_MARK - 1));
        assert!(!removes(0, HIGH_MARK + 6));
    }

    #[test]
    fn the_delete_is_as_exact_as_the_tables_columns_allow() {
        let condition = |columns, is_spread| {
            truncate().condition(&table(described("MergeTree", columns, &[])), is_spread)
        };
        assert_snapshot!(condition("__version UInt128", false), @"toUInt128(`__version`) < toUInt128('18446744073709551623')");
        assert_snapshot!(condition("__version UInt128", true), @"(toUInt128(`__version`) < toUInt128('18446744073709551616'))");
        let all = "__version UInt128, __partition Int32, __topic String";
        assert_snapshot!(condition(all, true), @"(toUInt128(`__version`) < toUInt128('18446744073709551616') OR `__partition` = 3 AND toUInt128(`__version`) < toUInt128('18446744073709551623')) AND `__topic` = 'shop.orders'");
    }
}
