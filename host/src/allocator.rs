//! The allocator, set to keep freed memory for the next batch: taking it from the system again is costly.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Well over the time from one batch to the next.
const KEEP_MS: std::ffi::c_long = 10_000;

pub fn tune() {
    // SAFETY: this only sets an option, and no other thread runs yet.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, KEEP_MS) };
}

/// librdkafka takes its fetch buffers from glibc, which would map each one anew and fault in every page.
pub fn keep_fetch_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only sets options, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}
