//! Checks whether the process can allocate more memory.

/// Returns whether the process can grow by `bytes`. It compares the virtual size and the data size with their resource
/// limits, and the resident size with `physical_limit`. We avoid a trial allocation, because other threads could run
/// out of memory while it is held.
#[cfg(target_os = "linux")]
pub fn can_allocate(bytes: usize, physical_limit: usize) -> bool {
    use rustix::process::{Resource, getrlimit};

    // proc_pid_statm(5) describes the fields. Without /proc, the process's current size counts as zero.
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let needed = |field: usize| {
        let pages: usize = statm.split(' ').nth(field).and_then(|pages| pages.parse().ok()).unwrap_or(0);
        bytes.saturating_add(pages * rustix::param::page_size())
    };
    let limit = |resource| getrlimit(resource).current.map_or(usize::MAX, |limit| limit as usize);
    needed(0) <= limit(Resource::As) && needed(1) <= physical_limit && needed(5) <= limit(Resource::Data)
}

/// Returns whether the process can grow by `bytes`, by making a trial allocation. Its pages are never touched, so it
/// costs two system calls whatever its size.
#[cfg(not(target_os = "linux"))]
pub fn can_allocate(bytes: usize, physical_limit: usize) -> bool {
    bytes <= physical_limit && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
}
