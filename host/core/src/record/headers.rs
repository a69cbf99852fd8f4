//! A record's headers, kept as Kafka writes them. Few records have theirs looked at, so they are read only on demand.

use super::zigzag;

/// Each is a name and a value, both after their length. A null value has the length -1.
#[derive(Debug, Default, Clone, Copy)]
pub struct Headers<'a>(pub &'a [u8]);

impl<'a> Headers<'a> {
    /// Appends one to `packed`.
    pub fn push(packed: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
        for part in [Some(name), value] {
            zigzag::push(packed, part.map_or(-1, |part| part.len() as i64));
            packed.extend_from_slice(part.unwrap_or_default());
        }
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let mut rest = self.0;
        let mut part = move || match usize::try_from(zigzag::take(&mut rest)?) {
            Ok(length) => rest.split_off(..length).map(Some),
            Err(_) => Some(None),
        };
        std::iter::from_fn(move || Some((part()??, part()?)))
    }

    /// The value of the last one of this name.
    pub fn get(self, wanted: &[u8]) -> Option<&'a [u8]> {
        self.iter().filter(|(name, _)| *name == wanted).last()?.1
    }
}
