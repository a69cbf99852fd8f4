//! Reads values out of valid JSON text.

use super::digits::short_digits;
use super::skip::{self, byte_at, spaces};
use super::text::{has_escape, unescape_into};
use super::tokens::SyntaxError;
use super::validate::validate;
use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One JSON value, as the text that it was written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Value<'a>(&'a str);

impl<'a> Value<'a> {
    pub const NULL: Value<'static> = Value("null");

    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        validate(text).map(|()| Self::trusted(text))
    }

    /// For text that was validated before. Other text gives wrong answers, never undefined behaviour.
    #[inline]
    pub fn trusted(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    /// The JSON text, with a string's quotes and escapes.
    #[inline]
    pub fn json(self) -> &'a str {
        self.0
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match byte_at(self.0.as_bytes(), 0) {
            b'"' => Kind::String,
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b't' | b'f' => Kind::Bool,
            b'n' => Kind::Null,
            _ => Kind::Number,
        }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.0.starts_with('n')
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether an object lies anywhere inside this value. That is much quicker to see than what its fields are.
    #[inline]
    pub fn has_inner_object(self) -> bool {
        matches!(self.kind(), Kind::Object | Kind::Array)
            && skip::has_inner_object(self.0.as_bytes())
    }

    /// What stands between a string's quotes, escapes included.
    #[inline]
    pub fn escaped(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }

    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let escaped = self.escaped()?;
        if !has_escape(escaped) {
            return Some(Cow::Borrowed(escaped));
        }
        let mut text = String::with_capacity(escaped.len());
        unescape_into(&mut text, escaped);
        Some(Cow::Owned(text))
    }

    /// A string's text, or the JSON of any other value.
    pub fn text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(Cow::Borrowed(self.0))
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.0 == "true")
    }

    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        short_digits(self.0.as_bytes())
            .map(u64::cast_signed)
            .or_else(|| self.0.parse().ok())
    }

    pub fn as_f64(self) -> Option<f64> {
        self.0.parse().ok()
    }

    /// An object's fields in order. Other values have none.
    #[inline]
    pub fn fields(self) -> Fields<'a> {
        Fields {
            text: if self.is_object() { self.0 } else { "" },
            at: 1,
        }
    }

    /// An array's items in order. Other values have none.
    pub fn items(self) -> Items<'a> {
        Items {
            text: if self.kind() == Kind::Array {
                self.0
            } else {
                ""
            },
            at: 1,
        }
    }

    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.fields()
            .find(|field| field.is(name))
            .map(|field| field.value)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    /// The name as a JSON string.
    pub key: Value<'a>,
    pub value: Value<'a>,
}

impl<'a> Field<'a> {
    #[inline]
    pub fn name(self) -> Cow<'a, str> {
        self.key.as_str().unwrap_or_default()
    }

    #[inline]
    pub fn is(self, name: &str) -> bool {
        let escaped = self.key.escaped().unwrap_or_default();
        // An escape is longer than what it stands for, so a shorter name cannot match.
        match escaped.len().cmp(&name.len()) {
            Ordering::Less => false,
            Ordering::Equal => {
                skip::starts_with(escaped.as_bytes(), name.as_bytes()) && !has_escape(escaped)
            }
            Ordering::Greater => has_escape(escaped) && self.name() == name,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Fields<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Fields<'a> {
    /// The next field, if its name is written as `key` is. Rows of one shape mostly have their fields in one order,
    /// and a name is quicker to compare than to scan.
    #[inline(always)]
    pub fn next_if_key(&mut self, key: Value<'_>) -> Option<Field<'a>> {
        let bytes = self.text.as_bytes();
        let start = spaces(bytes, self.at);
        skip::starts_with(bytes.get(start..)?, key.0.as_bytes())
            .then(|| self.take_field(start..start + key.0.len()))?
    }

    #[inline(always)]
    fn take_field(&mut self, key: Range<usize>) -> Option<Field<'a>> {
        let bytes = self.text.as_bytes();
        let start = spaces(bytes, spaces(bytes, key.end) + 1);
        let end = skip::value(bytes, start);
        self.at = spaces(bytes, end) + 1;
        Some(Field {
            key: Value(self.text.get(key)?),
            value: Value(self.text.get(start..end)?),
        })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let bytes = self.text.as_bytes();
        let start = spaces(bytes, self.at);
        if byte_at(bytes, start) != b'"' {
            return None;
        }
        self.take_field(start..skip::string(bytes, start))
    }
}

#[derive(Debug, Clone)]
pub struct Items<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let bytes = self.text.as_bytes();
        let start = spaces(bytes, self.at);
        if matches!(byte_at(bytes, start), b']' | 0) {
            return None;
        }
        let end = skip::value(bytes, start);
        self.at = spaces(bytes, end) + 1;
        self.text.get(start..end).map(Value)
    }
}
