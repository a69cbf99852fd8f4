//! A record's headers, kept as Kafka writes them. They are rarely needed, so they are parsed only on demand.

use super::zigzag;

/// Each header is a name and a value, each preceded by its length as a zigzag varint. A null value has the length -1.
#[derive(Debug, Default, Clone, Copy)]
pub struct Headers<'a>(pub &'a [u8]);

impl<'a> Headers<'a> {
    /// Appends a header to `packed`.
    pub fn push(packed: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
        for part in [Some(name), value] {
            zigzag::push(packed, part.map_or(-1, |part| part.len() as i64));
            packed.extend_from_slice(part.unwrap_or_default());
        }
    }

    /// Each header's name and value. It stops at the first one that is malformed.
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let name_length = usize::try_from(zigzag::take(&mut rest)?).ok()?;
            let name = rest.split_off(..name_length)?;
            let value = match usize::try_from(zigzag::take(&mut rest)?) {
                Ok(length) => Some(rest.split_off(..length)?),
                Err(_) => None,
            };
            Some((name, value))
        })
    }

    /// The value of the last header of this name.
    pub fn get(self, wanted: &[u8]) -> Option<&'a [u8]> {
        let (_, value) = self.iter().filter(|(name, _)| *name == wanted).last()?;
        value
    }
}

#[cfg(test)]
mod tests {
    use super::Headers;

    #[test]
    fn the_last_header_of_a_name_counts_and_null_differs_from_empty() {
        let mut packed = Vec::new();
        Headers::push(&mut packed, b"twice", Some(b"first"));
        Headers::push(&mut packed, b"null", None);
        Headers::push(&mut packed, b"empty", Some(b""));
        Headers::push(&mut packed, b"twice", Some(b"last"));
        let headers = Headers(&packed);
        assert_eq!(headers.get(b"twice"), Some(&b"last"[..]));
        assert_eq!(headers.get(b"null"), None);
        assert_eq!(headers.get(b"empty"), Some(&b""[..]));
        assert_eq!(Headers(&packed[..packed.len() - 1]).iter().count(), 3);
    }
}
