//! Writes names and text into SQL so that they stay names and text, whatever is in them.

use crate::record::TableName;
use crate::text::printable;

fn quote(text: &str, mark: char) -> String {
    let mut out = String::from(mark);
    for letter in text.chars() {
        match letter {
            '\n' => out.push_str("\\n"),
            '\0' => out.push_str("\\0"),
            _ if letter == mark || letter == '\\' => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
    }
    out.push(mark);
    printable(&out).into_owned()
}

/// An identifier, in backticks.
pub fn name(name: &str) -> String {
    quote(name, '`')
}

/// Identifiers with commas between them.
pub fn names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(name).collect::<Vec<_>>().join(", ")
}

/// A string literal.
pub fn text(text: &str) -> String {
    quote(text, '\'')
}

pub fn table(table: &TableName) -> String {
    format!("{}.{}", name(&table.database), name(&table.table))
}

pub fn insert<'a>(
    into: &TableName,
    columns: impl Iterator<Item = &'a str>,
    format: &str,
) -> String {
    format!(
        "INSERT INTO {} ({}) FORMAT {format}",
        table(into),
        names(columns)
    )
}

/// The clause with its leading space.
pub fn on_cluster(cluster: &str) -> String {
    format!(" ON CLUSTER {}", text(cluster))
}

/// An expression that gives a cluster's name with its macros, such as `{cluster}`, replaced.
pub fn with_macros(name: &str) -> String {
    let Some((before, rest)) = name.split_once('{') else {
        return text(name);
    };
    let Some((macro_name, after)) = rest.split_once('}') else {
        return text(name);
    };
    format!(
        "concat({}, getMacro({}), {})",
        text(before),
        text(macro_name),
        with_macros(after)
    )
}

/// A Distributed engine. `sharding_key` is an expression.
pub fn distributed(cluster: &str, on_shards: &TableName, sharding_key: &str) -> String {
    format!(
        "Distributed({}, {}, {}, {sharding_key})",
        text(cluster),
        text(&on_shards.database),
        text(&on_shards.table)
    )
}

/// The condition that picks a table out of a system table, in which `column` has the names of tables.
pub fn is_table(table: &TableName, column: &str) -> String {
    format!(
        "database = {} AND {column} = {}",
        text(&table.database),
        text(&table.table)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use insta::assert_snapshot;

    #[test]
    fn quotes_in_a_name_or_a_text_are_escaped() {
        assert_snapshot!(name("a`b\\'\n"), @r"`a\`b\\'\n`");
        assert_snapshot!(text("a`b\\'\0"), @r"'a`b\\\'\0'");
    }

    #[test]
    fn the_server_is_asked_for_the_macros_in_a_clusters_name() {
        assert_snapshot!(with_macros("eu-{cluster}-{"), @"concat('eu-', getMacro('cluster'), '-{')");
    }
}
