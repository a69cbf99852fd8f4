//! Limits the work that one call's edits cause. A few bytes of edits can copy a large row many
//! times, so the limit on the plugin's own output is not enough.

use crate::fault::Fault;

const MAX_COMPARISONS: usize = 1 << 28;

pub struct Budget {
    max_bytes: usize,
    bytes_left: usize,
    /// Of one field's name with another.
    comparisons: usize,
}

impl Budget {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            bytes_left: max_bytes,
            comparisons: 0,
        }
    }

    /// Fails if so many bytes are not left, and spends none.
    pub fn check_bytes(&self, bytes: usize) -> Result<(), Fault> {
        if bytes > self.bytes_left {
            return Err(Fault::output_too_large(self.max_bytes));
        }
        Ok(())
    }

    pub fn spend_bytes(&mut self, bytes: usize) -> Result<(), Fault> {
        self.check_bytes(bytes)?;
        self.bytes_left -= bytes;
        Ok(())
    }

    pub fn spend_comparisons(&mut self, count: usize) -> Result<(), Fault> {
        self.comparisons += count;
        if self.comparisons > MAX_COMPARISONS {
            return Err(Fault::new("returned too many edits for one call"));
        }
        Ok(())
    }
}
