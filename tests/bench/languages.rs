//! What masking one field of `orders` costs in each language, and whether its memory stays flat.

use crate::orders::{self, Form};
use crate::statistics::spread;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{BASE64_ROUTE, ORDERS};
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::guests::{self, LANGUAGES};

/// What the host says that the plugin took.
struct Took {
    microseconds: f64,
    mebibytes: f64,
}

pub fn measure(server: &ClickHouse, records: usize, runs: usize) {
    let cases = [records / 10, records].map(|records| {
        let case = Case::on(server.http.clone());
        let alive = orders::produce(&case.topic("orders", 8), Form::Schema, records).alive;
        case.configure_kafka(&format!(
            "batch.max_wait = '1s'\n{BASE64_ROUTE}[[plugin]]\nuse = 'plugin.wasm'"
        ));
        (case, alive)
    });
    println!(
        "\n| Language | File, KiB | CPU, µs a record | Memory after a tenth, MiB | At the end, MiB | Restart, ms |"
    );
    println!("|---|---|---|---|---|---|");
    for language in LANGUAGES {
        let code = guests::built(language, |folder| {
            for file in [
                "src/lib.rs",
                "plugin.go",
                "plugin.py",
                "plugin.js",
                "plugin.c",
            ]
            .map(|name| folder.join(name))
            {
                if let Ok(source) = std::fs::read_to_string(&file) {
                    std::fs::write(file, source.replace("email", "address")).unwrap();
                }
            }
        });
        for (case, _) in &cases {
            case.write("plugin.wasm", &code);
        }
        let tenth = run(&cases[0]);
        let whole: Vec<_> = (0..runs).map(|_| run(&cases[1])).collect();
        println!(
            "| {language} | {} | {} | {:.1} | {:.1} | {} |",
            code.len() / 1024,
            spread(whole.iter().map(|took| took.microseconds).collect(), 2),
            tenth.mebibytes,
            whole.iter().map(|took| took.mebibytes).fold(0.0, f64::max),
            spread((0..5).map(|_| restart(&cases[0].0)).collect(), 0),
        );
    }
}

fn run((case, alive): &(Case, usize)) -> Took {
    case.sql("DROP TABLE IF EXISTS orders SYNC");
    case.sql(ORDERS);
    let group = format!("{}-{}", case.name, fastrand::u32(..));
    let output = case
        .command(&["run", "--until-end", "--group", &group])
        .env("WASMHOUSE_LOG", "info")
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    assert_eq!(
        case.sql("SELECT count(), any(address), uniqExact(address) FROM orders FINAL"),
        format!("{alive}\t***\t1")
    );
    // A restart would hide a leak.
    let line = log
        .lines()
        .find(|line| line.ends_with("of memory, 0 restarts"))
        .expect(&log);
    let before = |unit: &str| {
        line.split_once(unit)
            .unwrap()
            .0
            .rsplit(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    Took {
        microseconds: before(" µs"),
        mebibytes: before(" MiB"),
    }
}

/// The milliseconds in which a new process loads the chain, reaches ClickHouse, finds no records, and ends.
fn restart(case: &Case) -> f64 {
    let mut command = case.command(&["run", "--input", case.write_events(&[])]);
    let started = std::time::Instant::now();
    assert!(command.output().unwrap().status.success());
    started.elapsed().as_secs_f64() * 1000.0
}
