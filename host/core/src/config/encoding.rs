//! Accepts the text encodings that editors and shells on Windows write.

use std::io::Read;

/// Drops a byte-order mark, and decodes the UTF-16 that one may announce. Other bytes pass as they are.
pub fn as_utf8(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}
