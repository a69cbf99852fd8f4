//! The table that a materialized view writes to. It gets a repeated insert too, so it needs its own window.

use crate::record::TableName;
use crate::schema::sql;

/// Reads it from the view's CREATE statement. None for a view that is refreshed on a schedule, not by inserts.
pub fn view_target(view: &TableName, statement: &str, uuid: &str) -> Option<TableName> {
    let (_, rest) = take_table_name(statement.strip_prefix("CREATE MATERIALIZED VIEW ")?)?;
    if let Some((target, _)) = rest.strip_prefix(" TO ").and_then(take_table_name) {
        return Some(target);
    }
    if rest.starts_with(" REFRESH ") {
        return None;
    }
    // A view without TO has an inner table. In an Ordinary database, UUIDs are all zeros and it is named after the view.
    let has_uuid = uuid.contains(|digit| digit != '0' && digit != '-');
    let inner = if has_uuid {
        format!(".inner_id.{uuid}")
    } else {
        format!(".inner.{}", view.table)
    };
    Some(TableName::new(&view.database, &inner))
}

/// Reads `database.table`, and returns it and the rest.
fn take_table_name(text: &str) -> Option<(TableName, &str)> {
    let (database, rest) = sql::take_word(text);
    let (table, rest) = sql::take_word(rest.strip_prefix('.')?);
    Some((TableName::new(&database, &table), rest))
}
