use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// Opening does not wait for a pipe's writer.
pub fn reading() -> OpenOptions {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    options
}

/// What is created is the owner's alone, and a link in its place is refused.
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

/// Whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let (open, named) = (file.metadata()?, path.metadata()?);
    Ok((open.dev(), open.ino()) == (named.dev(), named.ino()))
}

pub fn open_lock(path: &Path) -> io::Result<File> {
    private().create(true).open(path)
}

fn is_errno(error: &io::Error, codes: &[libc::c_int]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Whether the file system lacks the operation altogether.
pub fn is_unsupported(error: &io::Error) -> bool {
    is_errno(error, &[libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOSYS, libc::EINVAL, libc::ENOLCK])
}

/// Whether a rename failed because its target is open, as it does on SMB.
pub fn is_held_open(error: &io::Error) -> bool {
    is_errno(error, &[libc::EBUSY, libc::ETXTBSY, libc::EACCES])
}

/// Whether an owner or a mode was set. FAT and SMB have neither, and only a group's members may give it a file.
fn was_set(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if is_unsupported(&error) || is_errno(&error, &[libc::EPERM]) => Ok(false),
        result => result.map(|()| true),
    }
}

/// Gives `to` the owner, mode, access list and other attributes of `from`. Fails if the owner cannot be kept, since that
/// would take the file away from them.
pub fn copy_owner_and_rights(from: &File, to: &File) -> io::Result<()> {
    let (old, new) = (from.metadata()?, to.metadata()?);
    let mut mode = old.mode();
    if new.uid() != old.uid() {
        fchown(to, Some(old.uid()), None)?;
    }
    if new.gid() != old.gid() && !was_set(fchown(to, None, Some(old.gid())))? {
        // The file is now another group's, which must gain no more than anyone had.
        mode &= !0o070 | (mode << 3);
    }
    super::attributes::copy(from, to)?;
    // An access list brings its mode along, and on NFS a change of mode would replace the list.
    if to.metadata()?.mode() != mode {
        was_set(to.set_permissions(PermissionsExt::from_mode(mode)))?;
    }
    Ok(())
}

/// Whether this user may write in `folder`, or else in the nearest folder above it that is there.
pub fn may_create(folder: &Path) -> bool {
    for ancestor in folder.ancestors() {
        match rustix::fs::access(ancestor, rustix::fs::Access::WRITE_OK) {
            Err(Errno::NOENT) => {}
            result => return result.is_ok(),
        }
    }
    false
}

/// Gives what root creates on a user's behalf to that user. Anyone else's files are theirs already.
pub fn hand_over(owner: &Metadata, path: &Path) -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    was_set(std::os::unix::fs::lchown(path, Some(owner.uid()), Some(owner.gid()))).map(drop)
}

/// Asks the kernel to start writing `file` out from `offset` on, so that a later sync has less to wait for.
pub fn start_writeback(file: &File, offset: u64) {
    // Of dirty pages, this advice starts the write and drops none.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, offset, None, rustix::fs::Advice::DontNeed);
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset);
}

/// On macOS, Rust asks for `F_FULLFSYNC`, which SMB refuses although it takes a plain `fsync`. Where that is refused
/// too, the file system has no flush to wait for.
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

/// Whether pids that were counted in `domain` are this process's pids too. On Linux, Claude Code writes
/// `linux:<machine id>:<pid namespace>`.
pub fn shares_pids_with(domain: &str) -> io::Result<bool> {
    let Some(theirs) = domain.strip_prefix("linux:") else { return Ok(!cfg!(target_os = "linux")) };
    let Some(namespace) = super::if_present(std::fs::read_link("/proc/self/ns/pid"))? else { return Ok(false) };
    let machine = super::if_present(std::fs::read_to_string("/etc/machine-id"))?.unwrap_or_default();
    Ok(theirs.ends_with(&*namespace.to_string_lossy()) && theirs.starts_with(machine.trim()))
}

/// Whether the process runs. `started` is its start time as Linux counts it, which tells a reused pid apart.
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

/// Whether any process has `file`, which we opened read-only, open for writing. `None` if there is no telling.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no crate wraps leases")]
pub fn has_writers(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    /// NFS, CIFS and SMB2, as statfs(2) numbers them. They also refuse a lease that their server has not granted.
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
