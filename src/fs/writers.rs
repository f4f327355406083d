//! Whether any process has a file open for writing, where a lease cannot tell.

use std::io;
use std::path::Path;

/// Sees the processes that this one may look into: the user's own, in its own container.
#[cfg(target_os = "linux")]
pub fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;

    let real = path.canonicalize()?;
    // Processes and descriptors come and go meanwhile, and most are not ours to see.
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut links = processes.filter_map(|process| process.path().join("fd").read_dir().ok()).flatten().flatten();
    // The link's own mode is that with which the file was opened.
    Ok(links.any(|link| {
        link.path().read_link().is_ok_and(|target| target == real)
            && link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    }))
}

#[cfg(all(unix, not(target_os = "linux")))]
pub fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    let listing = std::process::Command::new("/usr/sbin/lsof").args(["-w", "-Fa", "--"]).arg(path).output()?;
    Ok(listing.stdout.split(|&byte| byte == b'\n').any(|access| access == b"aw" || access == b"au"))
}

/// An open that shares no writing fails if there is a writer.
#[cfg(windows)]
pub fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;

    /// Until the handle is closed, another program's open then waits, where it would otherwise be refused.
    const FILE_FLAG_OPEN_REQUIRING_OPLOCK: u32 = 0x4_0000;

    let path = path.canonicalize()?;
    let has_writer = |flags| match open_and_close_against_writers(&path, flags) {
        Ok(()) => Ok(false),
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed()) => Ok(true),
        Err(error) => Err(error),
    };
    // The flag is refused on a disk without oplocks, and where it would break another program's.
    has_writer(FILE_FLAG_OPEN_REQUIRING_OPLOCK).or_else(|_| has_writer(0))
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "the standard library opens with `CreateFileW`, which has no flag for an oplock")]
fn open_and_close_against_writers(path: &Path, flags: u32) -> io::Result<()> {
    use std::os::windows::ffi::OsStrExt;

    use windows_sys::Win32::Foundation::{CloseHandle, GENERIC_READ, INVALID_HANDLE_VALUE};
    use windows_sys::Win32::Storage::FileSystem::{
        CREATEFILE2_EXTENDED_PARAMETERS, CreateFile2, FILE_SHARE_DELETE, FILE_SHARE_READ, OPEN_EXISTING,
    };

    let name: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let sharing = FILE_SHARE_READ | FILE_SHARE_DELETE;
    let parameters = CREATEFILE2_EXTENDED_PARAMETERS {
        dwSize: size_of::<CREATEFILE2_EXTENDED_PARAMETERS>() as u32,
        dwFileFlags: flags,
        ..Default::default()
    };
    // SAFETY: `name` ends in a zero, and it and `parameters` outlive the call.
    let handle = unsafe { CreateFile2(name.as_ptr(), GENERIC_READ, sharing, OPEN_EXISTING, &raw const parameters) };
    if handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is valid and nothing else owns it.
    unsafe { CloseHandle(handle) };
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    #[test]
    fn sees_a_writer_and_no_reader() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rollout.jsonl");
        let writer = File::create(&path).unwrap();
        assert!(super::is_open_for_writing(&path).unwrap());
        drop(writer);
        let _reader = File::open(&path).unwrap();
        assert!(!super::is_open_for_writing(&path).unwrap());
    }
}
