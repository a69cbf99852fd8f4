//! Whole ClickHouse servers of a long-term release, as shards of replicas, and the faults that they can have.

use crate::clickhouse::{ClickHouse, Http};
use crate::process::{Signal, free_port, signal};
use crate::release::Release;
use crate::wait_for;
use crate::zookeeper::ZooKeeper;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// The name of every cluster, for ON CLUSTER and Distributed.
pub const NAME: &str = "main";
/// Where ZooKeeper holds the statements that were sent ON CLUSTER.
pub const DDL_QUEUE: &str = "/clickhouse/ddl";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub shards: usize,
    pub replicas: usize,
}

impl Shape {
    pub const REPLICAS: Self = Self {
        shards: 1,
        replicas: 2,
    };
    /// Nodes 0 and 1 are the first shard, and nodes 2 and 3 the second.
    pub const SHARDS: Self = Self {
        shards: 2,
        replicas: 2,
    };
}

/// How a replica falls behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lag {
    /// It knows of the others' parts, and does not get them.
    Fetches,
    /// It does not hear of what the others do.
    Log,
    /// It hears of everything, ALTERs too, and carries out nothing.
    Queue,
}

impl Lag {
    /// What follows SYSTEM STOP and SYSTEM START.
    pub(crate) fn activity(self) -> &'static str {
        match self {
            Self::Fetches => "FETCHES",
            Self::Log => "PULLING REPLICATION LOG",
            Self::Queue => "REPLICATION QUEUES",
        }
    }
}

pub struct Cluster {
    pub release: Release,
    pub shape: Shape,
    /// Shard by shard.
    pub nodes: Vec<Http>,
    servers: Vec<Mutex<ClickHouse>>,
    zookeeper: Mutex<ZooKeeper>,
    /// None for a cluster that tests share. It comes last, so that the servers have ended when it is given up.
    permit: Option<Permit>,
}

impl Cluster {
    /// The cluster for tests that disturb only their own database. It runs until the process ends.
    pub fn shared(release: Release, shape: Shape) -> Arc<Self> {
        static STARTED: Mutex<Vec<Arc<Cluster>>> = Mutex::new(Vec::new());
        // If a server is missing, each test is to fail with that message, and not with a poisoned lock.
        let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cluster) = started
            .iter()
            .find(|cluster| cluster.release == release && cluster.shape == shape)
        {
            return cluster.clone();
        }
        let cluster = Self::start(release, shape, None);
        started.push(cluster.clone());
        cluster
    }

    /// A cluster to kill and freeze. This waits while too many others run.
    pub fn own(release: Release, shape: Shape) -> Arc<Self> {
        Self::start(release, shape, Some(Permit::take()))
    }

    fn start(release: Release, shape: Shape, permit: Option<Permit>) -> Arc<Self> {
        assert!(
            release.package().is_some(),
            "the library of ClickHouse {} cannot replicate",
            release.name()
        );
        let zookeeper = ZooKeeper::start();
        let layout = Layout {
            shape,
            tcp_ports: (0..shape.shards * shape.replicas)
                .map(|_| free_port())
                .collect(),
            zookeeper_port: zookeeper.port,
            // A killed replica is read-only until its old session ends. But a busy machine can end a short one too.
            session_ms: if permit.is_some() { 5_000 } else { 30_000 },
        };
        let mut servers = Vec::new();
        for node in 0..layout.tcp_ports.len() {
            let mut server = ClickHouse::prepare(release, &layout.config(node));
            server.launch();
            servers.push(server);
        }
        for server in &servers {
            server.await_start();
        }
        let nodes = servers.iter().map(|server| server.http.clone()).collect();
        let servers = servers.into_iter().map(Mutex::new).collect();
        Arc::new(Self {
            release,
            shape,
            nodes,
            servers,
            zookeeper: Mutex::new(zookeeper),
            permit,
        })
    }

    pub fn urls(&self) -> Vec<&str> {
        self.nodes.iter().map(|node| node.url.as_str()).collect()
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.permit.is_none()
    }

    #[track_caller]
    fn require_own(&self) {
        assert!(
            !self.is_shared(),
            "this would disturb other tests: use `Cluster::own`"
        );
    }

    #[track_caller]
    fn server(&self, node: usize) -> MutexGuard<'_, ClickHouse> {
        self.require_own();
        self.servers[node].lock().unwrap()
    }

    pub fn kill(&self, node: usize) {
        self.server(node).kill();
    }

    /// Returns when the node answers. Its tables may be read-only for some seconds more.
    pub fn restart(&self, node: usize) {
        self.server(node).restart();
    }

    /// The node still accepts connections, and answers none.
    pub fn freeze(&self, node: usize) {
        signal(self.server(node).pid(), Signal::STOP);
    }

    pub fn thaw(&self, node: usize) {
        signal(self.server(node).pid(), Signal::CONT);
    }

    /// Makes all the tables that the node has now fall behind. `Database::lag` does so for one table.
    pub fn lag(&self, node: usize, lag: Lag) {
        self.require_own();
        self.retry_until_ok(node, &format!("SYSTEM STOP {}", lag.activity()));
    }

    pub fn end_lag(&self, node: usize, lag: Lag) {
        self.retry_until_ok(node, &format!("SYSTEM START {}", lag.activity()));
    }

    pub fn kill_zookeeper(&self) {
        self.require_own();
        self.zookeeper.lock().unwrap().kill();
    }

    pub fn restart_zookeeper(&self) {
        self.require_own();
        self.zookeeper.lock().unwrap().restart();
    }

    /// Repeats a statement until it works, since a node that has just had a fault refuses some.
    fn retry_until_ok(&self, node: usize, sql: &str) {
        wait_for(sql, || self.nodes[node].try_query("default", sql).is_ok());
    }
}

