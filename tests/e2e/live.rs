//! Real MySQL and PostgreSQL, through Debezium in Kafka Connect and real Kafka, into an empty database.

use std::collections::BTreeSet;
use std::fmt::Write;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::eventually;
use wasmhouse_tests::process::{Running, Server, Signal};
use wasmhouse_tests::sources::{self, Database, Dialect};

#[derive(Clone, Copy)]
enum Kind {
    Integer,
    Text,
    Money,
    Wall,
    Instant,
    Day,
    Clock,
    Bytes,
}

impl Kind {
    fn declared(self, dialect: Dialect) -> &'static str {
        let names = match self {
            Self::Integer => ["BIGINT", "bigint"],
            Self::Text => ["VARCHAR(100)", "text"],
            Self::Money => ["DECIMAL(30, 4)", "numeric(30, 4)"],
            Self::Wall => ["DATETIME(6)", "timestamp"],
            Self::Instant => ["TIMESTAMP(6) NULL", "timestamptz"],
            Self::Day => ["DATE", "date"],
            Self::Clock => ["TIME(6)", "time"],
            Self::Bytes => ["VARBINARY(20)", "bytea"],
        };
        names[dialect as usize]
    }

    fn random(self, dialect: Dialect, random: &mut fastrand::Rng) -> String {
        let day = |random: &mut fastrand::Rng, years| {
            format!(
                "{}-{:02}-{:02}",
                random.u32(years),
                random.u8(1..13),
                random.u8(1..29)
            )
        };
        let clock = format!(
            "{:02}:{:02}:{:02}.{:06}",
            random.u8(..24),
            random.u8(..60),
            random.u8(..60),
            random.u32(..1_000_000)
        );
        match self {
            _ if random.u8(..8) == 0 => "NULL".into(),
            Self::Integer => random.i64(..).to_string(),
            Self::Text => {
                let letters = (0..random.usize(..12)).map(|_| {
                    random
                        .choice(["a", "Z", " ", "''", "\"", "é", "한", "🙂", "\n", "%"])
                        .unwrap()
                });
                format!("'{}'", letters.collect::<String>())
            }
            Self::Money => format!(
                "{}{:06}.{:04}",
                random.i64(..),
                random.u32(..1_000_000),
                random.u16(..10_000)
            ),
            Self::Wall => format!("'{} {clock}'", day(random, 1900..2260)),
            Self::Instant => format!("'{} {clock}'", day(random, 1990..2037)),
            Self::Day => format!("'{}'", day(random, 1900..2299)),
            Self::Clock => format!("'{clock}'"),
            Self::Bytes if dialect == Dialect::MySql => format!("x'{:016x}'", random.u64(..)),
            Self::Bytes => format!("'\\x{:016x}'", random.u64(..)),
        }
    }

    /// The same text for a value in MySQL, in PostgreSQL and in ClickHouse.
    fn shown(self, column: &str, system: usize) -> String {
        let time = "to_char(@, 'YYYY-MM-DD HH24:MI:SS.US')";
        let forms = match self {
            Self::Integer | Self::Day => ["CAST(@ AS CHAR)", "@::text", "toString(@)"],
            Self::Text => [
                "HEX(@)",
                "upper(encode(convert_to(@, 'UTF8'), 'hex'))",
                "hex(@)",
            ],
            Self::Money => [
                "CAST(@ AS CHAR)",
                "@::text",
                "toDecimalString(toDecimal128(toString(@), 4), 4)",
            ],
            Self::Wall => ["CAST(@ AS CHAR)", time, "substring(toString(@), 1, 26)"],
            Self::Instant => [
                "CAST(CONVERT_TZ(@, '+09:00', '+00:00') AS CHAR)",
                time,
                "substring(toString(@), 1, 26)",
            ],
            Self::Clock => [
                "CAST(@ AS CHAR)",
                "to_char(@, 'HH24:MI:SS.US')",
                "substring(toString(@), 1, 15)",
            ],
            Self::Bytes => ["HEX(@)", "upper(encode(@, 'hex'))", "hex(@)"],
        };
        format!("coalesce({}, 'null')", forms[system].replace('@', column))
    }
}

/// A table `items` with the key (id, line), and the changes to it.
struct Workload<'a> {
    database: &'a Database,
    columns: Vec<(String, Kind)>,
    keys: BTreeSet<(u32, u8)>,
    random: fastrand::Rng,
}

impl<'a> Workload<'a> {
    fn new(database: &'a Database) -> Self {
        let kinds = [
            Kind::Integer,
            Kind::Text,
            Kind::Money,
            Kind::Wall,
            Kind::Instant,
            Kind::Day,
            Kind::Clock,
            Kind::Bytes,
        ];
        let columns: Vec<_> = kinds
            .iter()
            .enumerate()
            .map(|(at, kind)| (format!("c{at}"), *kind))
            .collect();
        let declared: String = columns
            .iter()
            .map(|(name, kind)| format!("{name} {}, ", kind.declared(database.dialect)))
            .collect();
        database.sql(&format!(
            "CREATE TABLE items (id INT, line SMALLINT, {declared} PRIMARY KEY (id, line));"
        ));
        Self {
            database,
            columns,
            keys: BTreeSet::new(),
            random: fastrand::Rng::with_seed(3 + database.dialect as u64),
        }
    }

