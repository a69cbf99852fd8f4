//! Three instances on 24 partitions, with a plugin that sends each record to one of three tables at random and is
//! swapped throughout, under a seeded series of faults.

use crate::broker::Broker;
use crate::case::Case;
use crate::cdc::Event;
use crate::clickhouse::ClickHouse;
use crate::cluster::{self, Cluster, Lag, Shape};
use crate::database::Ddl;
use crate::load::under_load;
use crate::process::{Running, Signal};
use crate::proxy::{Fault, Proxy};
use crate::release::Release;
use crate::{eventually, kafka, probe};
use std::sync::Arc;
use std::time::Duration;

const PARTITIONS: i32 = 24;
pub const SESSION: Duration = Duration::from_millis(2000);
const TABLES: &str = "merge('^[abc]$')";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Of an instance of wasmhouse, as is `Freeze`.
    Kill,
    Freeze,
    LostReply,
    CutConnection,
    BrokerRestart,
    /// On a cluster, of every replica of one shard.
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

/// Those that one server can have.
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
    /// In a random order.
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

enum Servers {
    One(Box<ClickHouse>),
    Cluster(Arc<Cluster>),
}

struct Lagging {
    node: usize,
    lag: Lag,
}

struct Chaos<'a> {
    case: &'a Case,
    broker: Broker,
    servers: Servers,
    lagging: Option<Lagging>,
    proxy: Proxy,
    instances: Vec<Running>,
    log: String,
    random: fastrand::Rng,
}

/// Starts the servers, and creates the tables.
fn set_up(target: Target) -> (Servers, Case, Proxy) {
    let columns = "(id Int64, mark String)";
    let Target::Cluster(release, shape, ddl) = target else {
        let server = ClickHouse::start("");
        let case = Case::on(server.http.clone());
        for table in ["a", "b", "c"] {
            let window = "SETTINGS non_replicated_deduplication_window = 10000";
            case.sql(&format!(
                "CREATE TABLE {table} {columns} ENGINE = MergeTree ORDER BY id {window}"
            ));
        }
        let proxy = Proxy::to(&server.http);
        return (Servers::One(Box::new(server)), case, proxy);
    };
    let cluster = Cluster::own(release, shape);
    let case = Case::on_cluster(&cluster, ddl);
    for table in ["a", "b", "c"] {
        if shape.shards == 1 {
            case.sql(&format!(
                "CREATE TABLE {table} {columns} ENGINE = MergeTree ORDER BY id"
            ));
            continue;
        }
        case.sql(&format!(
            "CREATE TABLE {table}_local {columns} ENGINE = MergeTree ORDER BY id"
        ));
        let engine = format!(
            "Distributed({}, {}, {table}_local, id)",
            cluster::NAME,
            case.name
        );
        case.sql(&format!("CREATE TABLE {table} {columns} ENGINE = {engine}"));
    }
    let proxy = Proxy::balancing(&cluster.nodes);
    (Servers::Cluster(cluster), case, proxy)
}

