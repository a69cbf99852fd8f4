//! Seeded random values of every column type go through the encoder and come back unchanged. ClickHouse makes the
//! values and writes their JSON, so nothing that is expected comes from wasmhouse.

use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::proxy::Proxy;

const ROWS: usize = 200;
const EXACT_JSON: &str = "SETTINGS output_format_json_quote_64bit_integers = 0, date_time_output_format = 'iso', \
                          output_format_json_named_tuples_as_objects = 1 FORMAT JSONEachRow";

/// `generateRandom` has values for these.
const GENERATED: [&str; 33] = [
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Int128",
    "Int256",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "UInt128",
    "UInt256",
    "Float32",
    "Float64",
    "Bool",
    "Decimal(9, 2)",
    "Decimal(18, 18)",
    "Decimal(38, 0)",
    "Decimal(76, 30)",
    "String",
    "UUID",
    "IPv4",
    "IPv6",
    "Enum8('a' = -128, 'it\\'s, (b)' = 5)",
    "Enum16('x' = -300, 'y' = 32767)",
    "Date",
    "Date32",
    "DateTime",
    "DateTime('Asia/Seoul')",
    "DateTime64(0)",
    "DateTime64(3, 'America/Chicago')",
    "DateTime64(6, 'UTC')",
    "DateTime64(9)",
];

/// So many of the first of the types below can go in the Native format.
const NATIVE: usize = 8;

/// Types with an expression for their values, from the random `n`, `f`, `s` and `a`.
const COMPUTED: [(&str, &str); 20] = [
    ("String", "concat(s, char(n % 128), ['é', '한', '🙂', '\\\\'][n % 4 + 1])"),
    ("FixedString(5)", "leftPad(left(s, 5), 5, 'x')"),
    ("LowCardinality(Nullable(String))", "nullIf(left(s, 1), 'a')"),
    ("Array(LowCardinality(String))", "arrayMap(it -> toString(it % 3), a)"),
    ("FixedString(40)", "leftPad(s, 40, 'x')"),
    ("BFloat16", "toBFloat16(toInt16(n) / 7)"),
    ("Time", "toTime(toInt32(n) % 3600000)"),
    ("Time64(6)", "toTime64(toDecimal64(toInt32(n), 6) / 1000, 6)"),
    ("SimpleAggregateFunction(max, UInt64)", "n"),
    ("Array(Array(Nullable(Int16)))", "[arrayMap(it -> nullIf(it, 0), a), []]"),
    ("JSON", "toJSONString(map('n', map(concat('k', toString(n % 5)), toInt32(n))))"),
    (
        "Variant(Array(Int16), String, UInt64)",
        "multiIf(n % 4 = 0, n::@, n % 4 = 1, concat('s', s)::@, n % 4 = 2, a::@, NULL)",
    ),
    ("Dynamic", "multiIf(n % 4 = 0, n::@, n % 4 = 1, concat('s', s)::@, n % 4 = 2, (n % 8 = 2)::Bool::@, NULL)"),
    ("Point", "(f, -f)"),
    ("Ring", "arrayMap(it -> (f, toFloat64(it)), a)"),
    ("LineString", "arrayMap(it -> (f, toFloat64(it)), a)"),
    ("MultiLineString", "[arrayMap(it -> (f, toFloat64(it)), a), []]"),
    ("Polygon", "[arrayMap(it -> (f, toFloat64(it)), a)]"),
    ("MultiPolygon", "[[arrayMap(it -> (f, toFloat64(it)), a)], []]"),
    ("Map(Int16, Array(String))", "mapFromArrays(arrayDistinct(a), arrayMap(it -> [s], arrayDistinct(a)))"),
];

/// Gives whether the rows went in the Native format. A table with a view gets none in it.
fn round_trip(types: &[String], select: &str, has_view: bool) -> bool {
    let case = Case::default();
    let columns: Vec<_> = types.iter().enumerate().map(|(at, kind)| format!("c{at} {kind}")).collect();
    case.sql(&format!("CREATE TABLE source (id UInt64, {}) ENGINE = Memory", columns.join(", ")));
    case.sql("CREATE TABLE t AS source");
    case.sql(&format!("INSERT INTO source SELECT rowNumberInAllBlocks(), {select} LIMIT {ROWS}"));
    case.write("rows.jsonl", case.sql(&format!("SELECT * FROM source {EXACT_JSON}")));
    if has_view {
        case.sql("CREATE MATERIALIZED VIEW view ENGINE = Null AS SELECT id FROM t");
    }
    let proxy = Proxy::to(&case.server);
    case.run(&["run", "--clickhouse", &proxy.url, "--input", "rows.jsonl", "--topic", "t"]).ok();
    assert_eq!(case.dead_letters().first(), None);
    let [sent, stored] = ["source", "t"].map(|table| case.sql(&format!("SELECT * FROM {table} ORDER BY id")));
    assert_eq!(stored.lines().count(), ROWS);
    for (sent, stored) in sent.lines().zip(stored.lines()) {
        for ((sent, stored), kind) in sent.split('\t').zip(stored.split('\t')).skip(1).zip(types) {
            assert_eq!(stored, sent, "{kind}");
        }
    }
    proxy.count("FORMAT Native") > 0
}

