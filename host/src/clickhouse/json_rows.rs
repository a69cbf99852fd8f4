//! Reads answers in JSONEachRow.

use super::classify;
use super::error::Error;
use serde::de::DeserializeOwned;

pub const FORMAT: &str = "JSONEachRow";

/// `url` is for the message if the answer is not JSON.
pub fn parse<T: DeserializeOwned>(answer: &[u8], url: &str) -> Result<Vec<T>, Error> {
    // A string literal in a table's SQL, such as a DEFAULT, can hold bytes that are not UTF-8. In SQL, `\xNN` means the
    // same byte.
    let mut text = String::with_capacity(answer.len());
    for chunk in answer.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!(r"\\x{byte:02X}")));
    }
    let rows = serde_json::Deserializer::from_str(&text).into_iter();
    rows.collect::<Result<_, _>>()
        .map_err(|error| classify::unreadable(&error.to_string(), url))
}

/// The row of a query that always gives exactly one.
pub fn single<T>(mut rows: Vec<T>, url: &str) -> Result<T, Error> {
    rows.pop()
        .ok_or_else(|| classify::unreadable("no rows", url))
}

#[cfg(test)]
mod tests {
    #[test]
    fn bytes_that_are_not_utf_8_become_sql_escapes() {
        let rows: Vec<String> = super::parse(b"\"DEFAULT '\xFF'\"\n\"b\"\n", "").unwrap();
        assert_eq!(rows, [r"DEFAULT '\xFF'", "b"]);
    }
}
