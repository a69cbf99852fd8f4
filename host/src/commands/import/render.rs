//! Writes the finished draft as TOML, with the warnings above it and every verdict below it.

use super::connector::{Connector, Judged, Verdict};
use super::draft::{Block, Draft, Section};

/// Comments are wrapped at about this many bytes.
const WIDTH: usize = 110;
const HEADING: &str =
    "Imported from Kafka Connect. The end of this file says what became of each option.";

/// What the user has to do before the first run, one line for each thing.
pub fn warnings(draft: &Draft, connectors: &[Connector]) -> Vec<String> {
    let mut lines: Vec<_> = connectors.iter().flat_map(unsupported).collect();
    lines.extend_from_slice(&draft.reminders);
    for (name, what) in &draft.variables {
        lines.push(format!("set the environment variable {name} to {what}"));
    }
    lines.iter().map(|line| printable(line)).collect()
}

pub fn toml(draft: &Draft, connectors: &[Connector], warnings: &[String]) -> String {
    let mut out = String::new();
    write_comment(&mut out, "", HEADING);
    if !warnings.is_empty() {
        out += "#\n# Before the first run:\n";
    }
    for warning in warnings {
        write_comment(&mut out, "- ", warning);
    }

    let mut blocks: Vec<_> = draft.blocks.iter().collect();
    // The sort is stable, so routes and plugins keep their order.
    blocks.sort_by_key(|block| block.section);
    for block in blocks {
        write_block(&mut out, block);
    }
    for connector in connectors {
        write_verdicts(&mut out, connector);
    }
    out
}

/// A warning for each reason, with all the options that share it.
fn unsupported(connector: &Connector) -> Vec<String> {
    let mut groups: Vec<Judged> = Vec::new();
    for judged in connector.with_verdict(Verdict::Unsupported) {
        match groups
            .iter_mut()
            .find(|group| group.reason == judged.reason)
        {
            Some(group) => group.option += &format!(", {}", judged.option),
            None => groups.push(judged),
        }
    }
    groups
        .iter()
        .map(|group| format!("unsupported: {}: {}", group.option, group.reason))
        .collect()
}

fn write_block(out: &mut String, block: &Block) {
    *out += "\n";
    write_comment(out, "", &block.comment);
    let name = block.section.name();
    match block.section {
        Section::TopLevel => {}
        Section::Route | Section::Plugin => *out += &format!("[[{name}]]\n"),
        _ => *out += &format!("[{name}]\n"),
    }
    for entry in &block.entries {
        write_comment(out, "", &entry.comment);
        *out += &format!("{} = {}\n", toml_key(&entry.key), entry.value);
    }
}

fn toml_key(key: &str) -> String {
    let is_bare = key
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_bare {
        return key.to_owned();
    }
    // The toml crate may write a multi-line string, which a key cannot be. A JSON string is a valid
    // TOML string on one line, once DEL is escaped too.
    serde_json::json!(key)
        .to_string()
        .replace('\x7f', "\\u007f")
}

fn write_verdicts(out: &mut String, connector: &Connector) {
    *out += "\n";
    write_comment(
        out,
        "",
        &format!("The {} in {}", connector.role, connector.file),
    );
    for (verdict, label, separator) in [
        (Verdict::Translated, "translated", " -> "),
        (Verdict::Needless, "needless", ": "),
        (Verdict::Unsupported, "unsupported", ": "),
    ] {
        for Judged { option, reason, .. } in connector.with_verdict(verdict) {
            let line = printable(&format!("{option}{separator}{reason}"));
            *out += &format!("#   {label:<12}{line}\n");
        }
    }
}

/// Writes a wrapped comment whose first line starts with `bullet`. An empty text writes nothing.
fn write_comment(out: &mut String, bullet: &str, text: &str) {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split_whitespace() {
        match lines.last_mut() {
            Some(line) if bullet.len() + line.len() + word.len() < WIDTH => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    let indent = " ".repeat(bullet.len());
    for (index, line) in lines.iter().enumerate() {
        let start = if index == 0 { bullet } else { &indent };
        *out += &format!("# {start}{line}\n");
    }
}

/// Escapes control characters. A line break in a user's text would end a comment.
fn printable(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if letter.is_control() {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}
