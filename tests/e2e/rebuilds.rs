//! The printed statements that rebuild a table leave it with the values that the source has after its own ALTER.

use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::{Event, change};
use wasmhouse_tests::printed;
use wasmhouse_tests::sources::Database;

/// Prices in cents, then values that have to be rounded: halves, nearly halves, and tiny ones.
fn prices() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut prices = Vec::new();
    for _ in 0..2000 {
        prices.push(f64::from(random.i32(-9_999_999..9_999_999)) / 100.0);
    }
    for _ in 0..300 {
        let half = f64::from(random.i32(-99_999..99_999) * 10 + 5) / 1000.0;
        prices.extend([half, half.next_down(), half.next_up()]);
    }
    prices.extend([0.0, 19.999, 1e-9, -1e-30]);
    let mut texts: Vec<_> = prices.iter().map(|price| format!("{price:e}")).collect();
    texts.push("null".into());
    texts
}

fn priced(connector: &str, id: usize, price: &str, schema: &str) -> Event {
    let mut event = change("c", "null", &format!(r#"{{"id":{id},"price":{price}}}"#))
        .keyed(format!(r#"{{"id":{id}}}"#))
        .with_schema(&[("price", schema)]);
    // The name of the `source` field's schema says which database it is.
    let with_source = format!(
        r#""fields":[{{"field":"source","type":"struct","fields":[],"name":"io.debezium.connector.{connector}.Source"}},"#
    );
    let value = String::from_utf8(event.value.unwrap()).unwrap();
    event.value = Some(value.replacen(r#""fields":["#, &with_source, 1).into());
    event
}

fn assert_rebuilt_like(source: &Database, connector: &str, alter: &str) {
    let prices = prices();
    let mut rows = Vec::new();
    let mut events = Vec::new();
    for (id, price) in prices.iter().enumerate() {
        rows.push(format!("({id}, {price})"));
        events.push(priced(connector, id, price, "double"));
    }
    source.sql(&format!(
        "CREATE TABLE prices (id int PRIMARY KEY, price double precision); INSERT INTO prices VALUES {}; \
         ALTER TABLE prices {alter}; INSERT INTO prices VALUES (9999, 12.34);",
        rows.join(", ")
    ));
    let expected = source
        .sql("SELECT concat(id, ' ', price) FROM prices WHERE price IS NOT NULL ORDER BY id;");

    let case = Case::default();
    case.load(&events).ok();
    let decimal = "bytes Decimal scale=2 connect.decimal.precision=10";
    let later = [priced(connector, 9999, r#""BNI=""#, decimal)];
    let log = case.load(&later).with_status(1).log;
    for statement in printed::rebuild(&log) {
        case.verbatim(statement);
    }
    case.load(&later).ok();

    let stored = case.sql(
        "SELECT concat(toString(id), ' ', toDecimalString(assumeNotNull(price), 2)) FROM t FINAL \
         WHERE price IS NOT NULL ORDER BY id",
    );
    let pairs = stored.lines().zip(expected.lines());
    let wrong: Vec<_> = pairs.filter(|(ours, theirs)| ours != theirs).collect();
    assert_eq!(wrong, [], "{log}");
    assert_eq!(stored.lines().count(), expected.lines().count());
    assert_eq!(case.count("t WHERE price IS NULL"), 1);
    let old = case.sql("SHOW TABLES LIKE 't_rebuilt%'");
    assert_eq!(case.count(&old), prices.len());
}

#[test]
fn floats_become_the_decimals_that_mysql_made_of_them() {
    assert_rebuilt_like(&Database::mysql(), "mysql", "MODIFY price DECIMAL(10, 2)");
}

#[test]
fn floats_become_the_decimals_that_postgresql_made_of_them() {
    let alter = "ALTER price TYPE numeric(10, 2)";
    assert_rebuilt_like(&Database::postgres(), "postgresql", alter);
}
