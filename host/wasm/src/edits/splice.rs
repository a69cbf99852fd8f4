//! The commonest edits, which set some fields that a row has, without reading the row field by field.

use super::retype::Edit;
use memchr::memmem::{self, Finder};
use std::ops::Range;
use std::sync::LazyLock;
use wasmhouse_values::json::Value;

const MAX_EDITS: usize = 8;

/// Appends the valid JSON `object` with the edits of `list`, and gives them. None, with nothing written, where that
/// takes a closer look.
pub fn set_in_place<'a>(
    object: Value<'a>,
    list: Value<'a>,
    out: &mut String,
) -> Option<Vec<Edit<'a>>> {
    // A name that is searched for could also be written with escapes, all of which start like this.
    static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\\u00"));
    let text = object.json();
    if !object.is_object() || !list.is_object() || ESCAPE.find(text.as_bytes()).is_some() {
        return None;
    }
    let (mut edits, mut places) = (Vec::new(), [const { (0..0, "") }; MAX_EDITS]);
    for edit in list.fields() {
        let value = edit
            .value
            .fields()
            .next()
            .filter(|order| order.key.json() == "\"set\"")?
            .value;
        let span = scalar_of(text, edit.key.json())?;
        let old = Some(Value::trusted(&text[span.clone()]));
        *places.get_mut(edits.len())? = (span, value.json());
        edits.push(Edit {
            key: edit.key,
            name: edit.name(),
            old,
            value: Some(value),
            source: None,
        });
    }
    let places = &mut places[..edits.len()];
    places.sort_unstable_by_key(|(span, _)| span.start);
    if places.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return None;
    }
    let mut copied = 0;
    for (span, value) in places {
        out.push_str(&text[copied..span.start]);
        out.push_str(value);
        copied = span.end;
    }
    out.push_str(&text[copied..]);
    Some(edits)
}

/// Where the value of the field `key` is, if that text occurs once, before any other object opens.
fn scalar_of(text: &str, key: &str) -> Option<Range<usize>> {
    let (bytes, name) = (text.as_bytes(), &key[1..key.len() - 1]);
    if name.is_empty()
        || !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return None;
    }
    let mut found = memmem::find_iter(bytes, key);
    let at = found.next().filter(|_| found.next().is_none())?;
    let start = at + key.len() + 1;
    if !matches!(bytes[at - 1], b'{' | b',')
        || bytes[start - 1] != b':'
        || memchr::memchr(b'{', &bytes[1..at]).is_some()
    {
        return None;
    }
    let end = match bytes[start] {
        b'"' => memchr::memchr2(b'"', b'\\', &bytes[start + 1..])
            .map(|at| start + at + 2)
            .filter(|end| bytes[end - 1] == b'"'),
        b'{' | b'[' | ..=b' ' => None,
        _ => memchr::memchr2(b',', b'}', &bytes[start..]).map(|at| start + at),
    };
    Some(start..end?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spliced(object: &str, list: &str) -> Option<String> {
        let mut out = String::new();
        let edits = set_in_place(Value::trusted(object), Value::trusted(list), &mut out);
        assert_eq!(edits.is_some(), !out.is_empty());
        edits.map(|_| out)
    }

    #[test]
    fn plain_fields_are_set_where_they_stand() {
        let list = r#"{"c":{"set":[1]},"a":{"set":"*"}}"#;
        assert_eq!(
            spliced(r#"{"a":"é","b":1.10,"c":null}"#, list).unwrap(),
            r#"{"a":"*","b":1.10,"c":[1]}"#
        );
        assert_eq!(
            spliced(r#"{"c":"","a":7,"b":{"x":1}}"#, list).unwrap(),
            r#"{"c":[1],"a":"*","b":{"x":1}}"#
        );
    }

    #[test]
    fn a_field_that_may_be_nested_repeated_or_disguised_is_left_to_the_closer_look() {
        for object in [
            r#"{"b":1}"#,
            r#"{"b":{"a":1}}"#,
            r#"{"b":[{"x":1,"a":1}]}"#,
            r#"{"a":1,"a":2}"#,
            r#"{"a":1,"\u0061":2}"#,
            r#"{"b\"a":1}"#,
            r#"{"b":["x","a"]}"#,
            r#"{"a":"x\"y"}"#,
            r#"{"a": 1}"#,
            r#"{"a":[1,2]}"#,
            r#"[{"a":1}]"#,
        ] {
            assert_eq!(spliced(object, r#"{"a":{"set":0}}"#), None, "{object}");
        }
        for list in [
            r#"{"a":null}"#,
            r#"{"a":{"from":"a"}}"#,
            r#"{"a":{"set":0},"a":{"set":1}}"#,
        ] {
            assert_eq!(spliced(r#"{"a":1}"#, list), None, "{list}");
        }
    }
}
