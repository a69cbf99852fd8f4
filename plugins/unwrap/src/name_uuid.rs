//! The UUID that Java's `UUID.nameUUIDFromBytes` makes: MD5 (RFC 1321) with no namespace, marked as version 3.

pub fn text(name: &[u8]) -> String {
    let mut hash = md5::compute(name).0;
    hash[6] = hash[6] & 0x0f | 0x30;
    hash[8] = hash[8] & 0x3f | 0x80;
    let mut text = format!("{:032x}", u128::from_be_bytes(hash));
    for at in [20, 16, 12, 8] {
        text.insert(at, '-');
    }
    text
}
