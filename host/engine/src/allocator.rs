//! Keeps glibc's allocator from hoarding memory. It has several heaps, and what's freed in one serves no other.

#![allow(unsafe_code)]

/// Call it before any thread is started. glibc would make up to eight heaps for each core, but most of our threads
/// wait for the disk, and only the cores' number can be allocating at once.
pub fn tune() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // SAFETY: it only takes two numbers.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, cores as libc::c_int) };
    }
}

/// For when one stage has freed much, and another, on other threads, is about to need it.
pub(crate) fn release_free_pages() {
    // SAFETY: it takes the heaps' locks, and touches only what's free.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}