pub fn run(mut plan: Plan) -> Outcome {
    let (servers, case, proxy) = set_up(plan.target);
    let broker = Broker::start(
        &[],
        "broker.session.timeout.ms=4000\nbroker.heartbeat.interval.ms=500",
    );
    kafka::use_brokers(Some(broker.address.clone()));
    if !plan.is_guarded {
        proxy.spoil_tokens();
    }
    let topic = case.topic("a", PARTITIONS);
    case.write("probe.wasm", probe("0000"));
    // A replicated insert costs several times as much, and the servers share their cores with everything else.
    let wait = if matches!(plan.target, Target::OneServer) {
        "200ms"
    } else {
        "500ms"
    };
    case.configure_kafka(&format!(
        "delivery = '{}'\nbatch.max_wait = '{wait}'\nworkers = 1\n\
         kafka.properties = {{ 'session.timeout.ms' = {}, 'heartbeat.interval.ms' = 300, 'reconnect.backoff.max.ms' = 500 }}\n\
         [[plugin]]\nuse = 'probe.wasm'",
        plan.delivery,
        SESSION.as_millis(),
    ));
    let mut chaos = Chaos {
        case: &case,
        broker,
        servers,
        lagging: None,
        proxy,
        instances: Vec::new(),
        log: String::new(),
        random: fastrand::Rng::with_seed(plan.seed),
    };
    chaos.instances = (0..3).map(|_| chaos.start()).collect();
    chaos
        .instances
        .iter()
        .for_each(|instance| instance.wait_for_log("running generation"));
    chaos.random.shuffle(&mut plan.faults);
    let event = |id| Event {
        partition: Some(id as i32 % PARTITIONS),
        ..Event::of(format!(r#"{{"id":{id},"do":"scatter"}}"#))
    };
    let sent = under_load(&topic, event, || {
        for (step, kind) in plan.faults.iter().enumerate() {
            chaos.await_rows();
            case.write("probe.wasm", probe(&format!("{:04}", (step + 1) % 4)));
            chaos.strike(*kind);
            if *kind != Kind::ReplicaLag {
                chaos.end_lag();
            }
        }
        chaos.end_lag();
    });
    let is_done = || {
        kafka::committed(&case.name, &topic, PARTITIONS)
            .iter()
            .all(|(_, metadata)| !metadata.contains("batch"))
    };
    let has_ended = eventually(|| case.committed(&topic, PARTITIONS) == sent as i64 && is_done());
    let log = chaos
        .instances
        .drain(..)
        .fold(chaos.log, |log, instance| log + &instance.stop().log);
    assert!(has_ended, "the group did not get to the end:\n{log}");
    if let Servers::Cluster(_) = chaos.servers {
        case.database().sync();
    }
    let number = |of: &str| {
        case.sql(&format!("SELECT {of} FROM {TABLES}"))
            .parse::<usize>()
            .unwrap()
    };
    let rows = number("count()");
    let distinct = number("uniqExact(id)");
    assert!(
        ["a", "b", "c"]
            .iter()
            .all(|table| case.count(table) > sent / 4)
            && case.dead_letters().is_empty(),
        "{log}"
    );
    kafka::use_brokers(None);
    Outcome {
        sent,
        lost: sent - distinct,
        duplicated: rows - distinct,
        recovered: log.matches("finishing the batch").count(),
        log,
    }
}

impl Chaos<'_> {
    fn start(&self) -> Running {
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
            return Some(self.case.count(TABLES));
        };
        // Asking less often leaves the cores to the servers.
        std::thread::sleep(Duration::from_millis(75));
        let witness = usize::from(
            self.lagging
                .as_ref()
                .is_some_and(|lagging| lagging.node == 0),
        );
        let tables = if cluster.shape.shards == 1 {
            TABLES
        } else {
            "merge('^[abc]_local$')"
        };
        self.case
            .database()
            .try_at(witness, &format!("SELECT count() FROM {tables}"))
            .ok()?
            .parse()
            .ok()
    }

    fn logs(&self) -> String {
        self.instances
            .iter()
            .map(Running::log)
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn await_rows(&self) {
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
        let (struck, table) = (
            self.proxy.struck(),
            ["", "a ", "b ", "c "][self.random.usize(..4)],
        );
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

    fn strike(&mut self, kind: Kind) {
        let victim = self.random.usize(..3);
        // Half of the faults come while an insert is known to be on its way, which chance alone seldom hits.
        if matches!(
            kind,
            Kind::Kill | Kind::Freeze | Kind::ClickHouseKill | Kind::ReplicaKill
        ) && self.random.bool()
        {
            let fault = [Fault::HoldReply, Fault::HoldRequest][self.random.usize(..2)];
            self.meet_insert(fault);
        }
        self.pause(0..300);
        match kind {
            Kind::Kill => {
                let (new, old) = (self.start(), &mut self.instances[victim]);
                old.signal(Signal::KILL);
                self.log += &std::mem::replace(old, new).wait().log;
                self.proxy.release();
                // One that is still starting would end by itself while a server is away.
                self.instances[victim].wait_for_log("running generation");
            }
            Kind::Freeze => {
                self.instances[victim].signal(Signal::STOP);
                self.proxy.release();
                std::thread::sleep(SESSION);
                self.pause(500..2000);
                self.instances[victim].signal(Signal::CONT);
            }
            Kind::LostReply => self.meet_insert(Fault::LoseReply),
            Kind::CutConnection => self.meet_insert(Fault::Cut),
            Kind::BrokerRestart => self.broker.restart(),
            Kind::ClickHouseKill => self.kill_shard(),
            Kind::ReplicaKill => {
                let node = self.any_node();
                self.kill_nodes(node..node + 1);
            }
            Kind::ReplicaFreeze => self.freeze_replica(300..2000),
            Kind::LongReplicaFreeze => self.freeze_replica(11_000..14_000),
            Kind::ReplicaLag => {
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
            Kind::ZooKeeperKill => {
                self.cluster().kill_zookeeper();
                self.pause(0..1000);
                self.cluster().restart_zookeeper();
            }
        }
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

    fn end_lag(&mut self) {
        if let Some(Lagging { node, lag }) = self.lagging.take() {
            self.cluster().end_lag(node, lag);
        }
    }
}
