//! Wording that many messages share.

/// A count with its noun, such as `1,234 rows` or `1 row`.
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", indicatif::HumanCount(count))
}
