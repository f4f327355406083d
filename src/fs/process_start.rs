//! Reads a process's start time, to tell a client from a later process that has reused its pid.

/// The clock may have been adjusted, so a process must have started at least this much later to count as a new one.
const SLACK_MS: u64 = 2000;

/// Returns whether process `pid` started after `time` (milliseconds since 1970), and so cannot be the process that had
/// the pid then. Returns false if the start time is unknown, or if `time` is 0.
pub fn has_started_since(pid: u32, time: u64) -> bool {
    time > 0 && start_time(pid).is_some_and(|start| start > time.saturating_add(SLACK_MS))
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "the standard library cannot open another process")]
fn start_time(pid: u32) -> Option<u64> {
    use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

    use windows_sys::Win32::Foundation::FILETIME;
    use windows_sys::Win32::System::Threading::{GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION};

    /// Windows counts time from 1601, in steps of 100 ns.
    const MS_BEFORE_1970: u64 = 11_644_473_600_000;
    const STEPS_PER_MS: u64 = 10_000;

    // SAFETY: the call takes only integers.
    let raw = unsafe { OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid) };
    if raw.is_null() {
        return None;
    }
    // SAFETY: the handle is valid and nothing else owns it.
    let process = unsafe { OwnedHandle::from_raw_handle(raw) };
    let [mut start, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: `process` keeps the handle open, and each pointer is to a live `FILETIME`.
    let status = unsafe {
        GetProcessTimes(process.as_raw_handle(), &raw mut start, &raw mut exit, &raw mut kernel, &raw mut user)
    };
    if status == 0 {
        return None;
    }
    let steps = u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime);
    (steps / STEPS_PER_MS).checked_sub(MS_BEFORE_1970)
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "the standard library cannot describe another process")]
fn start_time(pid: u32) -> Option<u64> {
    let pid = libc::c_int::try_from(pid).ok()?;
    let size = libc::c_int::try_from(size_of::<libc::proc_bsdinfo>()).ok()?;
    // SAFETY: the struct holds only integers, for which zero is valid.
    let mut info: libc::proc_bsdinfo = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to `size` writable bytes.
    let written = unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size) };
    if written == size { Some(info.pbi_start_tvsec * 1000) } else { None }
}

/// Returns `None`. Linux counts a start time from boot, so converting it to a date gives a wrong result after the clock
/// is changed. `is_running` compares the unconverted count instead.
#[cfg(not(any(windows, target_os = "macos")))]
fn start_time(_pid: u32) -> Option<u64> {
    None
}

#[cfg(all(test, any(windows, target_os = "macos")))]
mod tests {
    use std::time::{SystemTime, UNIX_EPOCH};

    #[test]
    fn this_process_began_after_yesterday_and_before_now() {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
        assert!(super::has_started_since(std::process::id(), now - 86_400_000));
        assert!(!super::has_started_since(std::process::id(), now));
    }
}
