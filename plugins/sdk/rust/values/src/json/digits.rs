//! Reads digits eight at a time.

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The number that one to sixteen digits stand for. None for any other text.
#[inline(always)]
pub fn short_digits(text: &[u8]) -> Option<u64> {
    // Loads that overlap put the text at the end of a word, and zeros go before it.
    let padded = |start: u64, length: usize| {
        eight(start << (64 - 8 * length) | ZEROS >> 8 >> (8 * length - 8))
    };
    if let (Some(first), Some(last), 9..=16) = (text.first_chunk(), text.last_chunk(), text.len()) {
        Some(
            padded(u64::from_le_bytes(*first), text.len() - 8)? * 100_000_000
                + eight(u64::from_le_bytes(*last))?,
        )
    } else if let (Some(first), Some(last), ..=8) =
        (text.first_chunk(), text.last_chunk(), text.len())
    {
        let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(*half)));
        padded(first | last << (8 * text.len() - 32), text.len())
    } else if let 1..=3 = text.len() {
        text.iter().try_fold(0, |number, byte| {
            Some(number * 10 + u64::from(char::from(*byte).to_digit(10)?))
        })
    } else {
        None
    }
}

/// The first digit is in the lowest byte.
#[inline(always)]
fn eight(word: u64) -> Option<u64> {
    const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);
    let digits = word ^ ZEROS;
    // A byte above 9 has its high bit set, or gets it by this sum.
    if (digits | digits.wrapping_add(u64::from_le_bytes([0x76; 8]))) & HIGH_BITS != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}
