//! Rewrites the text of a Protobuf file that names an edition as proto2, since our compiler knows no editions.
//!
//! The file's `features` options stay in it, for `protobuf_features.rs`.

use regex::Regex;
use std::sync::LazyLock;

/// A comment, a string, a word or a number, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:[0-9.][eE][-+]|[0-9A-Za-z_.])+|\S"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// None if the file names no edition.
pub fn as_proto2(text: &str) -> Option<String> {
    let mut tokens = TOKEN
        .find_iter(text)
        .map(|token| token.as_str())
        .filter(|token| !token.starts_with("//") && !token.starts_with("/*"))
        .peekable();
    if tokens.peek() != Some(&"edition") {
        return None;
    }
    let mut out = String::new();
    // The keyword of each block that the statement is inside of.
    let mut blocks = Vec::new();
    while let Some(statement) = next_statement(&mut tokens) {
        let statement = match statement.as_slice() {
            ["export" | "local", rest @ ..] if rest.ends_with(&["{"]) => rest,
            whole => whole,
        };
        match statement {
            // These say nothing about the wire format, and are written in ways that proto2 does not allow.
            ["edition", "=", ..] | ["reserved", ..] | ["import", "option", ..] => continue,
            ["import", file, ";"] if file.contains("_features.proto") => continue,
            [keyword, .., "{"] => blocks.push(*keyword),
            ["}"] => _ = blocks.pop(),
            ["option" | "extensions" | "repeated" | ";", ..] | ["map", "<", ..] => {}
            // An edition's single fields have no label.
            _ if matches!(blocks.last(), Some(&("message" | "extend"))) => out += "optional ",
            _ => {}
        }
        out += &statement.join(" ");
        out.push('\n');
    }
    Some(out)
}

/// The tokens up to the next `;`, or the next brace that opens or closes a block.
fn next_statement<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Option<Vec<&'a str>> {
    let mut statement = Vec::new();
    // An option's value can have braces of its own.
    let mut depth_in_value = 0_usize;
    for token in tokens {
        let starts_value = statement.last() == Some(&"=");
        statement.push(token);
        match token {
            "{" if starts_value || depth_in_value > 0 => depth_in_value += 1,
            "}" if depth_in_value > 0 => depth_in_value -= 1,
            ";" | "{" | "}" if depth_in_value == 0 => break,
            _ => {}
        }
    }
    (!statement.is_empty()).then_some(statement)
}