#[test]
fn scalars_come_back_unchanged_alone_and_inside_containers() {
    let as_rows = ["@", "Nullable(@)", "Array(@)", "Map(String, Nullable(@))", "Tuple(`a b` @, c Array(@))"];
    let as_columns = ["@", "Nullable(@)", "Array(@)", "Array(Nullable(@))"];
    let all = as_rows.iter().map(|it| (it, false)).chain(as_columns.iter().map(|it| (it, true)));
    for (seed, (wrapper, is_native)) in all.enumerate() {
        let types = GENERATED.map(|kind| wrapper.replace('@', kind));
        let structure: Vec<_> = types.iter().enumerate().map(|(at, kind)| format!("c{at} {kind}")).collect();
        let select = format!("* FROM generateRandom($${}$$, {seed}, 60, 3)", structure.join(", "));
        assert_eq!(round_trip(&types, &select, !is_native), is_native, "{wrapper}");
    }
}

#[test]
fn the_other_types_come_back_unchanged() {
    let random = "(SELECT * REPLACE toInt32(f) / 7 AS f FROM generateRandom('n UInt64, f Int32, s String, a Array(Int16)', 1, 20, 4))";
    for (computed, is_native) in [(&COMPUTED[..], false), (&COMPUTED[..NATIVE], true)] {
        let (types, values): (Vec<_>, Vec<_>) =
            computed.iter().map(|(kind, values)| (kind.to_string(), values.replace('@', kind))).unzip();
        assert_eq!(round_trip(&types, &format!("{} FROM {random}", values.join(", ")), false), is_native);
    }
}

/// One more than a number in decimal digits.
fn next(digits: &str) -> String {
    match digits.strip_suffix('9') {
        Some(rest) => format!("{}0", if rest.is_empty() { "1".into() } else { next(rest) }),
        None => format!("{}{}", &digits[..digits.len() - 1], char::from(digits.as_bytes()[digits.len() - 1] + 1)),
    }
}

#[test]
fn the_ends_of_each_range_fit_and_all_beyond_them_is_refused() {
    let (case, mut random) = (Case::default(), fastrand::Rng::with_seed(4));
    // Each type with the JSON of its ends, and of values beyond them.
    let mut cases: Vec<(String, [String; 2], Vec<String>)> = Vec::new();
    for bits in [8, 16, 32, 64, 128, 256] {
        let top = case.sql(&format!("SELECT bitNot(toUInt{bits}(0)), bitShiftRight(bitNot(toUInt{bits}(0)), 1)"));
        let (unsigned, signed) = top.split_once('\t').unwrap();
        cases.push((format!("UInt{bits}"), ["0".into(), unsigned.into()], vec!["-1".into(), next(unsigned)]));
        cases.push((
            format!("Int{bits}"),
            [format!("-{}", next(signed)), signed.into()],
            vec![format!("-{}", next(&next(signed))), next(signed)],
        ));
    }
    for precision in [2, 9, 10, 18, 19, 38, 39, 76] {
        let scale = random.usize(1..precision);
        let (whole, fraction) = ("9".repeat(precision - scale), "9".repeat(scale));
        let beyond = vec![next(&whole), format!("-{}", next(&whole)), format!("0.{fraction}1")];
        cases.push((
            format!("Decimal({precision}, {scale})"),
            [format!("-{whole}.{fraction}"), format!("{whole}.{fraction}")],
            beyond,
        ));
    }
    for (_, _, beyond) in &mut cases {
        let further: Vec<_> =
            (0..10).map(|_| format!("{}{}", random.choice(&beyond[..2]).unwrap(), random.u64(..))).collect();
        beyond.extend(further);
    }
    for (kind, ends, beyond) in [
        ("Date", ["1970-01-01", "2149-06-06"], ["1969-12-31", "2149-06-07"]),
        ("Date32", ["0000-01-01", "9999-12-31"], ["-0001-12-31", "+10000-01-01"]),
        (
            "DateTime('UTC')",
            ["1970-01-01 00:00:00", "2106-02-07 06:28:15"],
            ["1969-12-31 23:59:59", "2106-02-07 06:28:16"],
        ),
        (
            "DateTime64(9, 'UTC')",
            ["1900-01-01 00:00:00.000000000", "2262-04-11 23:47:16.854775807"],
            ["1677-01-01 00:00:00", "2262-04-11 23:47:17"],
        ),
        ("Time", ["-999:59:59", "999:59:59"], ["-1000:00:00", "1000:00:00"]),
        ("Float32", ["-3.4028235e38", "3.4028235e38"], ["-3.5e38", "3.5e38"]),
        ("IPv4", ["0.0.0.0", "255.255.255.255"], ["256.0.0.0", "::1"]),
    ] {
        cases.push((kind.into(), ends.map(|end| format!("\"{end}\"")), beyond.map(|it| format!("\"{it}\"")).into()));
    }
    let mut events = Vec::new();
    for (at, (kind, ends, beyond)) in cases.iter().enumerate() {
        case.sql(&format!("CREATE TABLE t{at} (v {kind}) ENGINE = Memory"));
        events.extend(
            ends.iter().chain(beyond).map(|value| Event::of(format!("{{\"v\":{value}}}")).on(&format!("t{at}"))),
        );
    }
    case.load(&events).ok();
    for (at, (kind, ends, beyond)) in cases.iter().enumerate() {
        assert_eq!(case.sql(&format!("SELECT v FROM t{at} ORDER BY v")), ends.join("\n").replace('"', ""), "{kind}");
        assert_eq!(case.count(&format!("wasmhouse_dead_letters WHERE topic = 't{at}'")), beyond.len(), "{kind}");
    }
}
