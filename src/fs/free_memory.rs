//! Says whether the process can have more memory.

/// Compares the process's size with its resource limits, and what it has resident with `physical_limit`. A trial
/// allocation would not do: while it lasted, it would take the memory from other threads.
#[cfg(target_os = "linux")]
pub fn can_allocate(bytes: usize, physical_limit: usize) -> bool {
    use rustix::process::{Resource, getrlimit};

    // See proc_pid_statm(5). Without /proc, only the limits themselves count.
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let needed = |field: usize| {
        let pages: usize = statm.split(' ').nth(field).and_then(|pages| pages.parse().ok()).unwrap_or(0);
        bytes.saturating_add(pages * rustix::param::page_size())
    };
    let limit = |resource| getrlimit(resource).current.map_or(usize::MAX, |limit| limit as usize);
    needed(0) <= limit(Resource::As) && needed(1) <= physical_limit && needed(5) <= limit(Resource::Data)
}

/// The pages of the trial allocation are never touched, so it costs two system calls whatever its size.
#[cfg(not(target_os = "linux"))]
pub fn can_allocate(bytes: usize, physical_limit: usize) -> bool {
    bytes <= physical_limit && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
}
