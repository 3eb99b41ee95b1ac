//! A setting of the C library's allocator. It is in this crate because it takes `unsafe`.

/// Has this process give every large block of memory back to the kernel when it is freed.
///
/// Left alone, glibc keeps freed blocks of up to 32 MiB for each thread, so that one long message after another
/// adds up. Call this before any thread is started.
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    {
        /// Above an ordinary model request, whose memory is quicker to use again.
        const LARGE_BYTES: libc::c_int = 4 << 20;
        for (setting, bytes) in
            [(libc::M_MMAP_THRESHOLD, LARGE_BYTES), (libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES)]
        {
            // SAFETY: `mallopt` takes no pointer, and either setting only changes where later blocks are put.
            unsafe { libc::mallopt(setting, bytes) };
        }
    }
}
