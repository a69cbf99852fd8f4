//! What a record costs in wasmhouse and in its peers: `orders`, scaled up, from real Kafka into real ClickHouse.

use crate::connect::Connect;
use crate::options::{Options, USUAL_PARTITIONS};
use crate::orders::{self, Form, Produced};
use crate::statistics::{median, spread};
use crate::usage::{self, Usage};
use crate::{avro, chart, engine};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{BASE64_ROUTE, ORDERS};
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::kafka;
use wasmhouse_tests::release::Release;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contender {
    AtLeastOnce,
    ExactlyOnce,
    /// Another build of wasmhouse, at least once.
    Baseline,
    Engine,
    Connect,
    Floor,
}

impl Contender {
    const ALL: [Self; 6] = [
        Self::AtLeastOnce,
        Self::Baseline,
        Self::ExactlyOnce,
        Self::Engine,
        Self::Connect,
        Self::Floor,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::AtLeastOnce => "wasmhouse",
            Self::ExactlyOnce => "wasmhouse, exactly once",
            Self::Baseline => "baseline",
            Self::Engine => "Kafka engine",
            Self::Connect => "Kafka Connect",
            Self::Floor => "floor",
        }
    }
}

#[derive(Clone, Copy)]
struct Run {
    own: Usage,
    server: Duration,
    elapsed: Duration,
}

/// One topic, and all that it is run through.
struct Course<'a> {
    server: &'a ClickHouse,
    case: Case,
    topic: String,
    form: Form,
    partitions: i32,
    records: usize,
    produced: Produced,
    registry: &'a str,
    connect: Option<Connect>,
    baseline: Option<PathBuf>,
    /// Of the table that the first contender left.
    checksum: Option<String>,
    runs: Vec<(Contender, Vec<Run>)>,
}

pub fn measure(server: &ClickHouse, options: &Options) {
    println!(
        "ClickHouse {}; {} records; each figure is the median of {} runs (lowest–highest), and CPU is in µs a record.\n\
         A ratio is to wasmhouse on {USUAL_PARTITIONS} partitions in the same round.\n\n\
         | Records | Partitions | Contender | CPU in all | Its own | ClickHouse's | CPU ratio | Thousands a second \
         | Rate ratio | Peak MiB |\n|---|---|---|---|---|---|---|---|---|---|",
        server.release.name(),
        options.records,
        options.runs
    );
    let registry = avro::registry();
    let mut bars = Vec::new();
    for &form in &options.forms {
        let course = |&partitions| Course::new(server, options, form, partitions, &registry.url);
        let mut courses: Vec<_> = options.partitions.iter().map(course).collect();
        // A machine's speed drifts, so all that are compared take turns.
        for _ in 0..options.runs {
            for course in &mut courses {
                course.round();
            }
        }
        let mut all = courses
            .iter()
            .filter(|course| course.partitions == USUAL_PARTITIONS)
            .flat_map(|course| &course.runs);
        let usual = all
            .find(|(contender, _)| *contender == Contender::AtLeastOnce)
            .map(|(_, runs)| &runs[..]);
        for course in &courses {
            let drawn = course
                .runs
                .iter()
                .map(|(contender, runs)| course.report(*contender, runs, usual));
            bars.extend(drawn.filter(|_| course.partitions == USUAL_PARTITIONS));
            kafka::delete_topic(&course.topic);
        }
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::draw(&bars)).unwrap();
    }
}

impl<'a> Course<'a> {
    fn new(
        server: &'a ClickHouse,
        options: &Options,
        form: Form,
        partitions: i32,
        registry: &'a str,
    ) -> Self {
        let case = Case::on(server.http.clone());
        let records = options.records;
        let topic = case.topic("orders", partitions);
        let produced = orders::produce(&topic, form, records);
        let takes_part = |contender: &Contender| match contender {
            _ if !options.contenders.is_empty()
                && !options
                    .contenders
                    .iter()
                    .any(|name| name == contender.name()) =>
            {
                false
            }
            Contender::AtLeastOnce => true,
            Contender::Baseline => options.baseline.is_some(),
            // Without schemas its transforms do nothing, and Confluent's Avro converter is not on Maven Central.
            Contender::Connect if form != Form::Schema || options.connector.is_none() => false,
            _ => partitions == USUAL_PARTITIONS,
        };
        let runs = Contender::ALL
            .into_iter()
            .filter(takes_part)
            .map(|contender| (contender, Vec::new()))
            .collect();
        let connect = options
            .connector
            .as_ref()
            .filter(|_| takes_part(&Contender::Connect));
        let connect = connect.map(|jars| Connect::start(jars));
        let baseline = options
            .baseline
            .clone()
            .filter(|_| takes_part(&Contender::Baseline));
        let course = Self {
            server,
            case,
            topic,
            form,
            partitions,
            records,
            produced,
            registry,
            connect,
            baseline,
            checksum: None,
            runs,
        };
        course.warm_up();
        course
    }

