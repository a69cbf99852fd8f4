//! Reads records from a file: what `kcat -J` prints, or one value a line.

use super::{Polled, Source, Wake};
use anyhow::Result;
use crossbeam_channel::{Receiver, TryRecvError};
use serde::Deserialize;
use serde_bytes::ByteBuf;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use wasmhouse_core::config::as_utf8;
use wasmhouse_core::problem::{Problem, Usage};
use wasmhouse_core::record::{Headers, Partition, Record};

#[derive(Deserialize)]
struct Event {
    topic: String,
    #[serde(default)]
    partition: i32,
    offset: Option<i64>,
    ts: Option<i64>,
    #[serde(default)]
    headers: serde_json::Value,
    key: Option<ByteBuf>,
    /// Required, so that a line of another kind is not taken for a tombstone.
    #[serde(deserialize_with = "Option::deserialize")]
    payload: Option<ByteBuf>,
}

pub struct EventsFile {
    events: Receiver<Result<Event, Problem>>,
    /// The event that waits for its partition to be resumed.
    waiting: Option<Event>,
    paused: Vec<Partition>,
    given_up: Vec<Partition>,
    ended: bool,
}

impl EventsFile {
    /// `-` is standard input. With a `topic`, each line is a value of that topic.
    pub fn open(path: &Path, topic: Option<&str>, wake: Wake) -> Result<Self> {
        let name = path.display().to_string();
        let file: Box<dyn Read + Send> = match name.as_str() {
            "-" => Box::new(std::io::stdin()),
            _ => Box::new(std::fs::File::open(path).map_err(|error| {
                Usage::new(
                    format!("cannot read {name}: {error}"),
                    "give --input a file, or - for standard input",
                )
            })?),
        };
        let topic = topic.map(String::from);
        let (sender, events) = crossbeam_channel::bounded(256);
        std::thread::Builder::new()
            .name("input".into())
            .spawn(move || {
                for (index, line) in BufReader::new(as_utf8(file)).split(b'\n').enumerate() {
                    let event = match line {
                        Ok(line) if line.trim_ascii().is_empty() => continue,
                        Ok(line) => parse(line, index as i64, topic.as_deref()),
                        Err(error) => Err(Problem::new(error.to_string(), "")),
                    };
                    let event = event.map_err(|it| {
                        Problem::new(format!("{name}:{}: {}", index + 1, it.text), it.help)
                    });
                    let failed = event.is_err();
                    if sender.send(event).is_err() || failed {
                        break;
                    }
                    if sender.len() <= 1 {
                        wake();
                    }
                }
                drop(sender);
                wake();
            })?;
        Ok(Self {
            events,
            waiting: None,
            paused: Vec::new(),
            given_up: Vec::new(),
            ended: false,
        })
    }
}

fn parse(mut line: Vec<u8>, index: i64, topic: Option<&str>) -> Result<Event, Problem> {
    let mut event = match topic {
        Some(topic) => {
            line.pop_if(|last| *last == b'\r');
            let (topic, payload, headers) = (topic.to_owned(), Some(line.into()), serde_json::Value::Null);
            Event { topic, partition: 0, offset: None, ts: None, headers, key: None, payload }
        }
        None => serde_json::from_slice(&line).map_err(|error| {
            Problem::new(
                format!("this is no event: {}", error.to_string().replace("line 1 column", "column")),
                "an events file is what `kcat -C -J` prints; for one value a line, add --topic NAME",
            )
        })?,
    };
    event.offset.get_or_insert(index);
    event
        .ts
        .get_or_insert_with(|| jiff::Timestamp::now().as_millisecond());
    Ok(event)
}

/// kcat prints headers as a flat array of names and values; other tools print an object.
fn pack(json: &serde_json::Value, headers: &mut Vec<u8>) {
    let text = |value: &serde_json::Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    let mut push = |name: &str, value: &serde_json::Value| {
        Headers::push(
            headers,
            name.as_bytes(),
            (!value.is_null())
                .then(|| text(value))
                .as_deref()
                .map(str::as_bytes),
        );
    };
    json.as_object()
        .into_iter()
        .flatten()
        .for_each(|(name, value)| push(name, value));
    json.as_array()
        .into_iter()
        .flat_map(|flat| flat.chunks_exact(2))
        .for_each(|pair| push(&text(&pair[0]), &pair[1]));
}

impl Source for EventsFile {
    fn poll(&mut self, take: &mut dyn FnMut(&Record<'_>) -> bool) -> Result<Polled> {
        let mut headers = Vec::new();
        loop {
            let event = match self
                .waiting
                .take()
                .map_or_else(|| self.events.try_recv(), |event| Ok(Ok(event)))
            {
                Ok(event) => event?,
                Err(reason) => {
                    self.ended = reason == TryRecvError::Disconnected;
                    return Ok(Polled::Idle);
                }
            };
            let is_its = |partition: &Partition| {
                *partition.topic == event.topic && partition.index == event.partition
            };
            if self.given_up.iter().any(is_its) {
                continue;
            }
            if self.paused.iter().any(is_its) {
                self.waiting = Some(event);
                return Ok(Polled::Idle);
            }
            headers.clear();
            pack(&event.headers, &mut headers);
            let more = take(&Record {
                topic: &event.topic,
                partition: event.partition,
                offset: event.offset.unwrap_or_default(),
                timestamp_ms: event.ts.unwrap_or_default(),
                key: event.key.as_ref().map(|key| key.as_slice()),
                value: event.payload.as_ref().map(|value| value.as_slice()),
                headers: Headers(&headers),
            });
            if !more {
                return Ok(Polled::Busy);
            }
        }
    }

    fn pause(&mut self, partitions: &[Partition]) -> Result<()> {
        self.paused.extend_from_slice(partitions);
        Ok(())
    }

    fn resume(&mut self, partitions: &[(Partition, Option<i64>)]) -> Result<()> {
        anyhow::ensure!(
            partitions.iter().all(|(_, offset)| offset.is_none()),
            "a file cannot be read again"
        );
        self.paused
            .retain(|paused| !partitions.iter().any(|(partition, _)| partition == paused));
        Ok(())
    }

    fn give_up(&mut self, partitions: &[Partition]) -> Result<()> {
        self.given_up.extend_from_slice(partitions);
        Ok(())
    }

    fn is_exhausted(&self) -> bool {
        self.ended
    }
}
