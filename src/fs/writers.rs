//! Checks whether any process has a file open for writing. This is the slower fallback for when `has_writers` cannot
//! tell.

use std::io;
use std::path::Path;

/// Searches `/proc` for a writer of `path`. Only this user's processes in this container are visible.
#[cfg(target_os = "linux")]
pub fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;

    let real = path.canonicalize()?;
    // Errors are ignored, because processes and descriptors disappear during the search, and we may not inspect most.
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut links = processes.filter_map(|process| process.path().join("fd").read_dir().ok()).flatten().flatten();
    // The mode of a descriptor's link shows whether the file was opened for writing.
    Ok(links.any(|link| {
        link.path().read_link().is_ok_and(|target| target == real)
            && link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    }))
}

/// Asks `lsof` whether any process has `path` open for writing.
#[cfg(all(unix, not(target_os = "linux")))]
pub fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    let listing = std::process::Command::new("/usr/sbin/lsof").args(["-w", "-Fa", "--"]).arg(path).output()?;
    Ok(listing.stdout.split(|&byte| byte == b'\n').any(|access| access == b"aw" || access == b"au"))
}

/// Detects a writer of `path` by opening the file without `FILE_SHARE_WRITE`, which fails if there is one.
#[cfg(windows)]
pub fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;

    /// With this flag, another program that opens the file waits until we close it, instead of failing.
    const FILE_FLAG_OPEN_REQUIRING_OPLOCK: u32 = 0x4_0000;

    let path = path.canonicalize()?;
    let has_writer = |flags| match open_without_write_sharing(&path, flags) {
        Ok(()) => Ok(false),
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed()) => Ok(true),
        Err(error) => Err(error),
    };
    // The flag fails on a disk without oplocks, and when it would break another program's oplock.
    has_writer(FILE_FLAG_OPEN_REQUIRING_OPLOCK).or_else(|_| has_writer(0))
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "the standard library opens with `CreateFileW`, which has no flag for an oplock")]
fn open_without_write_sharing(path: &Path, flags: u32) -> io::Result<()> {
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
