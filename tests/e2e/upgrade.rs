//! A batch that the first release committed, and perhaps sent, is stored once after the upgrade.

use crate::exactly_once::{ONCE, WINDOW};
use std::io::{Read, Write};
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::release::Release;
use wasmhouse_tests::{assert_mentions, kafka};

const TABLE: &str =
    "(id Int32, twice Int32 DEFAULT 2 * id, fixed Int32 DEFAULT 7, tags Map(String, Int8))";
/// They leave out different columns, so today they would make several blocks.
const RECORDS: [&str; 3] = [
    r#"{"id":1}"#,
    r#"{"id":2,"twice":0}"#,
    r#"{"id":3,"fixed":0,"tags":{"a":1}}"#,
];

// What the release of outbox format 2 staged and committed for those records, in a database of this name.
const DATABASE: &str = "test_2b9be99457b5";
const BATCH: &str = "bbf38d0fbe000fdaf020d5cbb577af0b";
const PARCEL: &str = "04224D1870508490000000F82111746573745F32623962653939343537623501743904026964057477696365056669\
    786564047461677305496E7433320600FD05114D617028537472696E672C20496E74382901134F00F2212E7400000000EACB1449341767DD\
    030000BFA8A9BBAB340109000100010D000100011000010000000101000000020000020053010000000308007000000001016101D785E950\
    00000000";
const PARTITIONS: &str = "13746573745F3262396265393934353762352E7400000000";
const METADATA: &str =
    r#"{"wasmhouse":1,"high_mark_ms":1798373528639,"batch":"bbf38d0fbe000fdaf020d5cbb577af0b"}"#;
const OUTBOX: &str = "CREATE TABLE wasmhouse_outbox (owner String, batch String, entry String, body String CODEC(NONE), \
    staged DateTime('UTC') DEFAULT now()) ENGINE = MergeTree PARTITION BY batch ORDER BY entry \
    SETTINGS old_parts_lifetime = 5 COMMENT 'wasmhouse outbox, format 2'";
/// The body of the insert with which it applied them.
const SENT: &[u8] =
    b"\x04\x02id\x05twice\x05fixed\x04tags\x05Int32\x05Int32\x05Int32\x11Map(String, Int8)\
    \0\x01\0\0\0\x01\x01\0\0\
    \0\x02\0\0\0\0\0\0\0\0\x01\0\0\
    \0\x03\0\0\0\x01\0\0\0\0\0\0\x01\x01a\x01";

fn unhex(hex: &str) -> Vec<u8> {
    (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
        .collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}

/// Every case's name is as long as the one in the frozen bytes.
fn for_case(case: &Case, frozen: &[u8]) -> Vec<u8> {
    unhex(&hex(frozen).replace(&hex(DATABASE.as_bytes()), &hex(case.name.as_bytes())))
}

/// Leaves Kafka and ClickHouse as that release did when it was stopped after its commit.
fn committed_by_the_first_release() -> Case {
    let case = Case::with_table(&format!("{TABLE} ENGINE = MergeTree ORDER BY id {WINDOW}"));
    let topic = case.topic("t", 1);
    kafka::produce(&topic, RECORDS.map(Event::of));
    let mut parcel = Vec::new();
    lz4_flex::frame::FrameDecoder::new(&unhex(PARCEL)[..])
        .read_to_end(&mut parcel)
        .unwrap();
    assert!(
        hex(&parcel).ends_with(&hex(&SENT[57..])),
        "the insert has the parcel's rows"
    );
    let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
    frame.write_all(&for_case(&case, &parcel)).unwrap();
    case.sql(OUTBOX);
    case.sql(&format!(
        "INSERT INTO wasmhouse_outbox (owner, batch, entry, body) \
         SELECT 'earlier', '{BATCH}', arrayJoin(['parcel 000000 lz4', 'partitions']) AS entry, \
         unhex(if(entry = 'partitions', '{}', '{}'))",
        hex(&for_case(&case, &unhex(PARTITIONS))),
        hex(&frame.finish().unwrap()),
    ));
    kafka::reset_offset(&case.name, &topic, 3, METADATA);
    case.configure_kafka(ONCE);
    case
}

fn assert_finishes(case: &Case) {
    assert_mentions(
        &case.run(&["run", "--until-end"]).ok().log,
        &[&format!("finishing the batch {BATCH}")],
    );
    assert_eq!(
        case.sql("SELECT * FROM t ORDER BY id"),
        "1\t2\t7\t{}\n2\t0\t7\t{}\n3\t6\t0\t{'a':1}"
    );
    assert_eq!(case.sql("SELECT count() FROM wasmhouse_outbox"), "0");
}

#[test]
fn a_batch_that_the_first_release_staged_is_stored() {
    assert_finishes(&committed_by_the_first_release());
}

#[test]
fn a_batch_that_the_first_release_sent_is_not_stored_again() {
    for alteration in ["MODIFY COMMENT 'none'", "MODIFY COLUMN twice Int64"] {
        let case = committed_by_the_first_release();
        let statement =
            "INSERT INTO t (id, twice, fixed, tags) FORMAT RowBinaryWithNamesAndTypesAndDefaults";
        let sent = ureq::post(&case.server.url)
            .query_pairs([
                ("database", case.name.as_str()),
                ("query", statement),
                ("async_insert", "0"),
            ])
            .query(
                "insert_deduplication_token",
                format!("wasmhouse-{BATCH}-0-0..3"),
            )
            .send(SENT);
        // The long-term releases lack that format, so there the batch stayed in the outbox.
        assert_eq!(
            sent.is_ok(),
            Release::under_test() == Release::V26_7,
            "{sent:?}"
        );
        case.sql(&format!("ALTER TABLE t {alteration}"));
        assert_finishes(&case);
    }
}
