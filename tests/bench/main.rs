//! The benchmarks, on real Kafka and real ClickHouse. docs/performance.md has their figures.

mod avro;
mod chaos;
mod chart;
mod connect;
mod engine;
mod growth;
mod languages;
mod latency;
mod orders;
mod peers;
mod stall;
mod swaps;
mod usage;

use orders::Form;
use std::path::PathBuf;
use wasmhouse_tests::clickhouse::ClickHouse;
use wasmhouse_tests::release::Release;

const USAGE: &str = "\
cargo xtask bench [OPTION VALUE]…
  --only peers          or latency, growth, swaps, languages, stall, chaos, cluster-chaos; several with commas
  --release 26.7        of ClickHouse, as one node; or 25.8 or 24.8. The chaos runs have their own.
  --baseline FILE       another wasmhouse, to run among the peers as `baseline`
  --faults 200          in a chaos run
  --records 2000000
  --runs 3
  --forms plain,schema,avro
  --partitions 8,1,100  the peers run on 8
  --connector FOLDER    the jars of ClickHouse's sink connector; without it Kafka Connect is left out
  --contender NAME      just this one; give it again for more
  --chart FILE          an SVG to write";

struct Options {
    only: String,
    release: Release,
    baseline: Option<PathBuf>,
    faults: usize,
    records: usize,
    runs: usize,
    forms: Vec<Form>,
    partitions: Vec<i32>,
    connector: Option<PathBuf>,
    contenders: Vec<String>,
    chart: Option<PathBuf>,
}

fn options() -> Option<Options> {
    let forms = [Form::Plain, Form::Schema, Form::Avro];
    let (connector, contenders, chart, partitions) =
        (None, Vec::new(), None, vec![peers::USUAL, 1, 100]);
    let mut options = Options {
        only: "peers".into(),
        release: Release::V26_7,
        baseline: None,
        faults: 200,
        records: 2_000_000,
        runs: 3,
        forms: forms.into(),
        partitions,
        connector,
        contenders,
        chart,
    };
    // Cargo runs a benchmark in its package's folder.
    let path = |text: String| {
        Some(
            PathBuf::from(env!("CARGO_MANIFEST_DIR"))
                .join("..")
                .join(text),
        )
    };
    let mut arguments = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench");
    while let Some(flag) = arguments.next() {
        let value = arguments.next()?;
        match flag.as_str() {
            "--only" => options.only = value,
            "--release" => options.release = Release::named(&value)?,
            "--baseline" => options.baseline = path(value),
            "--faults" => options.faults = value.parse().ok()?,
            "--records" => options.records = value.parse().ok()?,
            "--runs" => options.runs = value.parse().ok().filter(|&runs| runs > 0)?,
            "--forms" => {
                options.forms = value
                    .split(',')
                    .map(|name| forms.into_iter().find(|it| it.name() == name))
                    .collect::<Option<_>>()?
            }
            "--partitions" => {
                options.partitions = value
                    .split(',')
                    .map(|count| count.parse().ok())
                    .collect::<Option<_>>()?
            }
            "--connector" => options.connector = path(value),
            "--contender" => options.contenders.push(value),
            "--chart" => options.chart = path(value),
            _ => return None,
        }
    }
    Some(options)
}

fn main() {
    let Some(options) = options() else {
        return eprintln!("{USAGE}");
    };
    let server = std::cell::LazyCell::new(|| ClickHouse::of_release(options.release));
    for name in options.only.split(',') {
        match name {
            "peers" => peers::measure(&server, &options),
            "latency" => latency::measure(&server, options.runs),
            "growth" => growth::measure(&server),
            "swaps" => swaps::measure(&server),
            "languages" => languages::measure(&server, options.records, options.runs),
            "stall" => stall::measure(&server),
            "chaos" => chaos::measure(options.faults),
            "cluster-chaos" => chaos::measure_cluster(options.faults),
            _ => return eprintln!("{USAGE}"),
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn spread(mut values: Vec<f64>, digits: usize) -> String {
    values.sort_by(f64::total_cmp);
    format!(
        "{:.digits$} ({:.digits$}–{:.digits$})",
        values[values.len() / 2],
        values[0],
        values[values.len() - 1]
    )
}
