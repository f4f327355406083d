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
    use std::os::windows::fs::OpenOptionsExt;

    const SHARE_READ_AND_DELETE: u32 = 0x1 | 0x4;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    match std::fs::File::options().read(true).share_mode(SHARE_READ_AND_DELETE).open(path) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(true),
        opened => opened.map(|_| false),
    }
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
