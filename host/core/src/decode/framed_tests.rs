//! What records in Confluent's framing become. Their bytes are written out from the Avro and Protobuf specifications.

use super::decoder::{DecodedChunk, Decoder};
use super::lookup::{Language, Lookup, Miss, Registered, SchemaId, Subject};
use crate::config::Format;
use crate::problem::Problem;
use crate::record::{Chunk, Headers, Partition, Record, TableName};
use std::sync::Arc;

/// The start of a record that was written with the schema 7.
const FRAME: &[u8] = &[0, 0, 0, 0, 7];

/// Has the schema 7 under each of these subjects, and no other.
struct Registry {
    language: Language,
    by_subject: Vec<(&'static str, String)>,
}

impl Lookup for Registry {
    fn schema(&self, id: SchemaId, subject: Subject<'_>) -> Result<Arc<Registered>, Miss> {
        assert!(
            !matches!(id, SchemaId::Number(0x8000_0000..)),
            "no registry takes the ID {id}"
        );
        let name = subject.to_string();
        let found = self.by_subject.iter().find(|(other, _)| *other == name);
        let Some((_, text)) = found.filter(|_| id == SchemaId::Number(7)) else {
            return Err(Problem::new(format!("no schema {id}"), "").into());
        };
        Ok(Arc::new(Registered {
            language: self.language,
            text: text.clone(),
            references: Default::default(),
        }))
    }
}

fn decoder(language: Language, by_subject: &[(&'static str, &str)]) -> Decoder {
    let by_subject = by_subject
        .iter()
        .map(|&(subject, text)| (subject, text.to_owned()))
        .collect();
    Decoder::new(
        Format::Auto,
        1 << 16,
        Some(Arc::new(Registry {
            language,
            by_subject,
        })),
    )
}

/// Decodes one record, which must not fail.
#[track_caller]
fn decode(decoder: &mut Decoder, topic: &str, key: Option<&[u8]>, value: &[u8]) -> DecodedChunk {
    let record = Record {
        topic,
        partition: 0,
        offset: 0,
        timestamp_ms: 0,
        key,
        value: Some(value),
        headers: Headers::default(),
    };
    let mut chunk = Chunk::new(Partition::new(topic, 0), 0);
    chunk.push(&record, 0, [None, None]);
    let decoded = decoder.decode(&chunk, &TableName::new("shop", "orders"));
    assert!(
        decoded.flow.failures.is_empty(),
        "{:?}",
        decoded.flow.failures
    );
    decoded
}

fn framed(body: &[u8]) -> Vec<u8> {
    [FRAME, body].concat()
}

fn value_of(decoded: &DecodedChunk) -> &str {
    decoded.flow.groups[0].values.get(0)
}

/// A record of the schema's first message.
#[track_caller]
fn protobuf(schema: &str, body: &[u8]) -> DecodedChunk {
    let mut decoder = decoder(Language::Protobuf, &[("t-value", schema)]);
    let decoded = decode(&mut decoder, "t", None, &framed(&[&[0], body].concat()));
    let declared = &decoded.flow.groups[0]
        .shape
        .value_schema
        .as_ref()
        .unwrap()
        .tree;
    let row: serde_json::Map<_, _> = serde_json::from_str(value_of(&decoded)).unwrap();
    assert!(
        row.keys()
            .eq(declared.fields().iter().map(|(name, _)| name)),
        "{declared:?}"
    );
    decoded
}

#[test]
fn one_id_can_be_another_schema_for_each_topic_and_for_its_keys() {
    let record = |first: &str, second: &str| {
        format!(
            r#"{{"type":"record","name":"R","fields":[{{"name":"{first}","type":"int"}},{{"name":"{second}","type":"int"}}]}}"#
        )
    };
    let mut decoder = decoder(
        Language::Avro,
        &[
            ("eu-value", &record("a", "b")),
            ("us-value", &record("b", "a")),
            ("us-key", &record("x", "y")),
        ],
    );
    let one_and_two = framed(&[2, 4]);
    for _ in 0..2 {
        let eu = decode(&mut decoder, "eu", None, &one_and_two);
        assert_eq!(value_of(&eu), r#"{"a":1,"b":2}"#);
        let us = decode(&mut decoder, "us", Some(&one_and_two), &one_and_two);
        assert_eq!(value_of(&us), r#"{"b":1,"a":2}"#);
        assert_eq!(us.flow.groups[0].keys.get(0), r#"{"x":1,"y":2}"#);
    }
}

#[test]
fn a_key_counts_as_unread_only_if_it_starts_with_a_credible_id() {
    let mut decoder = decoder(Language::Avro, &[]);
    let mut is_unread = |key: &[u8]| {
        let decoded = decode(&mut decoder, "t", Some(key), b"{}");
        decoded.findings.unread_keys.contains_key(&0)
    };
    assert!(is_unread(&framed(&[2])));
    assert!(!is_unread(&1234_u64.to_be_bytes()));
    assert!(!is_unread(
        &0x0012_3456_789a_4cde_8f01_2345_6789_abcd_u128.to_be_bytes()
    ));
    assert!(!is_unread(
        &0x00f2_3456_789a_4cde_8f01_2345_6789_abcd_u128.to_be_bytes()
    ));
}

#[test]
fn avro_that_is_only_bytes_has_no_length_and_becomes_a_row() {
    let mut decoder = decoder(
        Language::Avro,
        &[("t-value", r#""bytes""#), ("t-key", r#""bytes""#)],
    );
    let decoded = decode(&mut decoder, "t", Some(&framed(b"key")), &framed(b"hello"));
    assert_eq!(value_of(&decoded), r#"{"value":"aGVsbG8="}"#);
    assert_eq!(decoded.flow.groups[0].keys.get(0), r#""a2V5""#);
}

#[test]
fn an_absent_proto2_field_has_its_declared_default() {
    let schema = "message M { optional int32 five = 1 [default = 5]; optional string none = 2;
        optional E colour = 3 [default = BLUE]; optional int32 set = 4 [default = 5];
        oneof choice { int32 not_taken = 5 [default = 5]; } enum E { RED = 1; BLUE = 2; } }";
    assert_eq!(
        value_of(&protobuf(schema, &[0x20, 0])),
        r#"{"five":5,"none":null,"colour":"BLUE","set":0,"not_taken":null}"#
    );
}

#[test]
fn an_extension_is_a_field_under_a_name_that_no_other_has() {
    let schema = "package shop; message M { optional int32 id = 1; extensions 10 to 20; }
        extend M { optional string note = 10; repeated int32 codes = 11; optional int32 id = 12; optional bool unset = 13; }";
    assert_eq!(
        value_of(&protobuf(
            schema,
            &[0x08, 1, 0x52, 1, b'a', 0x58, 2, 0x58, 3, 0x60, 4]
        )),
        r#"{"id":1,"note":"a","codes":[2,3],"shop.id":4,"unset":null}"#
    );
}

#[test]
fn a_field_that_the_schema_lacks_is_counted_in_a_value_and_spoils_a_key() {
    let schema = "syntax = 'proto3'; message M { int32 a = 1; }";
    let mut decoder = decoder(
        Language::Protobuf,
        &[("t-value", schema), ("t-key", schema)],
    );
    let bytes = framed(&[0, 0x08, 1, 0x10, 2]);
    let decoded = decode(&mut decoder, "t", Some(&bytes), &bytes);
    assert_eq!(value_of(&decoded), r#"{"a":1}"#);
    assert_eq!(decoded.findings.unknown_fields, 1);
    assert!(
        decoded.findings.unread_keys[&0]
            .text
            .contains("the schema lacks")
    );
}

#[test]
fn a_struct_becomes_the_json_that_it_stands_for() {
    let schema = "syntax = 'proto3'; import 'google/protobuf/struct.proto';
        message M { google.protobuf.Struct full = 1; google.protobuf.Struct empty = 2; google.protobuf.Value unset = 3; }";
    let nested = |tag: u8, parts: &[&[u8]]| {
        let body = parts.concat();
        [&[tag, body.len() as u8], &body[..]].concat()
    };
    let entry = |name: &[u8], value: &[u8]| {
        nested(0x0a, &[&nested(0x0a, &[name]), &nested(0x12, &[value])])
    };
    let list = nested(
        0x32,
        &[&nested(0x0a, &[&[0x20, 0]]), &nested(0x0a, &[&[0x08, 0]])],
    );
    let full = nested(
        0x0a,
        &[&entry(b"a", &nested(0x1a, &[b"x"])), &entry(b"b", &list)],
    );
    assert_eq!(
        value_of(&protobuf(schema, &[full, nested(0x12, &[])].concat())),
        r#"{"full":"{\"a\":\"x\",\"b\":[false,null]}","empty":"{}","unset":null}"#
    );
}

#[test]
fn every_file_that_confluent_builds_in_can_be_imported() {
    let google = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng money month \
        phone_number postal_address quaternion timeofday";
    let mut schema =
        "syntax = 'proto3'; import 'confluent/meta.proto'; import 'confluent/type/decimal.proto';
        import 'confluent/type/variant.proto';"
            .to_owned();
    for file in google.split(' ') {
        schema += &format!("import 'google/type/{file}.proto';");
    }
    schema += "message M { google.type.Money price = 1 [(confluent.field_meta) = { rules: [{ expr: 'true' }] }]; }";
    assert_eq!(
        value_of(&protobuf(
            &schema,
            &[0x0a, 9, 0x0a, 3, b'E', b'U', b'R', 0x10, 12, 0x18, 5]
        )),
        r#"{"price":{"currency_code":"EUR","units":12,"nanos":5}}"#
    );
}

#[test]
fn an_edition_is_read_by_its_features_as_written_and_as_confluent_keeps_it() {
    let written = r#"// A comment; with a { brace
        edition = "2023";
        import "google/protobuf/java_features.proto";
        option features.field_presence = IMPLICIT;
        option features.(pb.java).legacy_closed_enum = false;
        message M {
            reserved old;
            int32 zero = 1;
            int32 absent = 2 [features.field_presence = EXPLICIT];
            double declared = 3 [features = { field_presence: EXPLICIT }, default = -2.5e-1];
            Inner inner = 4 [features.message_encoding = DELIMITED];
            repeated int32 packed = 5;
            map<string, E> labels = 6;
            oneof choice { string word = 7; }
            message Inner { E e = 1; };
        }
        enum E { option features.enum_type = OPEN; NONE = 0; ONE = 1; }"#;
    let kept = "option features = { field_presence: IMPLICIT };
        message M {
            optional int32 zero = 1;
            optional int32 absent = 2 [features = { field_presence: EXPLICIT }];
            optional double declared = 3 [default = -0.25, features = { field_presence: EXPLICIT }];
            optional Inner inner = 4 [features = { message_encoding: DELIMITED }];
            repeated int32 packed = 5;
            map<string, E> labels = 6;
            oneof choice { string word = 7; }
            message Inner { optional E e = 1; }
        }
        enum E { NONE = 0; ONE = 1; }";
    for schema in [written, kept] {
        assert_eq!(
            value_of(&protobuf(schema, &[0x23, 0x24, 0x2a, 2, 1, 2])),
            r#"{"zero":0,"absent":null,"declared":-0.25,"inner":{"e":"NONE"},"packed":[1,2],"labels":{},"word":null}"#
        );
    }
    let plain = "edition = '2024'; export message M { int32 absent = 1; }";
    assert_eq!(value_of(&protobuf(plain, &[])), r#"{"absent":null}"#);
}
