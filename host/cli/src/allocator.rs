//! Keeps the allocator from hoarding memory.

/// glibc gives each thread a heap of its own, up to eight for each core, and what's freed in one serves no other.
/// Most of our threads wait for the disk, and only the cores' number can be allocating at once.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn tune() {
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // SAFETY: it takes two numbers, and no other thread has been started.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, cores as libc::c_int) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune() {}
