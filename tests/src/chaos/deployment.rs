//! The servers and the instances of a chaos run, and what each fault does to them.

use super::plan::{Kind, Plan, Target};
use crate::broker::Broker;
use crate::case::Case;
use crate::clickhouse::ClickHouse;
use crate::cluster::{self, Cluster, Lag};
use crate::process::{Running, Signal};
use crate::proxy::{Fault, Proxy};
use crate::{eventually, kafka, probe};
use std::sync::Arc;
use std::time::Duration;

pub const PARTITIONS: i32 = 24;
pub const TABLES: [&str; 3] = ["a", "b", "c"];
pub const ALL_TABLES: &str = "merge('^[abc]$')";
const INSTANCES: usize = 3;
const SESSION: Duration = Duration::from_millis(2000);

enum Servers {
    One(Box<ClickHouse>),
    Cluster(Arc<Cluster>),
}

struct Lagging {
    node: usize,
    lag: Lag,
}

/// The fields are dropped in this order, so the instances end before the servers.
pub struct Deployment {
    instances: Vec<Running>,
    /// Of the instances that were killed.
    earlier_logs: String,
    proxy: Proxy,
    pub topic: String,
    pub case: Case,
    servers: Servers,
    lagging: Option<Lagging>,
    /// None if the plan does not restart it. The shared broker serves then.
    broker: Option<Broker>,
    pub random: fastrand::Rng,
}

impl Servers {
    fn start(target: Target) -> (Self, Case) {
        match target {
            Target::OneServer => {
                let server = ClickHouse::start("");
                let case = Case::on(server.http.clone());
                (Self::One(Box::new(server)), case)
            }
            Target::Cluster(release, shape, ddl) => {
                let cluster = Cluster::own(release, shape);
                let case = Case::on_cluster(&cluster, ddl);
                (Self::Cluster(cluster), case)
            }
        }
    }

    fn proxy(&self) -> Proxy {
        match self {
            Self::One(server) => Proxy::to(&server.http),
            Self::Cluster(cluster) => Proxy::balancing(&cluster.nodes),
        }
    }

    fn create_table(&self, case: &Case, table: &str) {
        let create = |name: &str, engine: &str| {
            case.sql(&format!(
                "CREATE TABLE {name} (id Int64, mark String) ENGINE = {engine}"
            ));
        };
        match self {
            Self::One(_) => create(
                table,
                "MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000",
            ),
            Self::Cluster(cluster) if cluster.shape.shards == 1 => {
                create(table, "MergeTree ORDER BY id")
            }
            Self::Cluster(_) => {
                let local = format!("{table}_local");
                create(&local, "MergeTree ORDER BY id");
                create(
                    table,
                    &format!("Distributed({}, {}, {local}, id)", cluster::NAME, case.name),
                );
            }
        }
    }
}

/// Starts a broker, and makes this thread use it.
fn own_broker() -> Broker {
    // After a kill, the controller takes the broker back only when its old session has ended.
    let settings = "broker.session.timeout.ms=4000\nbroker.heartbeat.interval.ms=500";
    let broker = Broker::start(&[], settings);
    kafka::use_brokers(Some(broker.address.clone()));
    broker
}

fn config(plan: &Plan) -> String {
    // A replicated insert costs several times as much, and the servers share their cores with everything else.
    let max_wait = match plan.target {
        Target::OneServer => "200ms",
        Target::Cluster(..) => "500ms",
    };
    format!(
        "delivery = '{}'\nbatch.max_wait = '{max_wait}'\nworkers = 1\n\
         kafka.properties = {{ 'session.timeout.ms' = {}, 'heartbeat.interval.ms' = 300, 'reconnect.backoff.max.ms' = 500 }}\n\
         [[plugin]]\nuse = 'probe.wasm'",
        plan.delivery,
        SESSION.as_millis(),
    )
}

impl Drop for Deployment {
    fn drop(&mut self) {
        if self.broker.is_some() {
            kafka::use_brokers(None);
        }
    }
}

impl Deployment {
    /// Returns when every instance runs.
    pub fn start(plan: &Plan) -> Self {
        let (servers, case) = Servers::start(plan.target);
        for table in TABLES {
            servers.create_table(&case, table);
        }
        let proxy = servers.proxy();
        if !plan.is_guarded {
            proxy.spoil_tokens();
        }
        let broker = plan.faults.contains(&Kind::BrokerRestart).then(own_broker);
        case.configure_kafka(&config(plan));
        let mut deployment = Self {
            instances: Vec::new(),
            earlier_logs: String::new(),
            proxy,
            topic: case.topic("a", PARTITIONS),
            case,
            servers,
            lagging: None,
            broker,
            random: fastrand::Rng::with_seed(plan.seed),
        };
        deployment.swap_plugin("0000");
        deployment.instances = (0..INSTANCES)
            .map(|_| deployment.start_instance())
            .collect();
        for instance in &deployment.instances {
            instance.wait_for_log("running generation");
        }
        deployment
    }

    /// Stops the instances, and waits for replication. Gives the logs of all instances that ever ran.
    pub fn stop(&mut self) -> String {
        let mut log = std::mem::take(&mut self.earlier_logs);
        for instance in self.instances.drain(..) {
            log += &instance.stop().log;
        }
        if let Servers::Cluster(_) = self.servers {
            self.case.database().sync();
        }
        log
    }

    pub fn swap_plugin(&self, mark: &str) {
        self.case.write("probe.wasm", probe(mark));
    }

    fn start_instance(&self) -> Running {
        self.case.start(&["run", "--clickhouse", &self.proxy.url])
    }

    #[track_caller]
    fn cluster(&self) -> Arc<Cluster> {
        let Servers::Cluster(cluster) = &self.servers else {
            panic!("this fault needs a cluster")
        };
        cluster.clone()
    }

