//! Implements the operations on files and processes that differ by platform, for Unix. `windows.rs` is its counterpart.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// Returns options that open a file for reading. Opening a named pipe with them does not wait for a writer.
pub fn reading() -> OpenOptions {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    options
}

/// Returns options that open a file for appending. Only the owner can access a new file, and opening a symbolic link
/// fails.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

pub fn create_private_dirs(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

/// Returns whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let open = file.metadata()?;
    let named = path.metadata()?;
    Ok((open.dev(), open.ino()) == (named.dev(), named.ino()))
}

pub fn open_lock(path: &Path) -> io::Result<File> {
    private().create(true).open(path)
}

fn is_errno(error: &io::Error, codes: &[libc::c_int]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Returns whether `error` means that the file system does not support the operation.
pub fn is_unsupported(error: &io::Error) -> bool {
    is_errno(error, &[libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOSYS, libc::EINVAL, libc::ENOLCK])
}

/// Returns whether a rename failed because its target is open, which happens on SMB.
pub fn is_held_open(error: &io::Error) -> bool {
    is_errno(error, &[libc::EBUSY, libc::ETXTBSY, libc::EACCES])
}

/// Returns whether a change of owner or mode succeeded. Two failures are expected and return false: FAT and SMB have no
/// owners or modes, and only a group's members may assign a file to that group.
fn was_set(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if is_unsupported(&error) || is_errno(&error, &[libc::EPERM]) => Ok(false),
        result => result.map(|()| true),
    }
}

/// Gives `to` the owner, mode, ACL and other attributes of `from`. Fails if the owner cannot be preserved, because the
/// owner would otherwise lose the file.
pub fn copy_owner_and_rights(from: &File, to: &File) -> io::Result<()> {
    let old = from.metadata()?;
    let new = to.metadata()?;
    let mut mode = old.mode();
    if new.uid() != old.uid() {
        fchown(to, Some(old.uid()), None)?;
    }
    if new.gid() != old.gid() && !was_set(fchown(to, None, Some(old.gid())))? {
        // The file now belongs to a different group, so limit the group's rights to those that everyone had.
        mode &= !0o070 | (mode << 3);
    }
    super::attributes::copy(from, to)?;
    // Copying an ACL also sets the mode. We avoid setting it again, because on NFS that would replace the ACL.
    if to.metadata()?.mode() != mode {
        was_set(to.set_permissions(PermissionsExt::from_mode(mode)))?;
    }
    Ok(())
}

/// Returns whether this user may write in `folder` or, if it does not exist, in its nearest existing parent.
pub fn may_create(folder: &Path) -> bool {
    for ancestor in folder.ancestors() {
        match rustix::fs::access(ancestor, rustix::fs::Access::WRITE_OK) {
            Err(Errno::NOENT) => {}
            result => return result.is_ok(),
        }
    }
    false
}

/// If we run as root, gives `path` the user and group of `owner`. Any other user already owns the files that they
/// create.
pub fn chown_if_root(owner: &Metadata, path: &Path) -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    was_set(std::os::unix::fs::lchown(path, Some(owner.uid()), Some(owner.gid()))).map(drop)
}

/// Asks the kernel to start writing `file` to disk from `offset` on, so that a later flush finishes sooner.
pub fn start_writeback(file: &File, offset: u64) {
    // This advice starts writing dirty pages to disk, and does not discard them.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, offset, None, rustix::fs::Advice::DontNeed);
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset);
}

/// Flushes `file` to disk. On macOS, Rust uses `F_FULLFSYNC`, which SMB does not support, so we fall back to a plain
/// `fsync`. If that is unsupported too, the file system cannot be flushed, and the call succeeds.
pub fn sync_file(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if is_unsupported(&error) => match rustix::fs::fsync(file).map_err(io::Error::from) {
            Err(error) if is_unsupported(&error) => Ok(()),
            result => result,
        },
        result => result,
    }
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    sync_file(&File::open(path)?)
}

/// Returns whether a pid that was recorded in `domain` means the same process to us, which is not so for another
/// machine or container. On Linux, Claude Code writes the domain as `linux:<machine id>:<pid namespace>`.
pub fn shares_pids_with(domain: &str) -> io::Result<bool> {
    let Some(theirs) = domain.strip_prefix("linux:") else { return Ok(!cfg!(target_os = "linux")) };
    let Some(namespace) = super::if_present(std::fs::read_link("/proc/self/ns/pid"))? else { return Ok(false) };
    let machine = super::if_present(std::fs::read_to_string("/etc/machine-id"))?.unwrap_or_default();
    Ok(theirs.ends_with(&*namespace.to_string_lossy()) && theirs.starts_with(machine.trim()))
}

/// Returns whether process `pid` is running. `started` is its start time from `/proc`, which detects a reused pid.
pub fn is_running(pid: u32, started: Option<&str>) -> bool {
    let Some(id) = i32::try_from(pid).ok().and_then(Pid::from_raw) else { return false };
    if test_kill_process(id) == Err(Errno::SRCH) {
        return false;
    }
    let Ok(stat) = std::fs::read_to_string(format!("/proc/{pid}/stat")) else { return true };
    // proc_pid_stat(5): after the command's name come the state (field 3) and the start time (field 22).
    let mut fields = stat.rsplit(')').next().unwrap_or_default().split_ascii_whitespace();
    fields.next() != Some("Z") && started.is_none_or(|started| fields.nth(18) == Some(started))
}

/// Returns whether any process has `file` open for writing, or `None` if that is unknown. The kernel grants a read
/// lease only on a file without writers, so we ask for one. We must have opened `file` read-only.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no crate wraps leases")]
pub fn has_writers(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    /// The statfs(2) numbers of NFS, CIFS and SMB2. These also deny a lease that their server has not granted, so a
    /// denial does not prove that there is a writer.
    const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xFF53_4D42, 0xFE53_4D42];

    // SAFETY: the descriptor is open while `file` is borrowed, and each command takes an integer, not a pointer.
    let control = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == 0;
    // Breaking a lease raises SIGIO, which would kill the host; SIGURG is ignored by default.
    if !control(F_SETSIG, libc::SIGURG) {
        return None;
    }
    if control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    if io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock {
        return None;
    }
    let file_system = u32::try_from(rustix::fs::fstatfs(file).ok()?.f_type).ok()?;
    if NETWORK_FILE_SYSTEMS.contains(&file_system) { None } else { Some(true) }
}

#[cfg(not(target_os = "linux"))]
pub fn has_writers(_file: &File) -> Option<bool> {
    None
}
