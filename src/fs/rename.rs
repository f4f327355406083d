//! Moving a file or a folder to another folder, and the links that can stand in for one.

use std::io::{self, ErrorKind};
use std::path::Path;

/// Fails with `AlreadyExists` rather than replace anything.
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

/// Gives `file` a second name that is to be removed again. On Windows, a program that holds a file and shares no
/// deleting keeps every one of its names from being removed, so then this fails.
pub fn link_for_now(file: &Path, link: &Path) -> io::Result<()> {
    #[cfg(windows)]
    {
        use std::os::windows::fs::OpenOptionsExt;
        std::fs::File::options().access_mode(windows_sys::Win32::Storage::FileSystem::DELETE).open(file)?;
    }
    std::fs::hard_link(file, link)
}

/// On Windows, only some users may do this.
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

/// Whether a path could not be followed because its links go round in a circle.
pub fn is_link_loop(error: &io::Error) -> bool {
    #[cfg(unix)]
    const CODE: i32 = libc::ELOOP;
    #[cfg(windows)]
    const CODE: i32 = windows_sys::Win32::Foundation::ERROR_CANT_RESOLVE_FILENAME.cast_signed();
    error.raw_os_error() == Some(CODE)
}
