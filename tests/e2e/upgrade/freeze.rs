//! Runs a released binary, and writes what it stored into a new folder of tests/stored. Its README has the command.

use crate::exactly_once::{ONCE, QUICK_GROUP, WINDOW};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::process::Command;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{Event, change};
use wasmhouse_tests::cluster::{self, Cluster, Shape};
use wasmhouse_tests::database::Ddl;
use wasmhouse_tests::http::Request;
use wasmhouse_tests::process::Running;
use wasmhouse_tests::proxy::{Exchange, Fault, Proxy};
use wasmhouse_tests::release::Release;
use wasmhouse_tests::stored::Stored;
use wasmhouse_tests::{kafka, provided};

const START_MS: i64 = 1_710_504_000_000;
const TOKEN: &str = "insert_deduplication_token";

/// The fields of `people`. Between them they get each kind of comment that a created column can have.
const PEOPLE: [(&str, &str, &str); 12] = [
    ("name", "string", r#""Zoë""#),
    ("born", "int32 time.Date", "-3516"),
    ("seen", "!int64 time.MicroTimestamp", "1710504000123456"),
    (
        "balance",
        "bytes Decimal scale=2 connect.decimal.precision=9",
        r#""BNI=""#,
    ),
    (
        "ratio",
        "struct data.VariableScaleDecimal",
        r#"{"scale":3,"value":"MDk="}"#,
    ),
    ("photo", "bytes", r#""aGk=""#),
    ("scans", "[bytes]", r#"["aGk=",null]"#),
    ("flags", "bytes data.Bits length=10", r#""AgE=""#),
    (
        "big",
        "int64 __debezium.source.column.type=BIGINT+UNSIGNED",
        "-1",
    ),
    ("colour", "string data.Enum allowed=red,blue", r#""red""#),
    (
        "home",
        "struct data.geometry.Geometry",
        r#"{"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAABA","srid":null}"#,
    ),
    (
        "spot",
        "struct data.geometry.Point __debezium.source.column.type=POINT",
        r#"{"x":1.5,"y":2.0,"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAABA","srid":null}"#,
    ),
];

/// The folder that is being written, and the servers on which the release runs.
struct Freezer {
    case: Case,
    stored: Stored,
    /// Each with its number of partitions.
    topics: BTreeMap<String, i32>,
    records: Vec<Event>,
}

impl Freezer {
    fn new(case: impl FnOnce(&str) -> Case) -> Self {
        let folder = provided("WASMHOUSE_TEST_FREEZE_INTO", "the name of a new folder");
        let stored = Stored::open(folder.to_str().unwrap());
        std::fs::create_dir(&stored.folder).expect("what is frozen is never written again");
        Self {
            case: case(&stored.name),
            stored,
            topics: BTreeMap::new(),
            records: Vec::new(),
        }
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.stored.folder.join(file), content).unwrap();
    }

    fn write_lines(&self, file: &str, lines: &[impl ToString]) {
        let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
        self.write(file, lines.join("\n") + "\n");
    }

    /// Creates the topic of a table. A record with no timestamp comes a millisecond after the one before.
    fn produce(&mut self, table: &str, partitions: i32, events: Vec<Event>) {
        let topic = format!("{}.{table}", self.case.name);
        kafka::replace_topic(&topic, partitions);
        let mut next_offsets = vec![0; partitions as usize];
        let mut records = Vec::new();
        for (index, event) in events.into_iter().enumerate() {
            let partition = event.partition.unwrap_or(0);
            let timestamp_ms = event.timestamp_ms.unwrap_or(START_MS + index as i64);
            let mut record = event.on(&topic).in_partition(partition).at(timestamp_ms);
            record.offset = Some(next_offsets[partition as usize]);
            next_offsets[partition as usize] += 1;
            records.push(record);
        }
        kafka::produce(&topic, records.clone());
        self.topics.insert(topic, partitions);
        self.records.extend(records);
        let lines: Vec<_> = self
            .records
            .iter()
            .map(|record| record.to_line(0))
            .collect();
        self.write_lines("records.jsonl", &lines);
    }

    fn start_release(&self, proxy: &Proxy) -> Running {
        let binary = provided("WASMHOUSE_TEST_FREEZE", "a released wasmhouse");
        let mut command = Command::new(binary);
        command.args(["run", "--until-end", "--clickhouse", &proxy.url]);
        Running::start(command.current_dir(self.case.path("")))
    }

    fn save_answer(&self, file: &str, query: &str) {
        let database = [("database", self.case.name.as_str())];
        let answer = self.case.server.post(&database, query.as_bytes());
        self.write(file, answer.unwrap());
    }

    fn save_offsets(&self) {
        let mut lines = Vec::new();
        for (topic, partitions) in &self.topics {
            let topic_id = kafka::topic_id(topic);
            let commits = kafka::committed(&self.case.name, topic, *partitions);
            for commit in commits {
                assert!(commit.metadata.contains(&topic_id), "{commit:?}");
                lines.push(json!({
                    "topic": topic, "topic_id": topic_id, "partition": commit.partition,
                    "offset": commit.offset, "metadata": commit.metadata,
                }));
            }
        }
        self.write_lines("offsets.jsonl", &lines);
    }

    /// Saves each CREATE TABLE as it was sent.
    fn save_creations(&self, proxy: &Proxy) {
        for Exchange { request, .. } in proxy.exchanges() {
            let statement = String::from_utf8_lossy(&request.content()).into_owned();
            if statement.starts_with("CREATE TABLE") {
                self.write(&format!("{}.sql", table_in(&statement)), statement);
            }
        }
    }

    fn save_outbox(&self, file: &str) {
        let owner = self.case.sql("SELECT DISTINCT owner FROM wasmhouse_outbox");
        self.write("owner.txt", owner);
        let query =
            "SELECT entry, toUInt32(0), body FROM wasmhouse_outbox ORDER BY entry FORMAT RowBinary";
        self.save_answer(file, query);
    }

    /// Saves the inserts whose tokens were made from the batch's name. All other tokens are random.
    fn save_inserts(&self, proxy: &Proxy) {
        let batch = self.stored.batch();
        let mut exchanges = proxy.exchanges();
        exchanges.retain(|exchange| has_token_with(&exchange.request, &batch));
        exchanges.sort_by_key(|exchange| table_in(&exchange.request.parameter("query").unwrap()));
        let mut lines = Vec::new();
        for (index, exchange) in exchanges.iter().enumerate() {
            let request = &exchange.request;
            let statement = request.parameter("query").unwrap();
            let file = format!("insert-{index}.bin");
            self.write(&file, decompress(&request.content()));
            lines.push(json!({
                "table": table_in(&statement), "token": request.parameter(TOKEN), "body": file,
                "accepted": exchange.is_accepted, "statement": statement, "settings": settings(request),
            }));
        }
        self.write_lines("inserts.jsonl", &lines);
    }

    /// Stops the release twice in one batch: after its commit, and before the last piece of `picky` is noted as done.
    /// By then `done_notes` pieces are: the two before it, and each other table or shard.
    fn freeze_batch(&self, user_tables: &[String], tables: &[&str], done_notes: usize) {
        let case = &self.case;
        for statement in user_tables {
            case.sql(statement);
        }
        self.write_lines("user-tables.txt", user_tables);
        case.configure_kafka(&format!("{ONCE}{QUICK_GROUP}batch.max_wait = '1h'"));

        let proxy = Proxy::recording(&case.server);
        for table in tables {
            let insert = format!("INSERT INTO {}.{table} ", case.name);
            proxy.once(&insert, Fault::HoldRequest);
        }
        let running = self.start_release(&proxy);
        running.wait_until("the inserts", || proxy.struck() == tables.len());
        drop(running);
        self.save_creations(&proxy);
        self.save_offsets();
        self.save_outbox("committed.rowbinary");

        let proxy = Proxy::recording(&case.server);
        // This ends the token of the piece with the third and the fourth record.
        proxy.once("-2..4", Fault::HoldReply);
        let running = self.start_release(&proxy);
        running.wait_until("the last piece", || proxy.struck() == 1);
        running.wait_until("the notes", || {
            case.count("wasmhouse_outbox WHERE entry LIKE 'done %'") == done_notes
        });
        drop(running);
        self.save_outbox("noted.rowbinary");
        self.save_inserts(&proxy);
    }

    /// Takes away the rows of the last piece, as if the server had died and kept only their token.
    fn freeze_repair(&self) {
        let case = &self.case;
        case.sql("ALTER TABLE picky DELETE WHERE id > 13 SETTINGS mutations_sync = 1");
        // The release looks for lost rows if the server has started since the batch was staged.
        case.sql("ALTER TABLE wasmhouse_outbox UPDATE staged = 1000000000 WHERE 1 SETTINGS mutations_sync = 1");
        let proxy = Proxy::recording(&case.server);
        self.start_release(&proxy).wait().ok();
        assert_eq!(case.sql("SELECT id FROM picky ORDER BY id"), "12\n14\n15");
        let mut exchanges = proxy.exchanges();
        exchanges.retain(|exchange| has_token_with(&exchange.request, &self.stored.batch()));
        let repair = &exchanges.last().unwrap().request;
        self.write("repair-token.txt", repair.parameter(TOKEN).unwrap());
    }

    fn freeze_mirror(&mut self) {
        self.produce("people", 1, people());
        self.produce("visits", 1, visits());
        self.produce("clocks", 1, clocks());
        let config = format!("{ONCE}tables.truncates = 'apply'");
        self.case.configure_kafka(&config);
        let proxy = Proxy::recording(&self.case.server);
        self.start_release(&proxy).wait().ok();
        self.save_creations(&proxy);
        self.save_offsets();
        for (table, rows) in [
            ("people", "people FINAL"),
            ("visits", "visits"),
            ("clocks", "clocks"),
            ("wasmhouse_dead_letters", "wasmhouse_dead_letters"),
            ("wasmhouse_truncates", "wasmhouse_truncates"),
        ] {
            assert!(self.case.count(rows) > 0, "{table} is empty");
            let query = format!("SELECT * FROM {rows} ORDER BY ALL FORMAT TSVWithNames");
            self.save_answer(&format!("{table}.tsv"), &query);
        }
    }
}

/// The table in a statement that starts like ``INSERT INTO `database`.`table` ``.
fn table_in(statement: &str) -> String {
    statement.split('`').nth(3).unwrap().to_owned()
}

fn has_token_with(request: &Request, text: &str) -> bool {
    let token = request.parameter(TOKEN);
    token.is_some_and(|token| token.contains(text))
}

fn settings(request: &Request) -> Map<String, Value> {
    let mut parameters = request.parameters();
    parameters.retain(|(name, _)| !["query", "decompress", TOKEN].contains(&name.as_str()));
    parameters.sort();
    let pairs = parameters.into_iter();
    pairs.map(|(name, value)| (name, value.into())).collect()
}

/// Undoes ClickHouse's own LZ4 framing. A frame has a checksum, a method, and its size with and without compression.
fn decompress(mut frames: &[u8]) -> Vec<u8> {
    const CHECKSUM: usize = 16;
    const HEADER: usize = CHECKSUM + 9;
    let mut body = Vec::new();
    while !frames.is_empty() {
        let size_at = |at: usize| u32::from_le_bytes(*frames[at..].first_chunk().unwrap()) as usize;
        let end = CHECKSUM + size_at(CHECKSUM + 1);
        let block = lz4_flex::block::decompress(&frames[HEADER..end], size_at(CHECKSUM + 5));
        body.extend(block.unwrap());
        frames = &frames[end..];
    }
    body
}

/// `n` is an Int8, so a larger one makes a dead letter.
fn person(op: &str, id: i32, n: i32) -> Event {
    let mut row = format!(r#"{{"id":{id},"n":{n}"#);
    let mut schema = vec![("n", "!int8")];
    for (name, field_schema, value) in PEOPLE {
        row += &format!(r#","{name}":{value}"#);
        schema.push((name, field_schema));
    }
    row += "}";
    let event = match op {
        "d" => change(op, &row, "null"),
        _ => change(op, "null", &row),
    };
    event.keyed(json!({"id": id})).with_schema(&schema)
}

fn people() -> Vec<Event> {
    let mut with_headers = person("c", 5, 500);
    with_headers.headers = vec![("trace".into(), "abc".into()), ("empty".into(), Vec::new())];
    vec![
        person("c", 1, 1),
        person("c", 2, 200),
        change("t", "null", "null").without_key(),
        person("c", 3, 3).at(START_MS + 5000),
        // From here on the timestamps are below the partition's high mark.
        person("c", 4, 4),
        person("u", 3, 33),
        person("d", 4, 4),
        with_headers,
        Event::of("{broken"),
    ]
}

/// With no key, so their table is a log of changes.
fn visits() -> Vec<Event> {
    let first = change("c", "null", r#"{"id":1}"#);
    let second = change("u", r#"{"id":1}"#, r#"{"id":2}"#);
    let events = [first, second].map(|event| event.without_key().with_schema(&[]));
    events.into()
}

/// The type of its column depends on ClickHouse's release.
fn clocks() -> Vec<Event> {
    let event = change("c", "null", r#"{"id":1,"at":3600000001}"#);
    vec![event.with_schema(&[("at", "int64 time.MicroTime")])]
}

fn plain(values: &[&str]) -> Vec<Event> {
    values.iter().map(Event::of).collect()
}

fn on_cluster(shape: Shape, ddl: Ddl) -> Freezer {
    let cluster = Cluster::shared(Release::V25_8, shape);
    Freezer::new(|name| Case::named_on_cluster(name, &cluster, ddl))
}

const PICKY: &str = "(id Int32, CONSTRAINT lucky CHECK id != 13) ENGINE = MergeTree ORDER BY id";

#[test]
#[ignore = "it needs a released binary, and writes into tests/stored"]
fn batch_on_one_server() {
    let mut freezer = Freezer::new(Case::named);
    // These leave out different columns, so as Native they make several blocks.
    let sparse = [
        r#"{"id":1}"#,
        r#"{"id":2,"twice":0}"#,
        r#"{"id":3,"fixed":0,"tags":{"a":1}}"#,
    ];
    freezer.produce("defaults", 1, plain(&sparse));
    let changes = [r#"{"id":1,"n":5}"#, r#"{"id":2,"n":5}"#, r#"{"id":1}"#];
    freezer.produce("keyed", 1, plain(&changes));
    freezer.produce("picky", 1, (12..16).map(Event::numbered).collect());
    let two_partitions = vec![
        Event::of(r#"{"id":1,"name":"Ada"}"#),
        Event::of(r#"{"id":2,"name":null}"#).in_partition(1),
        Event::of("{broken"),
    ];
    freezer.produce("plain", 2, two_partitions);
    let definitions = [
        "defaults (id Int32, twice Int32 DEFAULT 2 * id, fixed Int32 DEFAULT 7, tags Map(String, Int8)) \
         ENGINE = MergeTree ORDER BY id",
        "keyed (id Int32, n Int32 DEFAULT id + 1) ENGINE = ReplacingMergeTree ORDER BY id",
        &format!("picky {PICKY}"),
        "plain (id Int64, name Nullable(String)) ENGINE = MergeTree ORDER BY id",
    ];
    let statements = definitions.map(|definition| format!("CREATE TABLE {definition} {WINDOW}"));
    let tables = [
        "defaults",
        "keyed",
        "picky",
        "plain",
        "wasmhouse_dead_letters",
    ];
    freezer.freeze_batch(&statements, &tables, 6);
    freezer.freeze_repair();
}

#[test]
#[ignore = "it needs a released binary, and writes into tests/stored"]
fn batch_on_shards() {
    let mut freezer = on_cluster(Shape::SHARDS, Ddl::OnCluster);
    freezer.produce("picky", 1, (12..20).map(Event::numbered).collect());
    let database = &freezer.case.name;
    let engine = format!(
        "Distributed({}, {database}, picky_local, id)",
        cluster::NAME
    );
    let statements = [
        format!("CREATE TABLE picky_local {PICKY}"),
        format!("CREATE TABLE picky (id Int32) ENGINE = {engine}"),
    ];
    freezer.freeze_batch(&statements, &["picky"], 3);
}

#[test]
#[ignore = "it needs a released binary, and writes into tests/stored"]
fn mirror_on_one_server() {
    Freezer::new(Case::named).freeze_mirror();
}

#[test]
#[ignore = "it needs a released binary, and writes into tests/stored"]
fn mirror_on_replicas() {
    on_cluster(Shape::REPLICAS, Ddl::ReplicatedDatabase).freeze_mirror();
}

#[test]
#[ignore = "it needs a released binary, and writes into tests/stored"]
fn mirror_on_shards() {
    on_cluster(Shape::SHARDS, Ddl::OnCluster).freeze_mirror();
}
