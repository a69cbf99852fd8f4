//! Finds the schema ID in front of a key or a value, or in its header.

use crate::decode::lookup::SchemaId;

/// The first byte before a four-byte ID.
const MAGIC_NUMBER: u8 = 0;
/// The first byte before a GUID.
const MAGIC_GUID: u8 = 1;

pub struct Frame<'a> {
    pub id: SchemaId,
    /// If the ID is in a header, what follows it there. Protobuf has its message indexes in that place.
    pub rest_of_header: Option<&'a [u8]>,
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Reads the ID from `header` if the producer set one, and otherwise from the start of `bytes`. None if there is no
    /// ID there.
    pub fn find(bytes: &'a [u8], header: Option<&'a [u8]>) -> Option<Self> {
        let (id, rest) = split_id(header.unwrap_or(bytes))?;
        Some(match header {
            Some(_) => Self {
                id,
                rest_of_header: Some(rest),
                body: bytes,
            },
            None => Self {
                id,
                rest_of_header: None,
                body: rest,
            },
        })
    }

    /// Whether it is unlikely that plain binary data, such as a number or a UUID, only happens to start like this.
    /// Registries count their IDs from 1, or from 100,001.
    pub fn is_credible(&self) -> bool {
        self.rest_of_header.is_some() || matches!(self.id, SchemaId::Number(1..0x100_0000))
    }
}

#[inline]
fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    let (&magic, rest) = bytes.split_first()?;
    match magic {
        MAGIC_NUMBER => {
            let (id, rest) = rest.split_first_chunk()?;
            // A registry's IDs are signed and never negative. It would not even recognise a request for a larger one.
            let id = i32::from_be_bytes(*id).try_into().ok()?;
            Some((SchemaId::Number(id), rest))
        }
        MAGIC_GUID => {
            let (id, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Guid(u128::from_be_bytes(*id)), rest))
        }
        _ => None,
    }
}
