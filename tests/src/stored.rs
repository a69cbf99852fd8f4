//! Reads a folder of `stored/`, and puts Kafka and ClickHouse back as the release that it came from left them.

use crate::case::Case;
use crate::cdc::{Event, json_lines};
use crate::kafka::{self, Commit};
use serde_json::Value;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The columns of a `.rowbinary` file.
const OUTBOX_ROWS: &str = "entry String, age UInt32, body String";

pub struct Stored {
    /// Of the database and the group, and the start of the topics' names. The stored bytes have it in them.
    pub name: String,
    pub folder: PathBuf,
    turn: MutexGuard<'static, Turn>,
}

/// What the tests of one folder hand on to each other.
#[derive(Default)]
struct Turn {
    has_topics: Cell<bool>,
}

/// An insert with which a release applied its batch.
pub struct Insert {
    pub table: String,
    pub token: String,
    pub statement: String,
    pub is_accepted: bool,
    settings: Vec<(String, String)>,
    body: Vec<u8>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// Waits until no other test uses this name.
fn take_turn(name: &str) -> MutexGuard<'static, Turn> {
    static TURNS: Mutex<BTreeMap<String, &'static Mutex<Turn>>> = Mutex::new(BTreeMap::new());
    let mut turns = TURNS.lock().unwrap();
    let entry = turns.entry(name.to_owned());
    let turn: &'static Mutex<Turn> = entry.or_insert_with(|| Box::leak(Box::default()));
    drop(turns);
    turn.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stored {
    /// Only one test at a time can have the folder's database, so this waits for the others. Drop the test's [`Case`]
    /// before this.
    pub fn open(folder: &str) -> Self {
        let name = format!("stored_{}", folder.replace('-', "_"));
        Self {
            turn: take_turn(&name),
            folder: crate::source("tests/stored").join(folder),
            name,
        }
    }

    pub fn bytes(&self, file: &str) -> Vec<u8> {
        let path = self.folder.join(file);
        std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn text(&self, file: &str) -> String {
        String::from_utf8(self.bytes(file)).unwrap()
    }

    /// The tables that have a file with this extension. A shard's table comes before the Distributed one over it.
    pub fn tables(&self, extension: &str) -> Vec<String> {
        let mut tables = Vec::new();
        for entry in self.folder.read_dir().unwrap() {
            let file = entry.unwrap().file_name().into_string().unwrap();
            if let Some(table) = file.strip_suffix(extension) {
                tables.push(table.to_owned());
            }
        }
        tables.sort_by(|a, b| b.cmp(a));
        tables
    }

    /// What the release read, with the topic, the partition and the timestamp of each.
    pub fn records(&self) -> Vec<Event> {
        let lines = json_lines(&self.text("records.jsonl"));
        lines.iter().map(Event::from_line).collect()
    }

    /// The group's offsets. A topic's id is new each time, so it alone is replaced.
    pub fn commits(&self) -> Vec<Commit> {
        let mut commits = Vec::new();
        for line in json_lines(&self.text("offsets.jsonl")) {
            let topic = text(&line["topic"]);
            let metadata = text(&line["metadata"]);
            commits.push(Commit {
                partition: line["partition"].as_i64().unwrap() as i32,
                offset: line["offset"].as_i64().unwrap(),
                metadata: metadata.replace(&text(&line["topic_id"]), &kafka::topic_id(&topic)),
                topic,
            });
        }
        commits
    }

    /// The batch that the offsets name.
    pub fn batch(&self) -> String {
        let offsets = json_lines(&self.text("offsets.jsonl"));
        let metadata: Value = serde_json::from_str(&text(&offsets[0]["metadata"])).unwrap();
        text(&metadata["batch"])
    }

    /// Each table's in the order in which they were sent.
    pub fn inserts(&self) -> Vec<Insert> {
        let mut inserts = Vec::new();
        for line in json_lines(&self.text("inserts.jsonl")) {
            let settings = line["settings"].as_object().unwrap().iter();
            inserts.push(Insert {
                table: text(&line["table"]),
                token: text(&line["token"]),
                statement: text(&line["statement"]),
                is_accepted: line["accepted"] == true,
                settings: settings
                    .map(|(name, value)| (name.clone(), text(value)))
                    .collect(),
                body: self.bytes(&text(&line["body"])),
            });
        }
        inserts
    }

    /// Fills the topics, and gives a new group that has the stored offsets.
    ///
    /// `later` are records that came after the release was stopped. The topics outlive a test, so all tests of one
    /// folder have to give the same.
    pub fn restore_kafka(&self, later: &[Event]) -> String {
        if !self.turn.has_topics.get() {
            fill_topics([&self.records(), later].concat());
            self.turn.has_topics.set(true);
        }
        let group = format!("{}-{}", self.name, fastrand::u64(..));
        kafka::commit_for(&group, &self.commits());
        group
    }

    /// Creates a table with the release's own statement.
    pub fn create(&self, case: &Case, table: &str) {
        case.sql(&self.text(&format!("{table}.sql")));
    }

    pub fn restore_rows(&self, case: &Case, table: &str) {
        let statement = format!("INSERT INTO {table} FORMAT TSVWithNames");
        insert(case, &statement, &self.bytes(&format!("{table}.tsv")));
    }

    /// `file` has one batch's entries. They are made to look as if they were staged so many seconds ago.
    pub fn restore_outbox(&self, case: &Case, file: &str, age_seconds: u32) {
        let owner = self.text("owner.txt");
        let batch = self.batch();
        let statement = format!(
            "INSERT INTO wasmhouse_outbox (owner, batch, entry, body, staged) \
             SELECT '{owner}', '{batch}', entry, body, now() - {age_seconds} \
             FROM input('{OUTBOX_ROWS}') FORMAT RowBinary"
        );
        insert(case, &statement, &self.bytes(file));
    }
}

fn fill_topics(records: Vec<Event>) {
    let mut topics = BTreeMap::<String, Vec<Event>>::new();
    for record in records {
        let topic = record.topic.clone().unwrap();
        topics.entry(topic).or_default().push(record);
    }
    for (topic, records) in topics {
        let last = records.iter().filter_map(|record| record.partition).max();
        kafka::replace_topic(&topic, last.unwrap_or(0) + 1);
        kafka::produce(&topic, records);
    }
}

#[track_caller]
fn insert(case: &Case, statement: &str, body: &[u8]) {
    let parameters = [
        ("database", case.name.as_str()),
        ("query", statement),
        ("async_insert", "0"),
        ("distributed_foreground_insert", "1"),
    ];
    if let Err(error) = case.server.post(&parameters, body) {
        panic!("{statement}\n{error}");
    }
}

impl Insert {
    /// Sends it as the release did, with its token and its settings.
    pub fn send(&self, case: &Case) -> Result<(), String> {
        let mut parameters = vec![
            ("query", self.statement.as_str()),
            ("insert_deduplication_token", self.token.as_str()),
        ];
        for (name, value) in &self.settings {
            parameters.push((name, value));
        }
        case.server.post(&parameters, &self.body)?;
        Ok(())
    }
}
