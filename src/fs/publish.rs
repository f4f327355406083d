//! The system calls that put many new files on disk.

use std::fs::{File, Metadata};
use std::io;

/// Like `is_unsupported`, for links and modes, which FAT refuses with `EPERM`.
pub(super) fn is_lacking(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::EPERM) {
        return true;
    }
    super::is_unsupported(error)
}

/// Whether the process or the machine has no descriptor to spare.
pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    #[cfg(unix)]
    const CODES: [i32; 2] = [libc::EMFILE, libc::ENFILE];
    #[cfg(windows)]
    const CODES: [i32; 1] = [windows_sys::Win32::Foundation::ERROR_TOO_MANY_OPEN_FILES.cast_signed()];
    error.raw_os_error().is_some_and(|code| CODES.contains(&code))
}

/// How many files the process may have open.
pub fn descriptor_limit() -> u64 {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    #[cfg(windows)]
    return u64::MAX;
}

/// Copies who may read, write and run a file, but not the set-id bits. A disk without modes keeps its own.
#[cfg(unix)]
pub fn copy_access(from: &Metadata, to: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    match to.set_permissions(PermissionsExt::from_mode(from.mode() & 0o777)) {
        Err(error) if is_lacking(&error) => Ok(()),
        result => result,
    }
}

#[cfg(windows)]
#[expect(clippy::unnecessary_wraps, reason = "the signature is that of the Unix function")]
pub fn copy_access(_from: &Metadata, _to: &File) -> io::Result<()> {
    Ok(())
}

/// Puts the data of `files` on disk, and says for each whether that worked. `progress` is called between waits for
/// the disk, and its error fails the files that are left.
#[cfg(not(target_vendor = "apple"))]
pub fn sync_files(files: &[&File], progress: impl Fn() -> io::Result<()>) -> Vec<io::Result<()>> {
    // A failed `syncfs` does not say which file it failed for. Each open file still has its own error to give.
    #[cfg(target_os = "linux")]
    if linux::suits_syncfs(files) && rustix::fs::syncfs(files[0]).is_ok() {
        return files.iter().map(|_| Ok(())).collect();
    }
    for file in files {
        super::start_writeback(file, 0);
    }
    files.iter().map(|file| progress().and_then(|()| super::sync_file(file))).collect()
}

/// Here `fsync` only hands the data to the drive. The slow `F_FULLFSYNC` then empties the drive's cache, of every
/// file's data at once.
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

/// False of no files.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn are_on_one_device(files: &[&File]) -> bool {
    use std::os::unix::fs::MetadataExt;
    let mut devices = files.iter().map(|file| file.metadata().ok().map(|metadata| metadata.dev()));
    devices.next().flatten().is_some_and(|first| devices.all(|device| device == Some(first)))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::{File, read_to_string};

    /// `syncfs` waits for everything that anyone has written to the disk, which is too much to risk for a few files.
    const FEWEST_FILES: usize = 16;
    /// About what a disk writes in the time that one file's own flush takes.
    const KILOBYTES_PER_FLUSH: usize = 512;
    /// ext4, XFS, Btrfs and F2FS, as statfs(2) numbers them. On FUSE, network and overlay file systems, `syncfs` may
    /// return before the data is safe, or keep an error to itself.
    const LOCAL_FILE_SYSTEMS: [u32; 4] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010];
    /// Before this kernel, `syncfs` reported no write errors.
    const OLDEST_KERNEL: (u32, u32) = (5, 8);

    /// Whether one `syncfs` is as safe as a flush of each file, and quicker. What cannot be found out counts as no.
    pub fn suits_syncfs(files: &[&File]) -> bool {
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

    /// What the whole machine has yet to write to its disks.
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
