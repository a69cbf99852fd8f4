//! The UUID that Java's `UUID.nameUUIDFromBytes` makes: MD5 (RFC 1321) with no namespace, marked as version 3.

pub fn text(name: &[u8]) -> String {
    let mut hash = md5(name);
    hash[6] = hash[6] & 0x0f | 0x30;
    hash[8] = hash[8] & 0x3f | 0x80;
    let mut text = format!("{:032x}", u128::from_be_bytes(hash));
    for at in [20, 16, 12, 8] {
        text.insert(at, '-');
    }
    text
}

fn md5(bytes: &[u8]) -> [u8; 16] {
    const ROTATIONS: [[u32; 4]; 4] = [
        [7, 12, 17, 22],
        [5, 9, 14, 20],
        [4, 11, 16, 23],
        [6, 10, 15, 21],
    ];
    let mut padded = bytes.to_vec();
    padded.push(0x80);
    padded.resize((padded.len() + 8).next_multiple_of(64) - 8, 0);
    padded.extend((bytes.len() as u64 * 8).to_le_bytes());

    let mut state = [0x6745_2301_u32, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];
    for block in padded.chunks(64) {
        let (words, _) = block.as_chunks();
        let [mut a, mut b, mut c, mut d] = state;
        for step in 0..64 {
            let (mixed, word) = match step / 16 {
                0 => (b & c | !b & d, step),
                1 => (d & b | !d & c, 5 * step + 1),
                2 => (b ^ c ^ d, 3 * step + 5),
                _ => (c ^ (b | !d), 7 * step),
            };
            let constant = (((step + 1) as f64).sin().abs() * 2_f64.powi(32)) as u32;
            let terms = [mixed, constant, u32::from_le_bytes(words[word % 16])];
            let sum = terms.into_iter().fold(a, u32::wrapping_add);
            (a, b, c, d) = (
                d,
                b.wrapping_add(sum.rotate_left(ROTATIONS[step / 16][step % 4])),
                b,
                c,
            );
        }
        for (total, part) in state.iter_mut().zip([a, b, c, d]) {
            *total = total.wrapping_add(part);
        }
    }
    std::array::from_fn(|at| state[at / 4].to_le_bytes()[at % 4])
}