    fn round(&mut self) {
        for at in 0..self.runs.len() {
            // The topic may have left the page cache, and reading it then costs a consumer several times as much.
            self.discard();
            let run = self.run(self.runs[at].0);
            self.runs[at].1.push(run);
        }
    }

    /// Prints a contender's row of the table.
    fn report(&self, contender: Contender, runs: &[Run], usual: Option<&[Run]>) -> chart::Bar {
        let figure = |of: &dyn Fn(&Run) -> f64| runs.iter().map(of).collect::<Vec<_>>();
        let each = |time: Duration| time.as_secs_f64() * 1e6 / self.records as f64;
        let cpu = |run: &Run| each(run.own.cpu + run.server);
        let rate = |run: &Run| 1000.0 / each(run.elapsed);
        let ratio = |of: &dyn Fn(&Run) -> f64| {
            usual.map_or("–".into(), |usual| {
                spread(
                    runs.iter().zip(usual).map(|(a, b)| of(a) / of(b)).collect(),
                    2,
                )
            })
        };
        let own = median(figure(&|run| each(run.own.cpu)));
        let server = median(figure(&|run| each(run.server)));
        let peak = Some(median(figure(&|run| run.own.peak_mib))).filter(|peak| *peak > 0.0);
        println!(
            "| {}, {} B | {} | {} | {} | {own:.1} | {server:.1} | {} | {} | {} | {} |",
            self.form.name(),
            self.produced.bytes / self.records,
            self.partitions,
            contender.name(),
            spread(figure(&cpu), 1),
            ratio(&cpu),
            spread(figure(&rate), 0),
            ratio(&rate),
            peak.map_or("–".into(), |peak| format!("{peak:.0}")),
        );
        chart::Bar {
            group: self.form.name(),
            name: contender.name(),
            all: median(figure(&cpu)),
            own,
        }
    }

    fn configure(&self, delivery: &str) {
        self.case.configure_kafka(&format!(
            "delivery = '{delivery}'\nbatch.max_wait = '1s'\nregistry.url = '{}'\n{BASE64_ROUTE}",
            self.registry
        ));
    }

    fn create(&self, statement: &str) {
        self.case.sql("DROP TABLE IF EXISTS orders SYNC");
        self.case.sql(&format!(
            "{statement} SETTINGS non_replicated_deduplication_window = 10000"
        ));
    }

    /// Runs the other build as far as the end of the topic.
    fn run_baseline(&self, group: &str) -> Usage {
        let mut command = Command::new(
            self.baseline
                .as_ref()
                .expect("it takes part only if there is one"),
        );
        usage::of_run(
            command
                .args(["run", "--until-end", "--group", group])
                .current_dir(self.case.path("")),
        )
    }

    /// Our plugins are compiled and cached, the floor gets rows to insert, and the JVM compiles its hot code.
    fn warm_up(&self) {
        self.configure("at-least-once");
        self.create(ORDERS);
        usage::of_run(&mut self.case.command(&["run", "--until-end"]));
        if self.baseline.is_some() {
            self.create(ORDERS);
            self.run_baseline(&format!("{}-baseline", self.case.name));
        }
        if let Some(connect) = &self.connect {
            self.create(&Connect::table(ORDERS));
            connect.add(&self.case, &self.topic, "warm-up", 2);
            connect.worker.wait_until("its sink", || {
                self.case.count("orders") > self.records.min(1_000_000) / 3
            });
            connect.remove();
        }
    }

    fn await_end(&self, group: &str) {
        let committed = || {
            kafka::committed(group, &self.topic, self.partitions)
                .iter()
                .map(|commit| commit.offset as usize)
                .sum::<usize>()
        };
        // Connect commits no tombstone that a transform dropped after the last row of a partition.
        let mut last = 0;
        let mut since = Instant::now();
        while last + (self.partitions as usize) < self.records {
            std::thread::sleep(Duration::from_millis(250));
            let now = committed();
            assert!(
                now > last || since.elapsed() < Duration::from_secs(90),
                "it has stopped at {now}"
            );
            (last, since) = (now, if now > last { Instant::now() } else { since });
        }
    }

