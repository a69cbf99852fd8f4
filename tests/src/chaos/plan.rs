//! What a chaos run is to do, and what came of it.

use crate::cluster::Shape;
use crate::database::Ddl;
use crate::release::Release;

/// A kind of fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Kills an instance of wasmhouse, and starts another.
    Kill,
    /// Stops an instance for longer than its session lasts.
    Freeze,
    LostReply,
    CutConnection,
    BrokerRestart,
    /// On a cluster, this kills every replica of one shard.
    ClickHouseKill,
    ReplicaKill,
    /// For a moment, so that its requests are only late.
    ReplicaFreeze,
    /// For so long that wasmhouse gives its requests up, and the replica then still carries them out.
    LongReplicaFreeze,
    /// It lasts through the next fault, so that batches are recovered on a replica that lacks them.
    ReplicaLag,
    ZooKeeperKill,
}

/// The faults that need no cluster.
pub const KINDS: [Kind; 6] = [
    Kind::Kill,
    Kind::Freeze,
    Kind::LostReply,
    Kind::CutConnection,
    Kind::BrokerRestart,
    Kind::ClickHouseKill,
];

/// What the rows go to. A cluster is behind a balancer.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    OneServer,
    Cluster(Release, Shape, Ddl),
}

pub struct Plan {
    pub target: Target,
    pub delivery: &'static str,
    pub seed: u64,
    /// They are shuffled by the seed.
    pub faults: Vec<Kind>,
    /// False gives each try of an insert a deduplication token of its own.
    pub is_guarded: bool,
}

#[derive(Debug)]
pub struct Outcome {
    pub sent: usize,
    pub lost: usize,
    pub duplicated: usize,
    /// Batches that one instance committed and another finished.
    pub recovered: usize,
    pub log: String,
}
