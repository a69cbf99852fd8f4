//! A table that answers every insert with "Too many parts".

use wasmhouse_tests::case::Case;

const COLUMNS: &str = "(id Int64) ENGINE = MergeTree ORDER BY id";
const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 1000";

/// A case with a table `t` that takes rows, and a table `blocked` that does not.
pub fn case_with_blocked_table() -> Case {
    let case = Case::with_table(&format!("{COLUMNS} {WINDOW}"));
    case.sql(&format!(
        "CREATE TABLE blocked {COLUMNS} {WINDOW}, parts_to_throw_insert = 1"
    ));
    case.sql("INSERT INTO blocked VALUES (-1)");
    case
}

pub fn unblock(case: &Case) {
    case.sql("ALTER TABLE blocked RESET SETTING parts_to_throw_insert");
}
