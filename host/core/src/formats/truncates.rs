//! A source's truncate as a statement, and the log of them, format 1, which keeps a replay from undoing one.

use crate::encode::inline_rows::Inline;
use crate::record::{Partition, TableName};
use crate::schema::source::Source;
use crate::schema::topology::Topology;
use crate::schema::{MetadataColumn, Table, sql};
use serde::Deserialize;

pub const COMMENT: &str = "wasmhouse truncates, format 1";

#[derive(Debug, Clone)]
pub struct Truncate {
    pub table: TableName,
    pub partition: Partition,
    pub version: u128,
}

impl Truncate {
    /// Offsets of different partitions cannot be compared, and a doubt must not cost a row.
    fn floor_of_others(&self) -> u128 {
        self.version >> 64 << 64
    }

    pub fn removes(&self, partition: &Partition, version: u128) -> bool {
        version
            < if *partition == self.partition {
                self.version
            } else {
                self.floor_of_others()
            }
    }

    /// True for the rows that it removes. `is_spread` says whether the topic has several partitions.
    ///
    /// No later row meets it, so it does no harm on a replica that comes to it late.
    pub fn condition(&self, table: &Table, is_spread: bool) -> String {
        let column =
            |fill: MetadataColumn| table.filled(fill).map(|column| sql::name(column.name()));
        let version =
            column(MetadataColumn::Version).expect("only a table with a version is truncated");
        let below = |floor: u128| format!("toUInt128({version}) < toUInt128('{floor}')");
        let mut older = below(self.version);
        if is_spread {
            let own = column(MetadataColumn::Partition)
                .map(|it| format!(" OR {it} = {} AND {older}", self.partition.index));
            older = format!(
                "({}{})",
                below(self.floor_of_others()),
                own.unwrap_or_default()
            );
        }
        let topic = column(MetadataColumn::Topic)
            .map(|it| format!(" AND {it} = {}", sql::text(&self.partition.topic)));
        older + &topic.unwrap_or_default()
    }

    pub fn log(&self, database: &str) -> Inline {
        let names = [
            &self.table.database,
            &self.table.table,
            &self.partition.topic,
        ]
        .map(|name| sql::text(name))
        .join(", ");
        let log = sql::table(&log_name(database));
        let text = format!(
            "INSERT INTO {log} SELECT {names}, {}, toUInt128('{}')",
            self.partition.index, self.version
        );
        Inline {
            text,
            has_json: false,
        }
    }
}

pub fn log_name(database: &str) -> TableName {
    TableName::new(database, "wasmhouse_truncates")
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

pub fn read_log(log: &Source) -> String {
    format!(
        "SELECT * REPLACE toString(version) AS version FROM {}",
        log.rows("1", "")
    )
}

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
        let (table, partition) = (
            TableName::new(&self.database, &self.table),
            Partition::new(&self.topic, self.partition),
        );
        Some(Truncate {
            table,
            partition,
            version: self.version.parse().ok()?,
        })
    }
}
