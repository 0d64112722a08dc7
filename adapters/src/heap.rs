//! Tunes the allocator for a process that reads its sources once and then ends.

/// Keeps freed memory for reuse. By default glibc returns each large buffer to the kernel, and the
/// next page or block of a file then pays for fresh memory. A process that stays up must not call
/// this, or it would hold on to its peak.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only change the sizes at which the allocator calls the kernel.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
    }
}
