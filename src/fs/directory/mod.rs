//! An open folder, in which files are reached by name and no link is followed.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};

use super::publish::is_lacking;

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
    /// The standard library and cap-std each have a `FileType` of their own, with the same methods.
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
    /// Fails with `AlreadyExists` rather than replace anything.
    pub fn rename_new(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        #[cfg(unix)]
        match self.rename_exclusively(from, to) {
            Err(error) if is_lacking(&error) => {}
            result => return result,
        }
        // Where no rename is exclusive, as on NFS, a link is.
        match self.hard_link(from, to) {
            Err(error) if is_lacking(&error) => self.rename_if_free(from, to),
            Err(error) => Err(error),
            Ok(()) => {
                // The file has its name. If the old name stays too, the next run clears it as a leftover.
                let _ = self.remove_file(from);
                Ok(())
            }
        }
    }

    /// For FAT and its like, where looking at a name and taking it are two steps.
    fn rename_if_free(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        #[cfg(unix)]
        let _turn = self.wait_for_turn()?;
        match super::if_present(self.kind_of(to))? {
            Some(_) => Err(ErrorKind::AlreadyExists.into()),
            None => self.rename(from, to),
        }
    }
}
