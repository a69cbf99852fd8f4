//! Java's regular expressions, replacements and date patterns, in the dialects that we read.

use regex::Regex;

/// None for what only Java has, such as look-around.
pub fn regex(java: &str) -> Option<Regex> {
    let mut parts = java.split(r"\Q");
    let mut pattern = parts.next()?.to_owned();
    for part in parts {
        let (quoted, rest) = part.split_once(r"\E").unwrap_or((part, ""));
        pattern += &(regex::escape(quoted) + rest);
    }
    Regex::new(&pattern).ok()
}

/// Connect wants a pattern to match the whole topic.
pub fn whole(java: &str) -> Option<Regex> {
    let inner = regex(java)?;
    let inner = inner.as_str();
    if inner.contains('|') {
        return Regex::new(&format!("^(?:{inner})$")).ok();
    }
    let end = if inner.ends_with('$') && !inner.ends_with(r"\$") {
        ""
    } else {
        "$"
    };
    Regex::new(&format!(
        "^{}{end}",
        inner.strip_prefix('^').unwrap_or(inner)
    ))
    .ok()
}

/// None where it names a group that the pattern lacks, or holds a dollar sign of its own.
pub fn replacement(java: &str, pattern: &Regex) -> Option<String> {
    let (mut ours, mut letters) = (String::new(), java.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => ours.push(letters.next().filter(|it| *it != '$')?),
            '$' if letters.next_if_eq(&'{').is_some() => {
                let name: String = letters.by_ref().take_while(|it| *it != '}').collect();
                pattern.capture_names().flatten().find(|it| *it == name)?;
                ours += &format!("${{{name}}}");
            }
            '$' => {
                let is_group = |number: &u32| (*number as usize) < pattern.captures_len();
                let mut group = letters.next()?.to_digit(10).filter(is_group)?;
                // Java takes further digits only while they name a group.
                while let Some(longer) = letters
                    .peek()
                    .and_then(|it| Some(group * 10 + it.to_digit(10)?))
                    .filter(is_group)
                {
                    (group, _) = (longer, letters.next());
                }
                ours += &format!("${{{group}}}");
            }
            _ => ours.push(letter),
        }
    }
    Some(ours)
}

/// None for a pattern with no whole date, or with a letter that strftime has no equal for.
pub fn strftime(java: &str) -> Option<String> {
    let (mut ours, mut letters, mut is_quoted) = (String::new(), java.chars().peekable(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '\'' if letters.next_if_eq(&'\'').is_some() => ours.push('\''),
            '\'' => is_quoted = !is_quoted,
            '%' => ours += "%%",
            '[' | ']' if !is_quoted => return None,
            _ if is_quoted || !letter.is_ascii_alphabetic() => ours.push(letter),
            _ => {
                let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
                let has_point = letter == 'S' && ours.ends_with('.') && ours.pop().is_some();
                ours += if has_point {
                    "%.f"
                } else {
                    directive(letter, count)?
                };
            }
        }
    }
    (ours.contains("%Y") && (ours.contains("%d") || ours.contains("%j"))).then_some(ours)
}

fn directive(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        // Two digits of a year are put in a century differently.
        ('y' | 'u', 4) => "%Y",
        ('M', 1 | 2) => "%m",
        ('M', 3) => "%b",
        ('M', 4) => "%B",
        ('d', 1 | 2) => "%d",
        ('D', 1..=3) => "%j",
        ('E', 1..=3) => "%a",
        ('E', 4) => "%A",
        ('H', 1 | 2) => "%H",
        ('h', 1 | 2) => "%I",
        ('a', 1) => "%p",
        ('m', 1 | 2) => "%M",
        ('s', 1 | 2) => "%S",
        ('S', _) => "%f",
        ('X' | 'x', 2) | ('Z', 1..=3) => "%z",
        ('X' | 'x', 3) => "%:z",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_topics_only() {
        for (java, yes, no) in [
            (r"shop\..*", "shop.a", "myshop.a"),
            ("a|b", "b", "ab"),
            (r"^\Qa.b\E\d$", "a.b1", "axb1"),
            ("(?i)shop", "SHOP", "shops"),
        ] {
            let pattern = whole(java).unwrap();
            assert!(
                pattern.is_match(yes) && !pattern.is_match(no),
                "{java} became {pattern}"
            );
        }
        assert!(whole("(?!tmp).*").is_none());
    }

    #[test]
    fn a_replacement_names_the_groups_that_java_would() {
        let pattern = regex(r"(?<db>\w+)\.(\w+)").unwrap();
        for (java, ours) in [
            ("$2_raw", Some("${2}_raw")),
            ("$12", Some("${1}2")),
            (r"${db}\.x", Some("${db}.x")),
            ("$3", None),
            ("${other}", None),
            ("a$", None),
        ] {
            assert_eq!(replacement(java, &pattern).as_deref(), ours, "{java}");
        }
    }

    #[test]
    fn a_date_pattern_is_translated_whole_or_not_at_all() {
        for (java, ours) in [
            (
                "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
                Some("%Y-%m-%dT%H:%M:%S%.f%:z"),
            ),
            ("dd MMM yyyy 'at' h:mm a", Some("%d %b %Y at %I:%M %p")),
            ("yyyyMMdd '100%' ''", Some("%Y%m%d 100%% '")),
            ("yy-MM-dd", None),
            ("YYYY-MM-dd", None),
            ("HH:mm", None),
            ("yyyy-MM-dd[ HH]", None),
        ] {
            assert_eq!(strftime(java).as_deref(), ours, "{java}");
        }
    }
}
