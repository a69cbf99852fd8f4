//! How much memory a buffer really takes.

/// The memory that a buffer of this capacity takes. A large one is rounded up by as much as a half.
pub fn taken_by(capacity: usize) -> usize {
    // SAFETY: the function takes no pointer and allocates nothing.
    unsafe { libmimalloc_sys::mi_good_size(capacity) }
}