    fn run(&mut self, contender: Contender) -> Run {
        if contender == Contender::Floor {
            return self.floor();
        }
        let case = &self.case;
        let group = format!("run-{}", fastrand::u64(..));
        let threads = self.partitions.min(cores());
        self.create(&if contender == Contender::Connect {
            Connect::table(ORDERS)
        } else {
            ORDERS.into()
        });
        let started = Instant::now();
        let before = usage::of(self.server.pid()).cpu;
        let own = match (contender, &self.connect) {
            (Contender::Connect, Some(connect)) => {
                let before = usage::of(connect.worker.pid());
                connect.add(case, &self.topic, &group, threads);
                self.await_end(&group);
                let after = usage::of(connect.worker.pid());
                Usage {
                    cpu: after.cpu - before.cpu,
                    ..after
                }
            }
            (Contender::Engine, _) => {
                engine::start(case, &self.topic, &group, self.form, threads, self.registry);
                self.await_end(&group);
                Usage::default()
            }
            (Contender::Baseline, _) => {
                self.configure("at-least-once");
                self.run_baseline(&group)
            }
            _ => {
                self.configure(if contender == Contender::ExactlyOnce {
                    "exactly-once"
                } else {
                    "at-least-once"
                });
                usage::of_run(&mut case.command(&["run", "--until-end", "--group", &group]))
            }
        };
        let run = Run {
            own,
            server: usage::of(self.server.pid()).cpu - before,
            elapsed: started.elapsed(),
        };
        self.check(contender);
        match (contender, &self.connect) {
            (Contender::Connect, Some(connect)) => connect.remove(),
            (Contender::Engine, _) => engine::stop(&self.case),
            _ => {}
        }
        run
    }

    /// The table has what was produced, and equals the other contenders' in every cell.
    fn check(&mut self, contender: Contender) {
        let expected = format!("{}\t{}", self.produced.alive, self.produced.cents);
        wasmhouse_tests::wait_for("the right rows", || {
            self.case
                .sql("SELECT count(), toInt64(sum(total) * 100) FROM orders FINAL")
                == expected
        });
        let checksum =
            self.case.sql("SELECT sum(cityHash64(toString(tuple(* EXCEPT (__version, __deleted, shipped_at), toUInt32(shipped_at))))) FROM orders FINAL");
        assert_eq!(
            *self.checksum.get_or_insert(checksum.clone()),
            checksum,
            "{}",
            contender.name()
        );
    }

    /// Reads the topic and keeps nothing. Gives the CPU and the time that it took.
    fn discard(&self) -> (Duration, Duration) {
        let mut config = kafka::client();
        let consumer: BaseConsumer = config
            .set("group.id", "floor")
            .set("fetch.queue.backoff.ms", "5")
            .create()
            .unwrap();
        let mut all = TopicPartitionList::new();
        for index in 0..self.partitions {
            all.add_partition_offset(&self.topic, index, Offset::Beginning)
                .unwrap();
        }
        let own = || usage::of(std::process::id() as i32).cpu;
        let started = Instant::now();
        let before = own();
        consumer.assign(&all).unwrap();
        for record in consumer.iter().take(self.records) {
            record.unwrap();
        }
        (own() - before, started.elapsed())
    }

    /// A consumer that discards what it reads, and a Native insert of as many rows.
    fn floor(&self) -> Run {
        let (cpu, elapsed) = self.discard();
        let url = |query: &str| {
            ureq::post(&self.case.server.url)
                .query("database", &self.case.name)
                .query("query", query)
        };
        let rows = self.case.count("(SELECT 1 FROM orders LIMIT 100000)");
        let block = url("SELECT * FROM orders LIMIT 100000 FORMAT Native")
            .send("")
            .unwrap()
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()
            .unwrap();
        let inserts = self.records.div_ceil(rows);
        let before = usage::of(self.server.pid()).cpu;
        self.case.sql("SYSTEM STOP MERGES orders");
        // The same block is sent each time, and each has to be stored.
        let (deduplication, off) = match self.server.release {
            Release::V26_7 => ("deduplicate_insert", "disable"),
            Release::V24_8 | Release::V25_8 => ("insert_deduplicate", "0"),
        };
        for _ in 0..inserts {
            url("INSERT INTO orders FORMAT Native")
                .query("async_insert", "0")
                .query(deduplication, off)
                .send(&block)
                .unwrap();
        }
        let server = (usage::of(self.server.pid()).cpu - before)
            .mul_f64(self.records as f64 / (inserts * rows) as f64);
        Run {
            own: Usage { cpu, peak_mib: 0.0 },
            server,
            elapsed,
        }
    }
}

fn cores() -> i32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as i32)
}
