//! Writes names and text into SQL so that they stay names and text, and takes ClickHouse's own SQL apart.

use crate::record::TableName;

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
    out
}

pub fn name(name: &str) -> String {
    quote(name, '`')
}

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
        columns.map(name).collect::<Vec<_>>().join(", ")
    )
}

/// The clause with its leading space.
pub fn on_cluster(cluster: &str) -> String {
    format!(" ON CLUSTER {}", text(cluster))
}

/// An expression for a cluster's name, which may have macros such as `{cluster}`.
pub fn with_macros(name: &str) -> String {
    let Some((before, (inside, after))) = name
        .split_once('{')
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return text(name);
    };
    format!(
        "concat({}, getMacro({}), {})",
        text(before),
        text(inside),
        with_macros(after)
    )
}

pub fn distributed(cluster: &str, on_shards: &TableName, sharding_key: &str) -> String {
    format!(
        "Distributed({}, {}, {}, {sharding_key})",
        text(cluster),
        text(&on_shards.database),
        text(&on_shards.table)
    )
}

/// The condition that picks a table out of a system table, where `column` has its name.
pub fn is_table(table: &TableName, column: &str) -> String {
    format!(
        "database = {} AND {column} = {}",
        text(&table.database),
        text(&table.table)
    )
}

/// Whether an expression may use this column.
pub fn mentions(expression: &str, column: &str) -> bool {
    let mut words = expression.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    expression.contains(&name(column)) || words.any(|word| word == column)
}

/// What is left of `sql` from the first `sign` that is not in quotes.
pub fn skip_to(mut sql: &str, sign: char) -> &str {
    while let Some(letter) = sql.chars().next().filter(|letter| *letter != sign) {
        sql = if "'`\"".contains(letter) {
            take_word(sql).1
        } else {
            &sql[letter.len_utf8()..]
        };
    }
    sql
}

/// Reads a quoted string or name, or a bare word, from the start of `sql`. Gives it and the rest.
pub fn take_word(sql: &str) -> (String, &str) {
    let Some(mark) = sql.chars().next().filter(|mark| "'`\"".contains(*mark)) else {
        let (word, rest) = sql.split_at(
            sql.find(|it: char| !it.is_alphanumeric() && it != '_')
                .unwrap_or(sql.len()),
        );
        return (word.to_owned(), rest);
    };
    let mut word = String::new();
    let mut letters = sql[1..].chars();
    while let Some(letter) = letters.next().filter(|&letter| letter != mark) {
        word.push(match if letter == '\\' { letters.next() } else { None } {
            Some('n') => '\n',
            Some('t') => '\t',
            Some('r') => '\r',
            Some('0') => '\0',
            Some('b') => '\u{8}',
            Some('f') => '\u{c}',
            escaped => escaped.unwrap_or(letter),
        });
    }
    (word, letters.as_str())
}

/// The quoted string or name, or the bare word, at the start of `sql`.
pub fn unquote(sql: &str) -> String {
    take_word(sql).0
}

/// Splits `Name(a, b(c, d)) and more` into `Name` and its arguments.
pub fn call(sql: &str) -> (String, Vec<&str>) {
    let (function, arguments, _) = split_call(sql);
    (function, arguments)
}

/// Gives ` and more` of the same.
pub fn after_call(sql: &str) -> &str {
    split_call(sql).2
}

fn split_call(sql: &str) -> (String, Vec<&str>, &str) {
    let (function, rest) = take_word(sql);
    let mut arguments = Vec::new();
    let Some(mut argument) = rest.strip_prefix('(') else {
        return (function, arguments, rest);
    };
    let (mut rest, mut depth) = (argument, 0);
    while let Some(letter) = rest.chars().next() {
        let after = if "'`\"".contains(letter) {
            take_word(rest).1
        } else {
            &rest[letter.len_utf8()..]
        };
        match letter {
            ',' | ')' if depth == 0 => {
                arguments.extend(
                    Some(argument[..argument.len() - rest.len()].trim())
                        .filter(|it| !it.is_empty()),
                );
                argument = after;
                if letter == ')' {
                    break;
                }
            }
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        rest = after;
    }
    (function, arguments, argument)
}
