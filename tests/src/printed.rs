//! Looks into what wasmhouse prints: for words, and for the statements that its user is to run.

/// Asserts that `text` has each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(!parts.is_empty(), "there is nothing to look for");
    for part in parts {
        assert!(!part.is_empty(), "every text has the empty string in it");
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Each GRANT and ALTER, which may follow other words on its line. One that is printed twice is given once.
pub fn fixes(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for line in text.lines() {
        let starts = ["GRANT ", "ALTER TABLE ", "ALTER USER "].map(|verb| line.find(verb));
        let Some(start) = starts.into_iter().flatten().min() else {
            continue;
        };
        let statement = line[start..].trim_end().trim_end_matches(';');
        if !found.contains(&statement) {
            found.push(statement);
        }
    }
    found
}

/// The statements that rebuild a table, in their order.
pub fn rebuild(log: &str) -> Vec<&str> {
    let verbs = [
        "SYSTEM ",
        "CREATE ",
        "INSERT ",
        "EXCHANGE ",
        "ALTER ",
        "DROP ",
    ];
    log.lines()
        .map(str::trim)
        .filter(|line| verbs.iter().any(|verb| line.starts_with(verb)))
        .collect()
}
