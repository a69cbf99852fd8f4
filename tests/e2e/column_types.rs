//! Seeded random values of every column type go through the encoder and come back unchanged. ClickHouse makes the
//! values and writes their JSON, so nothing that is expected comes from wasmhouse.

use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::proxy::Proxy;
use wasmhouse_tests::release::Release::{self, V24_8, V25_8, V26_7};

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

/// Types with the first release that has them, and an expression for their values from the random `n`, `f`, `s` and
/// `a`. `@` stands for the type.
const COMPUTED: [(&str, Release, &str); 33] = [
    (
        "String",
        V24_8,
        "concat(s, char(n % 128), ['é', '한', '🙂', '\\\\'][n % 4 + 1])",
    ),
    ("FixedString(5)", V24_8, "leftPad(left(s, 5), 5, 'x')"),
    ("FixedString(40)", V24_8, "leftPad(s, 40, 'x')"),
    (
        "LowCardinality(Nullable(String))",
        V24_8,
        "nullIf(left(s, 1), 'a')",
    ),
    (
        "Array(LowCardinality(String))",
        V24_8,
        "arrayMap(it -> toString(it % 3), a)",
    ),
    // More than 256 distinct values, so that the dictionary's indexes take two bytes.
    (
        "Array(LowCardinality(Nullable(String)))",
        V24_8,
        "arrayMap(it -> if(it % 5 = 0, NULL, toString(it)), arrayConcat(a, arrayMap(x -> -x, a)))",
    ),
    (
        "Map(LowCardinality(String), LowCardinality(Nullable(String)))",
        V24_8,
        "map('k', nullIf(left(s, 1), 'a'), toString(n % 3), s)",
    ),
    (
        "Tuple(x LowCardinality(String), y Array(LowCardinality(String)))",
        V24_8,
        "(left(s, 1), arrayMap(it -> toString(it % 3), a))",
    ),
    (
        "Array(Tuple(x Int16, y LowCardinality(String), z Nullable(String)))",
        V24_8,
        "arrayMap(it -> (it, toString(it % 3), if(it > 0, s, NULL)), a)",
    ),
    ("BFloat16", V25_8, "toBFloat16(toInt16(n) / 7)"),
    ("Time", V25_8, "CAST(toInt32(n) % 3600000, 'Time')"),
    (
        "Time64(6)",
        V25_8,
        "toTime64(toDecimal64(toInt32(n), 6) / 1000, 6)",
    ),
    ("SimpleAggregateFunction(max, UInt64)", V24_8, "n"),
    (
        "Array(Array(Nullable(Int16)))",
        V24_8,
        "[arrayMap(it -> nullIf(it, 0), a), []]",
    ),
    (
        "Map(Int16, Array(String))",
        V24_8,
        "mapFromArrays(arrayDistinct(a), arrayMap(it -> [s], arrayDistinct(a)))",
    ),
    (
        "JSON",
        V25_8,
        "toJSONString(map('n', map(concat('k', toString(n % 5)), toInt32(n))))",
    ),
    (
        "Array(JSON)",
        V25_8,
        "arrayMap(it -> toJSONString(map(concat('k', toString(abs(it) % 3)), it)), a)",
    ),
    (
        "Variant(Array(Int16), String, UInt64)",
        V24_8,
        "multiIf(n % 4 = 0, n::@, n % 4 = 1, concat('s', s)::@, n % 4 = 2, a::@, NULL)",
    ),
    (
        "Variant(Array(LowCardinality(String)), LowCardinality(String), UInt64)",
        V24_8,
        "multiIf(n % 4 = 0, n::@, n % 4 = 1, toLowCardinality(concat('s', left(s, 1)))::@, n % 4 = 2, [s, 'x']::Array(LowCardinality(String))::@, NULL)",
    ),
    (
        "Dynamic",
        V24_8,
        "multiIf(n % 4 = 0, n::@, n % 4 = 1, concat('s', s)::@, n % 4 = 2, (n % 8 = 2)::Bool::@, NULL)",
    ),
    (
        "Dynamic",
        V24_8,
        "multiIf(n % 4 = 0, a::@, n % 4 = 1, map('k', s, 'l', 'x')::@, n % 4 = 2, [a, []]::@, map('k', a)::@)",
    ),
    (
        "Dynamic",
        V24_8,
        "multiIf(n % 4 = 0, f::@, n % 4 = 1, (toInt128(n) * -1000)::@, n % 4 = 2, (toUInt256(n) * n * n * n)::@, (toDecimal256(n, 3) / 8)::@)",
    ),
    (
        "Dynamic(max_types = 1)",
        V24_8,
        "multiIf(n % 4 = 0, n::@, n % 4 = 1, concat('s', s)::@, n % 4 = 2, a::@, NULL)",
    ),
    (
        "Array(Dynamic)",
        V24_8,
        "[n::Dynamic, concat('s', s)::Dynamic, NULL::Dynamic]",
    ),
    ("Point", V24_8, "(f, -f)"),
    ("Ring", V24_8, "arrayMap(it -> (f, toFloat64(it)), a)"),
    ("LineString", V24_8, "arrayMap(it -> (f, toFloat64(it)), a)"),
    (
        "MultiLineString",
        V24_8,
        "[arrayMap(it -> (f, toFloat64(it)), a), []]",
    ),
    ("Polygon", V24_8, "[arrayMap(it -> (f, toFloat64(it)), a)]"),
    (
        "MultiPolygon",
        V24_8,
        "[[arrayMap(it -> (f, toFloat64(it)), a)], []]",
    ),
    (
        "Geometry",
        V26_7,
        "multiIf(n % 3 = 0, (f, -f)::Point::@, n % 3 = 1, [[[(f, 1.5), (2.5, f)]]]::MultiPolygon::@, NULL)",
    ),
    ("QBit(Float32, 3)", V26_7, "[f, -f, 0.5]::Array(Float32)"),
    (
        "QBit(Float64, 9)",
        V26_7,
        "arrayMap(it -> f * it, range(9))",
    ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Table {
    Alone,
    WithView,
}

fn round_trip(types: &[String], select: &str, table: Table) {
    let case = Case::default();
    let columns: Vec<_> = types
        .iter()
        .enumerate()
        .map(|(at, kind)| format!("c{at} {kind}"))
        .collect();
    case.sql(&format!(
        "CREATE TABLE source (id UInt64, {}) ENGINE = Memory",
        columns.join(", ")
    ));
    case.sql("CREATE TABLE t AS source");
    case.sql(&format!(
        "INSERT INTO source SELECT rowNumberInAllBlocks(), {select} LIMIT {ROWS}"
    ));
    case.write(
        "rows.jsonl",
        case.sql(&format!("SELECT * FROM source {EXACT_JSON}")),
    );
    if table == Table::WithView {
        case.sql("CREATE MATERIALIZED VIEW view ENGINE = Null AS SELECT id FROM t");
    }
    let proxy = Proxy::to(&case.server);
    case.run(&[
        "run",
        "--clickhouse",
        &proxy.url,
        "--input",
        "rows.jsonl",
        "--topic",
        "t",
    ])
    .ok();
    assert_eq!(case.dead_letters().first(), None);
    let [sent, stored] =
        ["source", "t"].map(|table| case.sql(&format!("SELECT * FROM {table} ORDER BY id")));
    assert_eq!(stored.lines().count(), ROWS);
    for (sent, stored) in sent.lines().zip(stored.lines()) {
        for ((sent, stored), kind) in sent.split('\t').zip(stored.split('\t')).skip(1).zip(types) {
            assert_eq!(stored, sent, "{kind}");
        }
    }
    let mut inserts = proxy.statements();
    inserts.retain(|statement| statement.contains("INSERT INTO"));
    assert!(
        !inserts.is_empty()
            && inserts
                .iter()
                .all(|insert| insert.contains("FORMAT Native")),
        "{inserts:?}"
    );
}

#[test]
fn scalars_come_back_unchanged_alone_and_inside_containers() {
    let wrappers = [
        ("@", Table::WithView),
        ("Nullable(@)", Table::WithView),
        ("Array(@)", Table::WithView),
        ("Map(String, Nullable(@))", Table::WithView),
        ("Tuple(`a b` @, c Array(@))", Table::WithView),
        ("@", Table::Alone),
        ("Nullable(@)", Table::Alone),
        ("Array(Tuple(a @, b Nullable(@)))", Table::Alone),
        ("Array(Nullable(@))", Table::Alone),
    ];
    for (seed, (wrapper, table)) in wrappers.into_iter().enumerate() {
        let types = GENERATED.map(|kind| wrapper.replace('@', kind));
        let structure: Vec<_> = types
            .iter()
            .enumerate()
            .map(|(at, kind)| format!("c{at} {kind}"))
            .collect();
        let select = format!(
            "* FROM generateRandom($${}$$, {seed}, 60, 3)",
            structure.join(", ")
        );
        round_trip(&types, &select, table);
    }
}

#[test]
fn the_other_types_come_back_unchanged() {
    let random = "(SELECT * REPLACE toInt32(f) / 7 AS f FROM generateRandom('n UInt64, f Int32, s String, a Array(Int16)', 1, 20, 4))";
    let mut types = Vec::new();
    let mut values = Vec::new();
    for (kind, since, expression) in COMPUTED {
        if Release::under_test() >= since {
            types.push(kind.to_owned());
            values.push(expression.replace('@', kind));
        }
    }
    for table in [Table::Alone, Table::WithView] {
        round_trip(
            &types,
            &format!("{} FROM {random}", values.join(", ")),
            table,
        );
    }
}

/// One more than a number in decimal digits.
fn next(digits: &str) -> String {
    match digits.strip_suffix('9') {
        Some(rest) => format!(
            "{}0",
            if rest.is_empty() {
                "1".into()
            } else {
                next(rest)
            }
        ),
        None => format!(
            "{}{}",
            &digits[..digits.len() - 1],
            char::from(digits.as_bytes()[digits.len() - 1] + 1)
        ),
    }
}

#[test]
fn the_ends_of_each_range_fit_and_all_beyond_them_is_refused() {
    let case = Case::default();
    let mut random = fastrand::Rng::with_seed(4);
    // Each type with the JSON of its ends, and of values beyond them.
    let mut cases: Vec<(String, [String; 2], Vec<String>)> = Vec::new();
    for bits in [8, 16, 32, 64, 128, 256] {
        let top = case.sql(&format!(
            "SELECT bitNot(toUInt{bits}(0)), bitShiftRight(bitNot(toUInt{bits}(0)), 1)"
        ));
        let (unsigned, signed) = top.split_once('\t').unwrap();
        cases.push((
            format!("UInt{bits}"),
            ["0".into(), unsigned.into()],
            vec!["-1".into(), next(unsigned)],
        ));
        cases.push((
            format!("Int{bits}"),
            [format!("-{}", next(signed)), signed.into()],
            vec![format!("-{}", next(&next(signed))), next(signed)],
        ));
    }
    for precision in [2, 9, 10, 18, 19, 38, 39, 76] {
        let scale = random.usize(1..precision);
        let whole = "9".repeat(precision - scale);
        let fraction = "9".repeat(scale);
        let beyond = vec![
            next(&whole),
            format!("-{}", next(&whole)),
            format!("0.{fraction}1"),
        ];
        cases.push((
            format!("Decimal({precision}, {scale})"),
            [
                format!("-{whole}.{fraction}"),
                format!("{whole}.{fraction}"),
            ],
            beyond,
        ));
    }
    for (_, _, beyond) in &mut cases {
        let further: Vec<_> = (0..10)
            .map(|_| format!("{}{}", random.choice(&beyond[..2]).unwrap(), random.u64(..)))
            .collect();
        beyond.extend(further);
    }
    let mut textual = vec![
        (
            "Date",
            ["1970-01-01", "2149-06-06"],
            ["1969-12-31", "2149-06-07"],
        ),
        (
            "DateTime('UTC')",
            ["1970-01-01 00:00:00", "2106-02-07 06:28:15"],
            ["1969-12-31 23:59:59", "2106-02-07 06:28:16"],
        ),
        (
            "DateTime64(9, 'UTC')",
            [
                "1900-01-01 00:00:00.000000000",
                "2262-04-11 23:47:16.854775807",
            ],
            ["1677-01-01 00:00:00", "2262-04-11 23:47:17"],
        ),
        (
            "Float32",
            ["-3.4028235e38", "3.4028235e38"],
            ["-3.5e38", "3.5e38"],
        ),
        ("IPv4", ["0.0.0.0", "255.255.255.255"], ["256.0.0.0", "::1"]),
    ];
    if Release::under_test().has_wide_dates() {
        textual.push((
            "Date32",
            ["0000-01-01", "9999-12-31"],
            ["-0001-12-31", "+10000-01-01"],
        ));
    } else {
        textual.push((
            "Date32",
            ["1900-01-01", "2299-12-31"],
            ["1899-12-31", "2300-01-01"],
        ));
        let ends = ["1900-01-01 00:00:00.000", "2299-12-31 23:59:59.999"];
        textual.push((
            "DateTime64(3, 'UTC')",
            ends,
            ["1899-12-31 23:59:59.999", "2300-01-01 00:00:00"],
        ));
    }
    if Release::under_test() >= V25_8 {
        textual.push((
            "Time",
            ["-999:59:59", "999:59:59"],
            ["-1000:00:00", "1000:00:00"],
        ));
    }
    for (kind, ends, beyond) in textual {
        cases.push((
            kind.into(),
            ends.map(|end| format!("\"{end}\"")),
            beyond.map(|value| format!("\"{value}\"")).into(),
        ));
    }
    let mut events = Vec::new();
    for (at, (kind, ends, beyond)) in cases.iter().enumerate() {
        case.sql(&format!("CREATE TABLE t{at} (v {kind}) ENGINE = Memory"));
        events.extend(
            ends.iter()
                .chain(beyond)
                .map(|value| Event::of(format!("{{\"v\":{value}}}")).on(&format!("t{at}"))),
        );
    }
    case.load(&events).ok();
    for (at, (kind, ends, beyond)) in cases.iter().enumerate() {
        assert_eq!(
            case.sql(&format!("SELECT v FROM t{at} ORDER BY v")),
            ends.join("\n").replace('"', ""),
            "{kind}"
        );
        assert_eq!(
            case.count(&format!("wasmhouse_dead_letters WHERE topic = 't{at}'")),
            beyond.len(),
            "{kind}"
        );
    }
}
