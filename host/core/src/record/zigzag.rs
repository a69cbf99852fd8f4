//! Zigzag varints: signed integers of varying length, as Kafka, Avro and Protobuf write them.

/// Reads a number from the start of `bytes`. None if they end too early, or if it has more than 64 bits.
#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<i64> {
    let mut number = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            // The tenth byte has room for one bit only.
            if shift == 63 && byte > 1 {
                return None;
            }
            return Some((number >> 1).cast_signed() ^ -(number & 1).cast_signed());
        }
    }
    None
}

pub fn push(out: &mut Vec<u8>, number: i64) {
    let mut rest = (number << 1 ^ number >> 63).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[cfg(test)]
mod tests {
    use super::{push, take};

    #[test]
    fn numbers_have_the_bytes_that_the_avro_specification_lists() {
        for (number, bytes) in [
            (0, &[0][..]),
            (-1, &[1]),
            (1, &[2]),
            (-64, &[0x7f]),
            (64, &[0x80, 1]),
        ] {
            let mut written = Vec::new();
            push(&mut written, number);
            assert_eq!(written, bytes);
            assert_eq!(take(&mut &*bytes), Some(number));
        }
    }

    #[test]
    fn a_number_that_is_cut_or_over_64_bits_is_refused() {
        let mut bytes = [0xff; 10];
        assert_eq!(take(&mut &bytes[..9]), None);
        bytes[9] = 1;
        assert_eq!(take(&mut &bytes[..]), Some(i64::MIN));
        bytes[9] = 2;
        assert_eq!(take(&mut &bytes[..]), None);
    }
}
