//! Moves files and folders without overwriting anything, and creates and removes links to them.

use std::io::{self, ErrorKind};
use std::path::Path;

/// Renames `from` to `to`. Fails with `AlreadyExists` if `to` exists, and never replaces it.
pub fn move_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).map_err(io::Error::from) {
            Err(error) if super::is_unsupported(&error) => {}
            result => return result,
        }
    }
    if super::if_present(to.symlink_metadata())?.is_some() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    std::fs::rename(from, to)
}

/// Creates a hard link to `file` that the caller will remove again. On Windows, this fails if a program has the file
/// open without `FILE_SHARE_DELETE`, because the link could then not be removed.
pub fn create_temporary_link(file: &Path, link: &Path) -> io::Result<()> {
    #[cfg(windows)]
    {
        use std::os::windows::fs::OpenOptionsExt;
        std::fs::File::options().access_mode(windows_sys::Win32::Storage::FileSystem::DELETE).open(file)?;
    }
    std::fs::hard_link(file, link)
}

/// Creates a symbolic link. On Windows, only some accounts have the right to do this.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return if target.is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    };
}

pub fn remove_symlink(link: &Path) -> io::Result<()> {
    if cfg!(windows) && link.is_dir() { std::fs::remove_dir(link) } else { std::fs::remove_file(link) }
}

/// Returns whether `error` means that a path's symbolic links form a loop.
pub fn is_link_loop(error: &io::Error) -> bool {
    #[cfg(unix)]
    const CODE: i32 = libc::ELOOP;
    #[cfg(windows)]
    const CODE: i32 = windows_sys::Win32::Foundation::ERROR_CANT_RESOLVE_FILENAME.cast_signed();
    error.raw_os_error() == Some(CODE)
}
