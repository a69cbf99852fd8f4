//! Estimates the memory that a Protobuf record takes once it is parsed, before it is. One byte can become a value, and
//! four bytes a message.

use prost_reflect::prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{Kind, MessageDescriptor};

/// What the parser allocates for one value, and for the fields of one message.
const VALUE_BYTES: usize = 64;
const MESSAGE_BYTES: usize = 768;
/// The parser refuses what is nested deeper.
const MAX_DEPTH: usize = 100;

/// Whether parsing `bytes` would take more than `limit` bytes of memory.
pub fn exceeds(message: &MessageDescriptor, mut bytes: &[u8], limit: usize) -> bool {
    if bytes.len().saturating_mul(MESSAGE_BYTES) <= limit {
        return false;
    }
    let mut total = 0;
    // Where the record is broken, the parser stops too, and says why.
    let _ = add_fields(Some(message), &mut bytes, 0, &mut total);
    total > limit
}

/// Adds the fields up to the end of `bytes`, or of a group. `message` is None in a group that the schema lacks.
fn add_fields(
    message: Option<&MessageDescriptor>,
    bytes: &mut &[u8],
    depth: usize,
    total: &mut usize,
) -> Option<()> {
    if depth > MAX_DEPTH {
        return None;
    }
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(bytes).ok()?;
        let kind = message.and_then(|message| kind_of(message, number));
        *total += VALUE_BYTES;
        match wire_type {
            WireType::Varint => _ = decode_varint(bytes).ok()?,
            WireType::ThirtyTwoBit => _ = bytes.split_off(..4)?,
            WireType::SixtyFourBit => _ = bytes.split_off(..8)?,
            WireType::EndGroup => break,
            WireType::StartGroup => {
                *total += MESSAGE_BYTES;
                add_fields(
                    kind.as_ref().and_then(Kind::as_message),
                    bytes,
                    depth + 1,
                    total,
                )?;
            }
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(bytes).ok()?).ok()?;
                let mut body = bytes.split_off(..length)?;
                match kind {
                    None | Some(Kind::String | Kind::Bytes) => *total += length,
                    Some(Kind::Message(inner)) => {
                        *total += MESSAGE_BYTES;
                        add_fields(Some(&inner), &mut body, depth + 1, total)?;
                    }
                    Some(number) => *total += VALUE_BYTES * packed_count(&number, body),
                }
            }
        }
    }
    Some(())
}

fn kind_of(message: &MessageDescriptor, number: u32) -> Option<Kind> {
    match message.get_field(number) {
        Some(field) => Some(field.kind()),
        None => Some(message.get_extension(number)?.kind()),
    }
}

fn packed_count(kind: &Kind, body: &[u8]) -> usize {
    match kind.wire_type() {
        WireType::ThirtyTwoBit => body.len() / 4,
        WireType::SixtyFourBit => body.len() / 8,
        // Only a varint's last byte has a clear top bit.
        _ => body.iter().filter(|byte| **byte < 0x80).count(),
    }
}
