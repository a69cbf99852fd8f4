//! Fuzz targets for the parsers that are ours. The tests give each seeded mutations of its samples, and
//! `cargo xtask fuzz` gives one to libFuzzer.

use crate::config::{Format, OutOfRange};
use crate::decode::{Decoder, Language, Lookup, Miss, Prefixes, Registered, SchemaId};
use crate::encode::native::{Body, RowOrder};
use crate::encode::{RowEncoder, Rules, Stamp, binary};
use crate::formats::letters;
use crate::formats::outbox::{Item, Outbox, StagedInsert};
use crate::record::{Change, Chunk, Cursor, Headers, Partition, Record, Shape, TableName};
use crate::schema::types::Type;
use crate::schema::{ColumnDescription, Description, Server, Table, dedup};
use std::sync::{Arc, LazyLock};
use wasmhouse_values::json::{self, Value};
use wasmhouse_values::time;

/// A name, the function, and inputs that get far into it.
type Target = (&'static str, fn(&[u8]), fn() -> Vec<Vec<u8>>);

fn texts(samples: &[&str]) -> Vec<Vec<u8>> {
    samples
        .iter()
        .map(|sample| sample.as_bytes().to_vec())
        .collect()
}

const TARGETS: [Target; 7] = [
    ("json", scan, || {
        texts(&[
            r#"{"a":[1,-2.5e3,{"b\"":null}], "é\ud83d\ude42\n":"a long text that fills a block \\"}"#,
        ])
    }),
    ("time", times, || {
        texts(&[
            "2024-03-15T12:00:00.123456+09:00",
            "-0043-03-15 12:00",
            "-838:59:59.5Z",
        ])
    }),
    ("sql", sql, || {
        texts(&[
            "Map(String, Tuple(`a b` Enum8('x\\'' = 1), c DateTime64(3, 'UTC')))",
            "CREATE MATERIALIZED VIEW a.`b` TO c.d AS",
        ])
    }),
    ("encode", encode, || {
        let point = r#"{"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAABA","srid":1}"#;
        texts(&[
            "-12.5e1",
            r#""2024-03-15 12:00:00.5""#,
            r#""-1:02:03""#,
            r#"[{"a":1},[2,3]]"#,
            point,
            r#"{"scale":3,"value":"MDk="}"#,
        ])
    }),
    (
        "record",
        |bytes| decode(bytes, None),
        || {
            let field = r#"{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}"#;
            texts(&[&format!(
                r#"{{"schema":{{"type":"struct","fields":[{field}]}},"payload":{{"d":"BNI="}}}}"#
            )])
        },
    ),
    ("framed", framed, || {
        let avro = r#"{"type":"record","name":"R","fields":[{"name":"a","type":{"type":"map","values":["null","R","long"]}}]}"#;
        texts(&[
            &format!("0{avro}|\x02\x02k\x02\x02\x02j\x04\x05\0\0"),
            "1syntax='proto3';message M{map<int32,M> a=1;repeated double b=2;}|\0\n\x04\x08\x01\x12\0",
            r##"2{"type":"object","properties":{"a":{"oneOf":[{"type":"null"},{"$ref":"#"}]}}}|{"a":null}"##,
        ])
    }),
    ("stored", stored, staged),
];

/// What we accept, a peer accepts, and finds the same values in.
fn scan(bytes: &[u8]) {
    fn assert_same(ours: Value<'_>, theirs: &serde_json::Value) {
        assert_eq!(ours.as_str().as_deref(), theirs.as_str());
        assert_eq!(ours.items().count(), theirs.as_array().map_or(0, Vec::len));
        ours.items()
            .enumerate()
            .for_each(|(at, item)| assert_same(item, &theirs[at]));
        let last_of_each: std::collections::BTreeMap<_, _> = ours
            .fields()
            .map(|field| (field.name(), field.value))
            .collect();
        assert_eq!(
            last_of_each.len(),
            theirs.as_object().map_or(0, serde_json::Map::len)
        );
        last_of_each
            .iter()
            .for_each(|(name, value)| assert_same(*value, &theirs[&**name]));
    }
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    match (
        Value::parse(text),
        serde_json::from_str::<serde_json::Value>(text),
    ) {
        (Ok(ours), Ok(theirs)) => assert_same(ours, &theirs),
        // The peer refuses numbers beyond a float, and nesting a little sooner.
        (Ok(_), Err(_)) => assert!(serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()),
        (Err(error), Ok(_)) => panic!("valid JSON was refused: {error}"),
        (Err(_), Err(_)) => Value::trusted(text).fields().for_each(drop),
    }
}

fn times(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = (time::parse_duration(&text), time::parse_offset(&text));
    if let Some(written) = time::parse_date_time(&text) {
        let mut again = String::new();
        time::push_date_time(&mut again, written.wall, 9);
        assert_eq!(
            time::parse_date_time(&again).map(|it| it.wall),
            Some(written.wall)
        );
    }
}

fn sql(bytes: &[u8]) {
    use crate::schema::sql;
    let text = String::from_utf8_lossy(bytes);
    let _ = (
        Type::parse(&text, "UTC"),
        dedup::view_target(&TableName::new("a", "b"), &text, "1"),
    );
    for quoted in [sql::name(&text), sql::text(&text)] {
        assert_eq!(
            sql::take_word(&format!("{quoted} rest")),
            (text.to_string(), " rest")
        );
    }
}

fn chunk_of(value: &[u8]) -> Chunk {
    let (mut chunk, headers) = (Chunk::new(Partition::new("t", 0), 0), Headers::default());
    let record = Record {
        topic: "t",
        partition: 0,
        offset: 0,
        timestamp_ms: 0,
        key: Some(value),
        value: Some(value),
        headers,
    };
    chunk.push(&record, 0, [None, Prefixes::default().find(value)]);
    chunk
}

/// Any JSON into a column of each kind.
fn encode(bytes: &[u8]) {
    static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| {
        let types = "Int8; UInt256; Bool; Float32; Decimal(76, 38); FixedString(3); UUID; IPv6; Enum8('a' = 1); Date; Date32; \
                     DateTime('Asia/Seoul'); DateTime64(9); Time64(6); JSON; Dynamic; Geometry; Map(Int8, Tuple(a Nullable(Int8))); \
                     Array(Variant(Date, Float64, String)); Array(LowCardinality(Nullable(String))); QBit(Float32, 2)";
        let table = |kind: &str| {
            let columns = vec![ColumnDescription {
                name: "v".into(),
                type_name: kind.into(),
                ..Default::default()
            }];
            Table::new(
                TableName::new("a", "b"),
                Description {
                    columns,
                    ..Default::default()
                },
                &Server::default(),
            )
        };
        types.split("; ").map(table).collect()
    });
    let (text, chunk, server) = (
        format!(r#"{{"v":{}}}"#, String::from_utf8_lossy(bytes)),
        chunk_of(b""),
        &Server::default(),
    );
    let Ok(row) = Value::parse(&text) else { return };
    for table in &*TABLES {
        let shape = Shape {
            table: table.name.clone(),
            key_schema: None,
            value_schema: None,
            extras: Vec::new(),
        };
        let rules = Rules {
            decimals: None,
            out_of_range: OutOfRange::Clamp,
            server,
            debezium: bytes.len().is_multiple_of(2),
        };
        let stamp = Stamp {
            partition: &chunk.partition,
            entry: chunk.entry(0),
            generation: 0,
            change: Change::Upsert,
            key_only: false,
        };
        let mut encoded = Vec::new();
        if RowEncoder::new(table, &shape, rules)
            .encode(row, &stamp, &mut encoded)
            .is_ok()
        {
            // This panics if a row cannot be turned into columns.
            table.body(vec![encoded.into()]);
        }
    }
}

/// Plugins are promised valid JSON.
fn decode(value: &[u8], registry: Option<Arc<dyn Lookup>>) {
    let (flow, _) = Decoder::new(Format::Auto, 1 << 16, registry)
        .decode(&chunk_of(value), &TableName::new("a", "b"));
    for group in flow.groups {
        assert!(
            json::validate(group.values.get(0))
                .and(json::validate(group.keys.get(0)))
                .is_ok(),
            "{group:?}"
        );
    }
}

/// A digit for the language, a schema, `|` and a record.
fn framed(bytes: &[u8]) {
    struct Only(Arc<Registered>);
    impl Lookup for Only {
        fn schema(&self, _: SchemaId) -> Result<Arc<Registered>, Miss> {
            Ok(self.0.clone())
        }
    }
    let Some(bar @ 1..) = bytes.iter().position(|byte| *byte == b'|') else {
        return;
    };
    let language = [Language::Avro, Language::Protobuf, Language::Json][usize::from(bytes[0] % 3)];
    let registered = Registered {
        language,
        text: String::from_utf8_lossy(&bytes[1..bar]).into(),
        references: Default::default(),
    };
    decode(
        &[&[0, 0, 0, 0, 1], &bytes[bar + 1..]].concat(),
        Some(Arc::new(Only(Arc::new(registered)))),
    );
}

fn stored(bytes: &[u8]) {
    let _ = letters::Page::read(&Partition::new("t", 0), bytes);
    for staged_insert in Outbox::read(&bytes.to_vec().into())
        .unwrap_or_default()
        .inserts
    {
        let _ = Body::new(
            &staged_insert.rows_of(staged_insert.items.len() / 2..staged_insert.items.len()),
            &RowOrder::STRICT,
        );
    }
}

/// A batch as the outbox would answer it, in each format.
fn staged() -> Vec<Vec<u8>> {
    let mut staged_insert = StagedInsert::new(
        TableName::new("a", "b"),
        binary::header([("v", "UInt8")].into_iter()),
        None,
    );
    let source = staged_insert.source(&Partition::new("t", 0), 1);
    (staged_insert.items, staged_insert.rows) = (
        vec![
            Item {
                source,
                at: Cursor::default(),
                rows: 1,
                bytes: 2
            };
            2
        ],
        vec![vec![0; 4].into()],
    );
    let (frame, mut plain) = (&staged_insert.compress().unwrap()[..], Vec::new());
    std::io::copy(&mut lz4_flex::frame::FrameDecoder::new(frame), &mut plain).unwrap();
    let answer = |(entry, body): (&str, &[u8])| {
        let mut answer = Vec::new();
        binary::push_string(&mut answer, entry.as_bytes());
        answer.extend(0_u32.to_le_bytes());
        binary::push_string(&mut answer, body);
        answer
    };
    [("parcel 000000", &plain[..]), ("parcel 000000 lz4", frame)]
        .map(answer)
        .into()
}

#[cfg(feature = "fuzz")]
static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("WASMHOUSE_FUZZ").unwrap_or_default();
    let found = TARGETS.into_iter().find(|target| target.0 == name);
    found.unwrap_or_else(|| panic!("the targets are {:?}", TARGETS.map(|target| target.0)))
});

#[cfg(feature = "fuzz")]
libfuzzer_sys::fuzz_target!(
    init: CHOSEN.2().iter().enumerate().for_each(|(at, sample)| std::fs::write(format!("corpus/{at}"), sample).unwrap()),
    |bytes: &[u8]| CHOSEN.1(bytes)
);

#[test]
fn no_parser_panics_or_disagrees_on_mutated_samples() {
    let mut random = fastrand::Rng::with_seed(1);
    for (name, target, samples) in TARGETS {
        let samples = samples();
        for sample in samples.iter().cycle().take(3000) {
            let mut bytes = sample.clone();
            for _ in 0..random.usize(..4) {
                let (at, from) = (random.usize(..=bytes.len()), random.usize(..sample.len()));
                let (copied, any) = (
                    &sample[from..sample.len().min(from + random.usize(1..9))],
                    [random.u8(..)],
                );
                let new = [copied, &any, b"", b"9999999999"][random.usize(..4)];
                bytes.splice(
                    at..bytes.len().min(at + random.usize(..3)),
                    new.iter().copied(),
                );
            }
            assert!(
                std::panic::catch_unwind(|| target(&bytes)).is_ok(),
                "{name}: {}",
                bytes.escape_ascii()
            );
        }
    }
}
