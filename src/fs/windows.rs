//! Implements the operations on files and processes that differ by platform, for Windows. `unix.rs` is its counterpart.

#![expect(clippy::unnecessary_wraps, reason = "the signatures are those of the Unix functions")]

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_SHARING_VIOLATION, WAIT_TIMEOUT,
};
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_BACKUP_SEMANTICS;
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject};

/// Returns options that open a file for reading. They open folders too, so that the caller can report "it is a
/// directory" instead of "access denied".
pub fn reading() -> OpenOptions {
    let mut options = File::options();
    options.read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    options
}

/// Returns options that open a file for appending. A new file inherits its folder's ACL, which is private inside a
/// user's profile.
pub fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).append(true);
    options
}

pub fn create_private_dirs(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

/// Returns whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let handle = same_file::Handle::from_file;
    Ok(handle(file.try_clone()?)? == handle(reading().open(path)?)?)
}

/// Opens or creates a lock file. It retries, because opening fails briefly while the previous holder deletes the file.
pub fn open_lock(path: &Path) -> io::Result<File> {
    for attempt in 0..8 {
        match private().create(true).open(path) {
            Err(error) if is_held_open(&error) => std::thread::sleep(Duration::from_millis(1 << attempt)),
            result => return result,
        }
    }
    private().create(true).open(path)
}

/// Returns whether `error` means that a server or share is not responding. The standard library reports that as a
/// missing file.
pub fn is_unreachable(error: &io::Error) -> bool {
    use windows_sys::Win32::Foundation::{ERROR_BAD_NET_NAME, ERROR_BAD_NETPATH};
    is_code(error, ERROR_BAD_NETPATH) || is_code(error, ERROR_BAD_NET_NAME)
}

/// Returns whether `error` means that the file system does not support the operation.
pub fn is_unsupported(error: &io::Error) -> bool {
    is_code(error, ERROR_NOT_SUPPORTED) || is_code(error, ERROR_INVALID_FUNCTION)
}

/// Returns whether a rename or an open failed because some program has the file open.
pub fn is_held_open(error: &io::Error) -> bool {
    is_code(error, ERROR_ACCESS_DENIED) || is_code(error, ERROR_SHARING_VIOLATION)
}

/// Copies the file's attributes. The new file inherits its folder's ACL. Fails for a read-only file, because Windows
/// cannot replace one.
pub fn copy_owner_and_rights(from: &File, to: &File) -> io::Result<()> {
    let permissions = from.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only; `attrib -r` clears that"));
    }
    to.set_permissions(permissions)
}

/// Returns true, because on Windows the only way to find out is to try.
pub fn may_create(_folder: &Path) -> bool {
    true
}

pub fn chown_if_root(_owner: &Metadata, _path: &Path) -> io::Result<()> {
    Ok(())
}

fn is_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}

pub fn start_writeback(_file: &File, _offset: u64) {}

pub fn sync_file(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if is_unsupported(&error) => Ok(()),
        result => result,
    }
}

/// Returns whether a pid that was recorded in `domain` means the same process to us. Pids from WSL and from containers
/// do not.
pub fn shares_pids_with(domain: &str) -> io::Result<bool> {
    Ok(!domain.starts_with("linux:"))
}

/// Does nothing, because NTFS journals a rename itself, and a folder cannot be flushed.
pub fn sync_folder(_path: &Path) -> io::Result<()> {
    Ok(())
}

#[expect(unsafe_code, reason = "the standard library cannot open another process")]
pub fn is_running(pid: u32, _started: Option<&str>) -> bool {
    // SAFETY: the call takes only integers.
    let raw = unsafe { OpenProcess(PROCESS_SYNCHRONIZE, 0, pid) };
    if raw.is_null() {
        return is_code(&io::Error::last_os_error(), ERROR_ACCESS_DENIED);
    }
    // SAFETY: the handle is valid and nothing else owns it.
    let process = unsafe { OwnedHandle::from_raw_handle(raw) };
    // SAFETY: `process` keeps the handle open.
    unsafe { WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT }
}

pub fn has_writers(_file: &File) -> Option<bool> {
    None
}
