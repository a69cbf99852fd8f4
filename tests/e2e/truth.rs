//! Compares a table in ClickHouse with what the source database answered, cell for cell.

use serde_json::{Map, Value};
use std::collections::BTreeMap;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc;

pub type Row = Map<String, Value>;

pub struct Source {
    pub table: String,
    pub topic: String,
    pub key: Vec<String>,
    /// Names and source types.
    pub columns: Vec<(String, String)>,
    pub truth: Vec<Row>,
}

pub fn sources(scenario: &str) -> Vec<Source> {
    let tables: Row =
        serde_json::from_str(&cdc::read(&format!("{scenario}/columns.json"))).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let source = |(table, about): (String, Value)| Source {
        topic: text(&about["topic"]),
        key: about["primary_key"]
            .as_array()
            .unwrap()
            .iter()
            .map(text)
            .collect(),
        columns: about["columns"]
            .as_array()
            .unwrap()
            .iter()
            .map(|column| (text(&column["name"]), text(&column["type"]).to_lowercase()))
            .collect(),
        truth: rows(cdc::json_lines(&cdc::read(&format!(
            "{scenario}/truth.{table}.jsonl"
        )))),
        table,
    };
    tables.into_iter().map(source).collect()
}

fn rows(values: Vec<Value>) -> Vec<Row> {
    values
        .into_iter()
        .map(|row| row.as_object().unwrap().clone())
        .collect()
}

pub fn is_binary(kind: &str) -> bool {
    [
        "binary",
        "blob",
        "bytea",
        "geometry",
        "point",
        "polygon",
        "linestring",
    ]
    .iter()
    .any(|word| kind.contains(word))
}

