//! Wraps the system calls that are needed to create many files and flush them to disk efficiently.

use std::fs::{File, Metadata};
use std::io;

/// Returns whether the file system does not support a hard link or a change of mode. Unlike `is_unsupported`, this also
/// accepts `EPERM`, which is how FAT reports it.
pub(super) fn is_unsupported_link_or_mode(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::EPERM) {
        return true;
    }
    super::is_unsupported(error)
}

/// Returns whether `error` means that the process or the system has run out of file descriptors.
pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    #[cfg(unix)]
    const CODES: [i32; 2] = [libc::EMFILE, libc::ENFILE];
    #[cfg(windows)]
    const CODES: [i32; 1] = [windows_sys::Win32::Foundation::ERROR_TOO_MANY_OPEN_FILES.cast_signed()];
    error.raw_os_error().is_some_and(|code| CODES.contains(&code))
}

/// Returns how many files the process may have open.
pub fn descriptor_limit() -> u64 {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    #[cfg(windows)]
    return u64::MAX;
}

/// Copies the read, write and execute permissions, but not the set-id bits. Does nothing on a file system without
/// modes.
#[cfg(unix)]
pub fn copy_access(from: &Metadata, to: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    match to.set_permissions(PermissionsExt::from_mode(from.mode() & 0o777)) {
        Err(error) if is_unsupported_link_or_mode(&error) => Ok(()),
        result => result,
    }
}

#[cfg(windows)]
#[expect(clippy::unnecessary_wraps, reason = "the signature is that of the Unix function")]
pub fn copy_access(_from: &Metadata, _to: &File) -> io::Result<()> {
    Ok(())
}

/// Flushes `files` to disk, and returns a result for each. `progress` is called before each file's flush, and an error
/// from it becomes that file's result.
#[cfg(not(target_vendor = "apple"))]
pub fn sync_files(files: &[&File], progress: impl Fn() -> io::Result<()>) -> Vec<io::Result<()>> {
    // A failed `syncfs` does not say which file failed, so we then flush each file to get its own error.
    #[cfg(target_os = "linux")]
    if linux::should_use_syncfs(files) && rustix::fs::syncfs(files[0]).is_ok() {
        return files.iter().map(|_| Ok(())).collect();
    }
    for file in files {
        super::start_writeback(file, 0);
    }
    files.iter().map(|file| progress().and_then(|()| super::sync_file(file))).collect()
}

/// Flushes `files` to disk, and returns a result for each. On macOS, `fsync` only passes the data to the drive. One
/// slow `F_FULLFSYNC` then empties the drive's cache for all the files at once.
#[cfg(target_vendor = "apple")]
pub fn sync_files(files: &[&File], progress: impl Fn() -> io::Result<()>) -> Vec<io::Result<()>> {
    let hand_to_drive = |file: &File| match rustix::fs::fsync(file).map_err(io::Error::from) {
        Err(error) if super::is_unsupported(&error) => Ok(()),
        result => result,
    };
    let handed: Vec<_> = files.iter().map(|file| progress().and_then(|()| hand_to_drive(file))).collect();
    let is_flushed = are_on_one_device(files) && super::sync_file(files[0]).is_ok();
    let finish = |file: &File| if is_flushed { Ok(()) } else { progress().and_then(|()| super::sync_file(file)) };
    handed.into_iter().zip(files).map(|(handed, file)| handed.and_then(|()| finish(file))).collect()
}

/// Returns whether all `files` are on the same device. Returns false for an empty list.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn are_on_one_device(files: &[&File]) -> bool {
    use std::os::unix::fs::MetadataExt;
    let mut devices = files.iter().map(|file| file.metadata().ok().map(|metadata| metadata.dev()));
    devices.next().flatten().is_some_and(|first| devices.all(|device| device == Some(first)))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::{File, read_to_string};

    /// `syncfs` waits for every program's writes to the file system, so it is not worth the risk for fewer files than
    /// this.
    const FEWEST_FILES: usize = 16;
    /// Roughly how much a disk can write in the time that it takes to flush one file.
    const KILOBYTES_PER_FLUSH: usize = 512;
    /// The statfs(2) numbers of ext4, XFS, Btrfs and F2FS. On FUSE, network and overlay file systems, `syncfs` may
    /// return before the data is on disk, or fail to report an error.
    const LOCAL_FILE_SYSTEMS: [u32; 4] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010];
    /// Before this kernel, `syncfs` reported no write errors.
    const OLDEST_KERNEL: (u32, u32) = (5, 8);

    /// Returns whether one `syncfs` is as safe as flushing each file, and faster. Returns false if any fact is unknown.
    pub fn should_use_syncfs(files: &[&File]) -> bool {
        let read = |path| read_to_string(path).unwrap_or_default();
        files.len() >= FEWEST_FILES
            && is_local(files[0])
            && kernel_version(&read("/proc/sys/kernel/osrelease")) >= Some(OLDEST_KERNEL)
            && unwritten_kilobytes(&read("/proc/meminfo")).is_some_and(|all| all <= files.len() * KILOBYTES_PER_FLUSH)
            && super::are_on_one_device(files)
    }

    fn is_local(file: &File) -> bool {
        let kind = rustix::fs::fstatfs(file).ok().and_then(|stat| u32::try_from(stat.f_type).ok());
        kind.is_some_and(|kind| LOCAL_FILE_SYSTEMS.contains(&kind))
    }

    fn kernel_version(release: &str) -> Option<(u32, u32)> {
        let mut numbers = release.split(|character: char| !character.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// Returns how much data the whole machine has yet to write to its disks, from the text of `/proc/meminfo`.
    fn unwritten_kilobytes(meminfo: &str) -> Option<usize> {
        let field = |name| meminfo.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
        ["Dirty:", "Writeback:"].into_iter().map(|name| field(name)?.trim().parse::<usize>().ok()).sum()
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn kernels_are_compared_by_number() {
            let releases = ["4.18.0-553.el8_10.x86_64\n", "5.4.0", "5.8-rc1", "5.15.167.4-microsoft-standard-WSL2", ""];
            let are_new_enough = releases.map(|release| kernel_version(release) >= Some(OLDEST_KERNEL));
            assert_eq!(are_new_enough, [false, false, true, true, false]);
        }

        #[test]
        fn data_on_its_way_to_the_disk_counts_as_unwritten() {
            assert_eq!(unwritten_kilobytes("Dirty:   1200 kB\nWritebackTmp: 9 kB\nWriteback:  34 kB\n"), Some(1234));
            assert_eq!(unwritten_kilobytes("Dirty:   1200 kB\n"), None);
        }
    }
}
