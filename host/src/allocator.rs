//! Makes the allocators keep freed memory for the next batch. Memory that has gone back to the
//! system costs a page fault for each page when it is used again.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long mimalloc keeps freed memory: well over the time from one batch to the next.
const KEEP_MS: std::ffi::c_long = 10_000;

/// Sets up mimalloc, which Rust code uses. Call it before any thread is started.
pub fn tune() {
    // SAFETY: this only sets an option, and no other thread runs yet.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, KEEP_MS) };
}

/// Sets up glibc's malloc, which librdkafka uses. By default it maps each large fetch buffer anew.
pub fn keep_fetch_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only sets options, under the allocator's own lock.
    unsafe {
        // Take buffers of up to 32 MiB from the heap, and let it keep 64 MiB that are free.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}