    /// A number that grows while rows arrive. None while the server does not answer.
    fn stored(&self) -> Option<usize> {
        let Servers::Cluster(cluster) = &self.servers else {
            return Some(self.case.count(ALL_TABLES));
        };
        // Asking less often leaves the cores to the servers.
        std::thread::sleep(Duration::from_millis(75));
        // A replica that lags would show no new rows.
        let node = match self.lagging {
            Some(Lagging { node: 0, .. }) => 1,
            _ => 0,
        };
        let tables = match cluster.shape.shards {
            1 => ALL_TABLES,
            _ => "merge('^[abc]_local$')",
        };
        let query = format!("SELECT count() FROM {tables}");
        let count = self.case.database().try_at(node, &query).ok()?;
        Some(count.parse().unwrap())
    }

    fn logs(&self) -> String {
        let logs: Vec<_> = self.instances.iter().map(Running::log).collect();
        logs.join("\n")
    }

    /// Blocks until more rows are stored than now.
    pub fn await_rows(&self) {
        let mut before = None;
        let flows = eventually(|| {
            let Some(now) = self.stored() else {
                return false;
            };
            now > *before.get_or_insert(now)
        });
        assert!(flows, "the flow has stopped:\n{}", self.logs());
    }

    /// Waits until a fault has met an insert into the outbox or into a table.
    fn meet_insert(&mut self, fault: Fault) {
        let struck = self.proxy.struck();
        // The empty name matches any table, and so also the outbox.
        let table = ["", "a ", "b ", "c "][self.random.usize(..4)];
        self.proxy
            .once(&format!("INSERT INTO {}.{table}", self.case.name), fault);
        assert!(
            eventually(|| self.proxy.struck() > struck),
            "no insert came:\n{}",
            self.logs()
        );
    }

    fn pause(&mut self, milliseconds: std::ops::Range<u64>) {
        std::thread::sleep(Duration::from_millis(self.random.u64(milliseconds)));
    }

    fn any_node(&mut self) -> usize {
        let nodes = self.cluster().nodes.len();
        self.random.usize(..nodes)
    }

    /// Causes a fault, and returns when it is over. Only a replica's lag lasts, until [`Self::end_lag`].
    pub fn strike(&mut self, kind: Kind) {
        let victim = self.random.usize(..INSTANCES);
        // Half of these come while an insert is known to be on its way, which chance alone seldom hits.
        let stops_a_process = matches!(
            kind,
            Kind::Kill | Kind::Freeze | Kind::ClickHouseKill | Kind::ReplicaKill
        );
        if stops_a_process && self.random.bool() {
            let fault = [Fault::HoldReply, Fault::HoldRequest][self.random.usize(..2)];
            self.meet_insert(fault);
        }
        self.pause(0..300);
        match kind {
            Kind::Kill => self.replace_instance(victim),
            Kind::Freeze => self.freeze_instance(victim),
            Kind::LostReply => self.meet_insert(Fault::LoseReply),
            Kind::CutConnection => self.meet_insert(Fault::Cut),
            Kind::BrokerRestart => self.broker.as_mut().unwrap().restart(),
            Kind::ClickHouseKill => self.kill_shard(),
            Kind::ReplicaKill => {
                let node = self.any_node();
                self.kill_nodes(node..node + 1);
            }
            Kind::ReplicaFreeze => self.freeze_replica(300..2000),
            Kind::LongReplicaFreeze => self.freeze_replica(11_000..14_000),
            Kind::ReplicaLag => self.start_lag(),
            Kind::ZooKeeperKill => {
                self.cluster().kill_zookeeper();
                self.pause(0..1000);
                self.cluster().restart_zookeeper();
            }
        }
    }

    fn replace_instance(&mut self, index: usize) {
        let new = self.start_instance();
        let old = std::mem::replace(&mut self.instances[index], new);
        old.signal(Signal::KILL);
        self.earlier_logs += &old.wait().log;
        self.proxy.release();
        // One that is still starting would end by itself if the next fault took a server away.
        self.instances[index].wait_for_log("running generation");
    }

    fn freeze_instance(&mut self, index: usize) {
        self.instances[index].signal(Signal::STOP);
        self.proxy.release();
        std::thread::sleep(SESSION);
        self.pause(500..2000);
        self.instances[index].signal(Signal::CONT);
    }

    fn kill_shard(&mut self) {
        if let Servers::One(server) = &mut self.servers {
            server.kill();
            self.proxy.release();
            server.restart();
            return;
        }
        let shape = self.cluster().shape;
        let first = self.random.usize(..shape.shards) * shape.replicas;
        self.kill_nodes(first..first + shape.replicas);
    }

    fn kill_nodes(&mut self, nodes: std::ops::Range<usize>) {
        let cluster = self.cluster();
        for node in nodes.clone() {
            cluster.kill(node);
        }
        self.proxy.release();
        for node in nodes {
            cluster.restart(node);
        }
    }

    fn freeze_replica(&mut self, milliseconds: std::ops::Range<u64>) {
        let node = self.any_node();
        self.cluster().freeze(node);
        self.pause(milliseconds);
        self.cluster().thaw(node);
    }

    fn start_lag(&mut self) {
        self.end_lag();
        let node = self.any_node();
        let lag = if self.random.bool() {
            Lag::Fetches
        } else {
            Lag::Log
        };
        self.cluster().lag(node, lag);
        self.lagging = Some(Lagging { node, lag });
    }

    pub fn end_lag(&mut self) {
        if let Some(Lagging { node, lag }) = self.lagging.take() {
            self.cluster().end_lag(node, lag);
        }
    }
}
