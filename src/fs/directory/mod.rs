//! Provides `Directory`, an open folder whose entries are accessed by name without following symbolic links.
//!
//! `unix.rs` and `windows.rs` each implement the basic operations. This file builds on them a rename that never
//! overwrites a file.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};

use super::publish::is_unsupported_link_or_mode;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

pub use platform::Directory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    Special,
}

impl EntryKind {
    /// Converts the platform's `FileType`, which comes from cap-std on Unix and from the standard library on Windows.
    /// Both types have the same methods.
    fn from_file_type(file_type: platform::FileType) -> Self {
        if file_type.is_file() {
            Self::File
        } else if file_type.is_dir() {
            Self::Folder
        } else if file_type.is_symlink() {
            Self::Link
        } else {
            Self::Special
        }
    }
}

impl Directory {
    /// Renames `from` to `to`. Fails with `AlreadyExists` if `to` exists, and never replaces it.
    pub fn rename_new(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        #[cfg(unix)]
        match self.rename_exclusively(from, to) {
            Err(error) if is_unsupported_link_or_mode(&error) => {}
            result => return result,
        }
        // Some file systems, such as NFS, have no exclusive rename. A hard link also fails if the name exists.
        match self.hard_link(from, to) {
            Err(error) if is_unsupported_link_or_mode(&error) => self.rename_if_free(from, to),
            Err(error) => Err(error),
            Ok(()) => {
                // The file now has its new name. If the old name cannot be removed, the next run removes it.
                let _ = self.remove_file(from);
                Ok(())
            }
        }
    }

    /// Checks that `to` does not exist and then renames, in two steps. This is the fallback for file systems such as
    /// FAT, which have neither an exclusive rename nor hard links.
    fn rename_if_free(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        #[cfg(unix)]
        let _lock = self.lock()?;
        match super::if_present(self.kind_of(to))? {
            Some(_) => Err(ErrorKind::AlreadyExists.into()),
            None => self.rename(from, to),
        }
    }
}