    fn change(&mut self, statements: usize) {
        let mut script = String::from("BEGIN;\n");
        let dialect = self.database.dialect;
        let random = &mut self.random;
        for _ in 0..statements {
            let key = (random.u32(..150), random.u8(..2));
            let other = (random.u32(..150), random.u8(..2));
            let place = format!("WHERE id = {} AND line = {}", key.0, key.1);
            let (column, kind) = random.choice(&self.columns).unwrap();
            let _ = match (self.keys.insert(key), random.u8(..10)) {
                (true, _) => {
                    let values: String = self
                        .columns
                        .iter()
                        .map(|(_, kind)| format!(", {}", kind.random(dialect, random)))
                        .collect();
                    writeln!(
                        script,
                        "INSERT INTO items VALUES ({}, {}{values});",
                        key.0, key.1
                    )
                }
                (_, 0..2) if self.keys.remove(&key) => {
                    writeln!(script, "DELETE FROM items {place};")
                }
                (_, 2..4) if self.keys.insert(other) && self.keys.remove(&key) => {
                    writeln!(
                        script,
                        "UPDATE items SET id = {}, line = {} {place};",
                        other.0, other.1
                    )
                }
                (_, 4) => writeln!(
                    script,
                    "UPDATE items SET {column} = {} WHERE id % 40 = {}; COMMIT; BEGIN;",
                    kind.random(dialect, random),
                    key.0
                ),
                _ => writeln!(
                    script,
                    "UPDATE items SET {column} = {} {place};",
                    kind.random(dialect, random)
                ),
            };
        }
        self.database.sql(&(script + "COMMIT;"));
    }

    fn add_column(&mut self, kind: Kind) {
        let name = format!("c{}", self.columns.len());
        self.database.sql(&format!(
            "ALTER TABLE items ADD COLUMN {name} {};",
            kind.declared(self.database.dialect)
        ));
        self.columns.push((name, kind));
    }

    #[track_caller]
    fn await_mirror(&self, case: &Case, table: &str, running: &Running, connect: &Server) {
        let query = |system: usize, from: &str| {
            let columns = self
                .columns
                .iter()
                .map(|(name, kind)| format!(", '|', {}", kind.shown(name, system)));
            format!(
                "SELECT concat(id, '|', line{}) FROM {from} ORDER BY id, line",
                columns.collect::<String>()
            )
        };
        let truth = self
            .database
            .sql(&(query(self.database.dialect as usize, "items") + ";"));
        let mirror = || {
            case.server
                .try_query(&case.name, &query(2, &format!("{table} FINAL")))
                .unwrap_or_else(|error| error)
        };
        assert_eq!(truth.lines().count(), self.keys.len());
        if !eventually(|| mirror() == truth) {
            let mirror = mirror();
            let log = std::fs::read_to_string(&connect.log).unwrap();
            let first = mirror
                .lines()
                .zip(truth.lines())
                .find(|(ours, theirs)| ours != theirs);
            panic!(
                "{table} differs from its source: {first:#?}\n{}\n{log}",
                running.log()
            );
        }
    }
}

#[test]
fn the_mirror_equals_mysql_and_postgresql_under_random_changes() {
    let case = Case::default();
    let databases = [Database::mysql(), Database::postgres()];
    let mut workloads = databases.each_ref().map(Workload::new);
    for workload in &mut workloads {
        workload.change(200);
    }
    // Each is a table's name, its source, and its connector's modes.
    let mirrors = [
        ("my", 0, ""),
        (
            "my_iso",
            0,
            "time.precision.mode=isostring\ndecimal.handling.mode=string",
        ),
        ("pg", 1, ""),
        ("pg_nanos", 1, "time.precision.mode=nanoseconds"),
        ("pg_parts", 1, "time.precision.mode=structured"),
    ];
    let connect = sources::connect(&mirrors.map(|(name, source, modes)| {
        databases[source].connector(&format!("{}.{name}", case.name), modes)
    }));
    case.configure_kafka(&format!(
        "kafka.properties = {{ 'session.timeout.ms' = 3000 }}\n[[route]]\ntopic = '^{}\\.(\\w+)\\.(?:shop|public)\\.items$'\ntable = '$1'",
        case.name
    ));
    let mut running = case.start(&["run"]);
    for added in [None, Some(Kind::Money), Some(Kind::Wall), Some(Kind::Text)] {
        if let Some(kind) = added {
            for workload in &mut workloads {
                workload.change(300);
                workload.add_column(kind);
                workload.change(300);
            }
            running.signal(Signal::KILL);
            running = case.start(&["run"]);
        }
        for (name, source, _) in &mirrors {
            workloads[*source].await_mirror(&case, name, &running, &connect);
        }
    }
    assert_eq!(case.dead_letters(), [""; 0]);
}
