//! The statements that create, fill, read and clean the outbox.

use super::entries::{self, Entry, PARTITIONS, Staged};
use crate::encode::native::Body;
use crate::record::{BatchName, TableName};
use crate::schema::topology::Topology;
use crate::schema::{OUTBOX_TABLE, sql};
use bytes::Bytes;

pub const COMMENT: &str = "wasmhouse outbox, format 3";
const COLUMNS: &str = "owner String, batch String, entry String, body String CODEC(NONE), staged DateTime('UTC') DEFAULT now()";

/// Keeper gets a partition's node before the partition has a part. A younger node without a part may belong to an
/// insert that is still running.
const SETTLED_SECONDS: u32 = 10;

pub fn name(database: &str) -> TableName {
    TableName::new(database, OUTBOX_TABLE)
}

pub fn create(database: &str, topology: &Topology) -> String {
    let mut settings = "old_parts_lifetime = 5".to_owned();
    if *topology != Topology::Single {
        // An entry that is written twice does no harm, so Keeper need not remember tokens.
        settings += ", replicated_deduplication_window = 0";
        // FORGET PARTITION works only once the partition's parts have been cleaned up.
        settings += ", cleanup_delay_period = 5, max_cleanup_delay_period = 10";
    }
    format!(
        "{} PARTITION BY batch ORDER BY entry SETTINGS {settings} COMMENT {}",
        topology.create_own(&name(database), COLUMNS, "MergeTree", &[]),
        sql::text(COMMENT),
    )
}

/// The outbox as one owner uses it. Several pipelines can share the table, and each cleans up only its own batches.
pub struct Outbox {
    pub table: TableName,
    pub owner: String,
}

impl Outbox {
    /// The body of the insert that stages a batch.
    pub fn stage(&self, batch: BatchName, staged: &Staged) -> Body {
        self.body(batch, entries::write(staged))
    }

    /// The body of the insert that adds a note to a batch.
    pub fn note(&self, batch: BatchName, note: &str) -> Body {
        self.body(batch, vec![Entry::without_body(note.to_owned())])
    }

    fn body(&self, batch: BatchName, entries: Vec<Entry>) -> Body {
        let owners = vec![Bytes::from(self.owner.clone()); entries.len()];
        let batches = vec![Bytes::from(batch.to_string()); entries.len()];
        let (names, bodies) = entries
            .into_iter()
            .map(|entry| (Bytes::from(entry.name), entry.body))
            .unzip();
        Body::of_strings(&[
            ("owner", owners),
            ("batch", batches),
            ("entry", names),
            ("body", bodies),
        ])
    }

    /// The query whose answer, in RowBinary, [`Self::read`] takes. Without `with_inserts` it asks only for the batch's
    /// partitions. `is_caught_up` is a condition that fails the query on a replica that lags.
    pub fn query(&self, batch: BatchName, with_inserts: bool, is_caught_up: &str) -> String {
        let mut condition = format!("{is_caught_up} AND batch = '{batch}'");
        if !with_inserts {
            condition += &format!(" AND entry = '{PARTITIONS}'");
        }
        // If staging was retried, the batch may have each entry twice.
        format!(
            "SELECT entry, toUInt32(greatest(now() - staged, 0)), body FROM {} WHERE {condition} \
             ORDER BY entry, staged LIMIT 1 BY entry",
            sql::table(&self.table),
        )
    }

    /// None if the batch is damaged. A batch that is not in the outbox has no partitions.
    pub fn read(answer: &Bytes) -> Option<Staged> {
        entries::read(answer)
    }

    /// The query for the names of this owner's batches that have had no new entry for so long.
    pub fn older_than(&self, seconds: u32) -> String {
        let table = sql::table(&self.table);
        let owner = sql::text(&self.owner);
        format!(
            "SELECT batch FROM {table} WHERE owner = {owner} GROUP BY batch HAVING max(staged) < now() - {seconds} ORDER BY batch"
        )
    }

    pub fn drop_statement(&self, batch: BatchName) -> String {
        format!(
            "ALTER TABLE {} DROP PARTITION '{batch}'",
            sql::table(&self.table)
        )
    }

    /// The query for the IDs of the partitions that are dropped but still have a node in Keeper, the oldest first.
    pub fn dropped_partitions(&self, is_caught_up: &str) -> String {
        format!(
            "SELECT name FROM system.zookeeper WHERE path IN (SELECT zookeeper_path || '/block_numbers' \
             FROM system.replicas WHERE {}) AND ctime < now() - {SETTLED_SECONDS} AND {is_caught_up} \
             AND name NOT IN (SELECT _partition_id FROM {}) ORDER BY czxid",
            sql::is_table(&self.table, "table"),
            sql::table(&self.table),
        )
    }

    /// The statement that removes the nodes of dropped partitions from Keeper.
    pub fn forget_statement(&self, partition_ids: &[&str]) -> String {
        let commands: Vec<_> = partition_ids
            .iter()
            .map(|id| format!("FORGET PARTITION ID {}", sql::text(id)))
            .collect();
        format!(
            "ALTER TABLE {} {}",
            sql::table(&self.table),
            commands.join(", ")
        )
    }
}