/// The right to run a cluster of one's own. More of them at once would starve each other on two cores.
struct Permit;

const MOST_OWN_CLUSTERS: usize = 2;
static OWN_CLUSTERS: Mutex<usize> = Mutex::new(0);
static ONE_HAS_ENDED: Condvar = Condvar::new();

impl Permit {
    fn take() -> Self {
        let running = OWN_CLUSTERS.lock().unwrap();
        let mut running = ONE_HAS_ENDED
            .wait_while(running, |running| *running >= MOST_OWN_CLUSTERS)
            .unwrap();
        *running += 1;
        Self
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *OWN_CLUSTERS.lock().unwrap() -= 1;
        ONE_HAS_ENDED.notify_one();
    }
}

/// What the nodes' configs are made from.
struct Layout {
    shape: Shape,
    tcp_ports: Vec<u16>,
    zookeeper_port: u16,
    session_ms: u32,
}

/// The defaults start some 700 threads. The thresholds for merges have to shrink with their pool.
const LEAN: &str = "
    <background_pool_size>4</background_pool_size>
    <background_schedule_pool_size>16</background_schedule_pool_size>
    <background_fetches_pool_size>4</background_fetches_pool_size>
    <background_common_pool_size>2</background_common_pool_size>
    <background_move_pool_size>1</background_move_pool_size>
    <background_distributed_schedule_pool_size>2</background_distributed_schedule_pool_size>
    <background_buffer_flush_schedule_pool_size>1</background_buffer_flush_schedule_pool_size>
    <asynchronous_metrics_update_period_s>600</asynchronous_metrics_update_period_s>
    <merge_tree>
        <number_of_free_entries_in_pool_to_execute_mutation>1</number_of_free_entries_in_pool_to_execute_mutation>
        <number_of_free_entries_in_pool_to_lower_max_size_of_merge>1</number_of_free_entries_in_pool_to_lower_max_size_of_merge>
        <number_of_free_entries_in_pool_to_execute_optimize_entire_partition>1</number_of_free_entries_in_pool_to_execute_optimize_entire_partition>
    </merge_tree>";

impl Layout {
    fn config(&self, node: usize) -> String {
        let Self {
            zookeeper_port,
            session_ms,
            ..
        } = self;
        let tcp_port = self.tcp_ports[node];
        let fetch_port = free_port();
        let shard = node / self.shape.replicas + 1;
        let shards = self.shards();
        format!(
            "{LEAN}
            <tcp_port>{tcp_port}</tcp_port>
            <interserver_http_host>127.0.0.1</interserver_http_host>
            <interserver_http_port>{fetch_port}</interserver_http_port>
            <zookeeper>
                <node><host>127.0.0.1</host><port>{zookeeper_port}</port></node>
                <session_timeout_ms>{session_ms}</session_timeout_ms>
            </zookeeper>
            <distributed_ddl><path>{DDL_QUEUE}</path></distributed_ddl>
            <macros><shard>{shard}</shard><replica>node{node}</replica></macros>
            <remote_servers><{NAME}>{shards}</{NAME}></remote_servers>"
        )
    }

    fn shards(&self) -> String {
        let mut xml = String::new();
        for ports in self.tcp_ports.chunks(self.shape.replicas) {
            xml += "<shard><internal_replication>true</internal_replication>";
            for port in ports {
                xml += &format!("<replica><host>127.0.0.1</host><port>{port}</port></replica>");
            }
            xml += "</shard>";
        }
        xml
    }
}
