//! Finds expressions whose value can differ when an insert is repeated.

use crate::schema::description::Description;
use crate::schema::sql;
use regex::Regex;
use std::sync::LazyLock;

static VOLATILE_CALL: LazyLock<Regex> = LazyLock::new(|| {
    let functions = r"now\w*|today|yesterday|current_?(date|timestamp)|curdate|utc_?timestamp|rand\w*|generate\w+|hostname";
    Regex::new(&format!(r"(?i)\b({functions})\(")).expect("the pattern is valid")
});

/// Whether an expression calls a function such as `now()` or `rand()`, itself or through the defaults of the columns
/// that it uses.
pub fn is_volatile(expression: &str, description: &Description) -> bool {
    let mut pending = vec![expression];
    let mut unvisited: Vec<_> = description.columns.iter().collect();
    while let Some(expression) = pending.pop() {
        if VOLATILE_CALL.is_match(expression) {
            return true;
        }
        for used in unvisited.extract_if(.., |column| sql::mentions(expression, &column.name)) {
            pending.push(&used.default_expression);
        }
    }
    false
}
