//! Scales the captured `orders` up: the same mix of changes again and again, with other ids, amounts and times.

use crate::avro;
use base64::prelude::*;
use serde_json::Value;
use std::collections::HashMap;
use wasmhouse_tests::cdc::{self, Event};
use wasmhouse_tests::kafka::Producer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    Schema,
    Avro,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Schema => "schema",
            Self::Avro => "avro",
        }
    }
}

/// What the table has to hold afterwards.
#[derive(Default)]
pub struct Produced {
    pub bytes: usize,
    pub alive: usize,
    pub cents: i64,
}

/// A key or a value: its payload, and the wrapper's text before that.
struct Template(Option<(String, Value)>);

impl Template {
    fn new(bytes: Option<&[u8]>) -> Self {
        Self(bytes.map(
            |bytes| match serde_json::from_slice::<Value>(bytes).unwrap() {
                mut wrapper if wrapper.get("schema").is_some() => (
                    format!(r#"{{"schema":{},"payload":"#, wrapper["schema"]),
                    wrapper["payload"].take(),
                ),
                payload => (String::new(), payload),
            },
        ))
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        self.0.as_ref().map(|(prefix, payload)| {
            format!(
                "{prefix}{payload}{}",
                if prefix.is_empty() { "" } else { "}" }
            )
            .into()
        })
    }
}

pub fn produce(topic: &str, form: Form, records: usize) -> Produced {
    produce_compressed(topic, form, records, "none")
}

pub fn produce_compressed(topic: &str, form: Form, records: usize, codec: &str) -> Produced {
    let events = cdc::events(&format!(
        "orders/events.{}.jsonl",
        if form == Form::Schema {
            "schema"
        } else {
            "plain"
        }
    ));
    let avro = [1, 2].map(avro::Writer::new);
    let mut templates: Vec<_> = events
        .iter()
        .map(|event| [&event.key, &event.value].map(|bytes| Template::new(bytes.as_deref())))
        .collect();
    let producer = Producer::new(&[
        ("linger.ms", "20"),
        ("queue.buffering.max.kbytes", "65536"),
        ("compression.type", codec),
    ]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut produced = Produced::default();
    let mut alive = HashMap::new();
    for at in (0..events.len()).cycle().take(records) {
        let [key, value] = &mut templates[at];
        let id = &mut key.0.as_mut().unwrap().1["id"];
        *id = (id.as_i64().unwrap() + 1000).into();
        if let Some((_, envelope)) = &mut value.0 {
            let cents = random.i64(100..8_000_000);
            for side in ["before", "after"] {
                let Some(row) = envelope[side].as_object_mut() else {
                    continue;
                };
                row["id"] = id.clone();
                row["customer_id"] = random.u32(..1_000_000).into();
                row["total"] = BASE64_STANDARD.encode(&cents.to_be_bytes()[5..]).into();
                row["created_at"] = (1_728_982_821_121 + random.i64(0..1 << 34)).into();
                let street = row["address"].as_str().unwrap().split_once(' ').unwrap().1;
                row["address"] = format!("{} {street}", random.u16(1..1000)).into();
            }
            alive.insert(id.as_i64(), (!envelope["after"].is_null()).then_some(cents));
        }
        let bytes = |template: &Template, avro: &avro::Writer| match form {
            Form::Avro => template.0.as_ref().map(|(_, payload)| avro.write(payload)),
            _ => template.bytes(),
        };
        let event = Event {
            key: bytes(key, &avro[0]),
            value: bytes(value, &avro[1]),
            headers: events[at].headers.clone(),
            ..Event::default()
        };
        produced.bytes += event.value.as_ref().map_or(0, Vec::len);
        producer.send(topic, &event);
    }
    producer.flush();
    Produced {
        alive: alive.values().flatten().count(),
        cents: alive.values().flatten().sum(),
        ..produced
    }
}
