//! Takes apart the SQL that ClickHouse prints for types, engines and expressions. It knows quotes and brackets, and no
//! grammar.

use super::write::name;

const QUOTES: [char; 3] = ['\'', '`', '"'];

fn ends_bare_word(letter: char) -> bool {
    !letter.is_alphanumeric() && letter != '_'
}

/// Whether an expression may use this column. A function or a string of the same name counts too.
pub fn mentions(expression: &str, column: &str) -> bool {
    let mut words = expression.split(ends_bare_word);
    expression.contains(&name(column)) || words.any(|word| word == column)
}

/// Splits off the next character. If that opens a quote, the rest starts after the quote's end.
fn next_unquoted(sql: &str) -> Option<(char, &str)> {
    let letter = sql.chars().next()?;
    if QUOTES.contains(&letter) {
        let (_, rest) = take_word(sql);
        return Some((letter, rest));
    }
    Some((letter, &sql[letter.len_utf8()..]))
}

/// What is left of `sql` from the first `sign` that is not in quotes.
pub fn skip_to(mut sql: &str, sign: char) -> &str {
    while let Some((letter, rest)) = next_unquoted(sql) {
        if letter == sign {
            break;
        }
        sql = rest;
    }
    sql
}

/// Reads a quoted string or name, or a bare word, from the start of `sql`. Returns it unescaped, and the rest.
pub fn take_word(sql: &str) -> (String, &str) {
    let mut letters = sql.chars();
    let Some(mark) = letters.next().filter(|first| QUOTES.contains(first)) else {
        let end = sql.find(ends_bare_word).unwrap_or(sql.len());
        return (sql[..end].to_owned(), &sql[end..]);
    };
    let mut word = Vec::new();
    while let Some(mut letter) = letters.next() {
        if letter == mark {
            break;
        }
        if letter == '\\' {
            if let Some((byte, rest)) = take_hex_byte(letters.as_str()) {
                word.push(byte);
                letters = rest.chars();
                continue;
            }
            letter = letters.next().map_or('\\', unescape);
        }
        word.extend(letter.encode_utf8(&mut [0; 4]).bytes());
    }
    (
        String::from_utf8_lossy(&word).into_owned(),
        letters.as_str(),
    )
}

/// Reads the `x1B` after a backslash.
fn take_hex_byte(sql: &str) -> Option<(u8, &str)> {
    let (digits, rest) = sql.strip_prefix('x')?.split_at_checked(2)?;
    Some((u8::from_str_radix(digits, 16).ok()?, rest))
}

/// What a backslash and `letter` stand for.
fn unescape(letter: char) -> char {
    match letter {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        '0' => '\0',
        'b' => '\u{8}',
        'f' => '\u{c}',
        other => other,
    }
}

/// The quoted string or name, or the bare word, at the start of `sql`.
pub fn unquote(sql: &str) -> String {
    take_word(sql).0
}

/// Splits `Name(a, b(c, d)) and more` into `Name` and its arguments.
pub fn call(sql: &str) -> (String, Vec<&str>) {
    let call = Call::parse(sql);
    (call.function, call.arguments)
}

/// Gives ` and more` from `Name(a, b(c, d)) and more`.
pub fn after_call(sql: &str) -> &str {
    Call::parse(sql).rest
}

struct Call<'a> {
    function: String,
    arguments: Vec<&'a str>,
    /// What follows the last argument that has been read, and its comma or bracket.
    rest: &'a str,
}

impl<'a> Call<'a> {
    fn parse(sql: &'a str) -> Self {
        let (function, rest) = take_word(sql);
        let mut call = Self {
            function,
            arguments: Vec::new(),
            rest,
        };
        let Some(mut unread) = rest.strip_prefix('(') else {
            return call;
        };
        call.rest = unread;
        let mut depth = 0;
        while let Some((letter, after)) = next_unquoted(unread) {
            match letter {
                ',' | ')' if depth == 0 => {
                    let argument = call.rest[..call.rest.len() - unread.len()].trim();
                    if !argument.is_empty() {
                        call.arguments.push(argument);
                    }
                    call.rest = after;
                    if letter == ')' {
                        break;
                    }
                }
                '(' => depth += 1,
                ')' => depth -= 1,
                _ => {}
            }
            unread = after;
        }
        call
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_and_brackets_in_quotes_or_in_an_inner_call_split_nothing() {
        let sql = r"Name('a,\')', `b)`, c(d, e)) ORDER BY (f)";
        let (function, arguments) = call(sql);
        assert_eq!(function, "Name");
        assert_eq!(arguments, [r"'a,\')'", "`b)`", "c(d, e)"]);
        assert_eq!(after_call(sql), " ORDER BY (f)");
        assert_eq!(skip_to("TABLE `a(` (b)", '('), "(b)");
    }

    #[test]
    fn a_column_is_mentioned_only_by_its_whole_name() {
        assert!(mentions("cityHash64(id, `a b`)", "id"));
        assert!(mentions("cityHash64(id, `a b`)", "a b"));
        assert!(!mentions("cityHash64(user_id)", "id"));
    }
}