/// One spelling for each value of a source type.
pub fn canonical(kind: &str, value: &Value) -> Value {
    let text = match value {
        // An Array column cannot be NULL.
        Value::Null if kind.ends_with("[]") => return Value::Array(Vec::new()),
        Value::Null => return Value::Null,
        Value::Array(items) => {
            return items
                .iter()
                .map(|item| canonical(kind.trim_end_matches("[]"), item))
                .collect();
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let is = |starts: &[&str]| starts.iter().any(|start| kind.starts_with(start));
    let without_zeros = |text: &str| {
        if text.contains('.') {
            text.trim_end_matches('0').trim_end_matches('.')
        } else {
            text
        }
        .to_owned()
    };
    match text.as_str() {
        _ if is(&["json", "hstore"]) && serde_json::from_str::<Value>(&text).is_ok() => {
            serde_json::from_str(&text).unwrap()
        }
        _ if kind == "float" || kind == "real" => {
            format!("{:?}", text.parse::<f32>().unwrap()).into()
        }
        _ if is(&["double"]) => format!("{:?}", text.parse::<f64>().unwrap()).into(),
        _ if is(&["decimal", "numeric", "money", "datetime", "time"]) => {
            without_zeros(text.trim_end_matches('Z')).into()
        }
        _ if is_binary(kind) && !text.starts_with('(') => text.to_uppercase().into(),
        // Debezium sends a varying bit string as a number.
        _ if is(&["bit varying", "varbit"]) => text.trim_start_matches('0').into(),
        _ if is(&["interval"]) && text.starts_with('P') => microseconds(&text).to_string().into(),
        "true" if is(&["tinyint(1)", "bool", "bit"]) => "1".into(),
        "false" if is(&["tinyint(1)", "bool", "bit"]) => "0".into(),
        _ => text.into(),
    }
}

/// Debezium sends an interval as its length, with a month of 30.4375 days.
fn microseconds(period: &str) -> i64 {
    let (date, time) = period[1..].split_once('T').unwrap_or((&period[1..], ""));
    let sum = |text: &str, units: &str, seconds: [f64; 3]| -> f64 {
        let part = |part: &str| {
            part[..part.len() - 1].parse::<f64>().unwrap()
                * seconds[units.find(&part[part.len() - 1..]).unwrap()]
        };
        text.split_inclusive(char::is_alphabetic).map(part).sum()
    };
    ((sum(date, "YMD", [31_557_600.0, 2_629_800.0, 86_400.0])
        + sum(time, "HMS", [3600.0, 60.0, 1.0]))
        * 1e6)
        .round() as i64
}

impl Source {
    /// The rows that are alive in ClickHouse, with bytes as hex.
    pub fn stored(&self, case: &Case, hex_bytes: bool) -> Vec<Row> {
        let quoted = |name: &str| format!("`{}`", name.replace('`', "\\`"));
        let present = case.sql(&format!(
            "SELECT name FROM system.columns WHERE database = currentDatabase() AND table = '{}' FORMAT TSVRaw",
            self.table
        ));
        let column = |(name, kind): &(String, String)| {
            let stored = if name == "__deleted" {
                "__deleted_source"
            } else {
                name
            };
            match quoted(stored) {
                _ if !present.lines().any(|line| line == stored) => "NULL".to_owned(),
                column if hex_bytes && is_binary(kind) && kind.ends_with("[]") => {
                    format!("arrayMap(it -> hex(it), {column})")
                }
                // PostgreSQL's point is text.
                column if kind == "point" => {
                    format!("if(startsWith({column}, '('), {column}, hex({column}))")
                }
                column
                    if is_binary(kind)
                        && (hex_bytes || !kind.contains("binary") && !kind.contains("blob")) =>
                {
                    format!("hex({column})")
                }
                column => column,
            }
        };
        let columns = self
            .columns
            .iter()
            .map(column)
            .collect::<Vec<_>>()
            .join(", ");
        let query = if present.lines().any(|line| line == "__sign") {
            format!(
                "SELECT * FROM (SELECT {columns}, sum(__sign) AS copies FROM {} GROUP BY ALL) ARRAY JOIN range(copies) AS copy",
                self.table
            )
        } else {
            format!("SELECT {columns} FROM {} FINAL", self.table)
        };
        let exact = "output_format_json_quote_decimals = 1, output_format_json_quote_64bit_floats = 1, output_format_json_quote_64bit_integers = 1";
        let lines = cdc::json_lines(&case.sql(&format!(
            "{query} SETTINGS {exact} FORMAT JSONCompactEachRow"
        )));
        let names = || self.columns.iter().map(|(name, _)| name.clone());
        lines
            .iter()
            .map(|cells| {
                names()
                    .zip(cells.as_array().unwrap().iter().cloned())
                    .collect()
            })
            .collect()
    }

    /// By key. Rows with no key are told apart by all their values, and by counting.
    pub fn keyed(&self, rows: &[Row]) -> BTreeMap<Vec<String>, Row> {
        let mut keyed = BTreeMap::new();
        for row in rows {
            let row: Row = self
                .columns
                .iter()
                .map(|(name, kind)| (name.clone(), canonical(kind, &row[name])))
                .collect();
            let mut key: Vec<_> = self
                .key
                .iter()
                .map(|name| row[name].as_str().unwrap().to_owned())
                .collect();
            while self.key.is_empty() && (key.is_empty() || keyed.contains_key(&key)) {
                key.push(Value::from(row.clone()).to_string());
            }
            assert!(
                keyed.insert(key, row).is_none(),
                "{} has a key twice",
                self.table
            );
        }
        keyed
    }
}

#[track_caller]
pub fn assert_equals_source(case: &Case, scenario: &str) {
    for source in sources(scenario) {
        let stored = source.keyed(&source.stored(case, true));
        let truth = source.keyed(&source.truth);
        assert_eq!(
            stored.keys().collect::<Vec<_>>(),
            truth.keys().collect::<Vec<_>>()
        );
        for (key, row) in &truth {
            assert_eq!(&stored[key], row);
        }
    }
    assert_eq!(case.dead_letters(), [""; 0]);
}
