//! One Kafka record, to produce or to write into a file for `--input`.

use serde_json::{Value, json};

/// What is None is left to the producer, or gets the default of [`Self::to_line`].
#[derive(Debug, Clone, Default)]
pub struct Event {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp_ms: Option<i64>,
    pub headers: Vec<(String, Vec<u8>)>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

impl Event {
    /// With no key.
    pub fn of(value: impl ToString) -> Self {
        Self {
            value: Some(value.to_string().into()),
            ..Self::default()
        }
    }

    pub fn keyed(self, key: impl ToString) -> Self {
        Self {
            key: Some(key.to_string().into()),
            ..self
        }
    }

    /// `{"id":N}`, which is also its key.
    pub fn numbered(id: usize) -> Self {
        Self::of(json!({"id": id})).keyed(json!({"id": id}))
    }

    pub fn tombstone(id: usize) -> Self {
        Self::default().keyed(json!({"id": id}))
    }

    pub fn on(self, topic: &str) -> Self {
        Self {
            topic: Some(topic.to_owned()),
            ..self
        }
    }

    pub fn in_partition(self, partition: i32) -> Self {
        Self {
            partition: Some(partition),
            ..self
        }
    }

    pub fn without_key(self) -> Self {
        Self { key: None, ..self }
    }

    pub fn at(self, timestamp_ms: i64) -> Self {
        Self {
            timestamp_ms: Some(timestamp_ms),
            ..self
        }
    }

    /// The line that `kcat -J` prints. The topic is `t` and the offset is `index`, unless the event has its own.
    pub fn to_line(&self, index: usize) -> String {
        let text = |bytes: &[u8]| str::from_utf8(bytes).unwrap().to_owned();
        let mut headers = Vec::new();
        for (name, value) in &self.headers {
            headers.push(name.clone());
            headers.push(text(value));
        }
        let line = json!({
            "topic": self.topic.as_deref().unwrap_or("t"),
            "partition": self.partition.unwrap_or(0),
            "offset": self.offset.unwrap_or(index as i64),
            "ts": self.timestamp_ms,
            "headers": headers,
            "key": self.key.as_deref().map(text),
            "payload": self.value.as_deref().map(text),
        });
        line.to_string()
    }

    /// Reads what [`Self::to_line`] writes.
    pub fn from_line(line: &Value) -> Self {
        let bytes = |value: &Value| value.as_str().map(|text| text.as_bytes().to_vec());
        let mut headers = Vec::new();
        for pair in line["headers"].as_array().unwrap().chunks(2) {
            let name = pair[0].as_str().unwrap().to_owned();
            headers.push((name, bytes(&pair[1]).unwrap()));
        }
        Self {
            topic: line["topic"].as_str().map(String::from),
            partition: line["partition"].as_i64().map(|index| index as i32),
            offset: line["offset"].as_i64(),
            timestamp_ms: line["ts"].as_i64(),
            headers,
            key: bytes(&line["key"]),
            value: bytes(&line["payload"]),
        }
    }
}
