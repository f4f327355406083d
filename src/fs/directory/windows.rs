//! Implements `Directory` on Windows, where listing, creating, linking, renaming and removing all work by path. Every
//! folder on the path is held open in a mode that prevents renaming or deleting it, so none can be replaced with a
//! link.
//!
//! cap-std uses the same technique, but it asks the handle for its path, and corrupts that path on a network share.

use std::ffi::{OsStr, OsString};
pub use std::fs::FileType;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ, FILE_SHARE_WRITE,
};

use super::EntryKind;

/// These flags allow opening a folder as well as a file, and open a link itself instead of its target.
const NO_FOLLOW: u32 = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;

pub struct Directory {
    path: PathBuf,
    /// Open handles to this folder and to the parent folders through which it was opened.
    held: Vec<Rc<File>>,
}

impl Directory {
    /// Opens the folder at `path`. Unlike the other methods, this one follows links.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::hold(path.to_owned(), FILE_FLAG_BACKUP_SEMANTICS, Vec::new())
    }

    pub fn open_folder(&self, name: &OsStr) -> io::Result<Self> {
        Self::hold(self.path.join(name), NO_FOLLOW, self.held.clone())
    }

    fn hold(path: PathBuf, flags: u32, mut held: Vec<Rc<File>>) -> io::Result<Self> {
        let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE;
        let folder = File::options().read(true).custom_flags(flags).share_mode(sharing).open(&path)?;
        if !folder.metadata()?.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        held.push(Rc::new(folder));
        Ok(Self { path, held })
    }

    /// Opens a file for reading. If the name is a link, the link itself is opened, and its metadata shows that.
    pub fn open_file(&self, name: &OsStr) -> io::Result<File> {
        File::options().read(true).custom_flags(NO_FOLLOW).open(self.path.join(name))
    }

    /// Creates a folder. It inherits its parent's ACL, which is private inside a user's profile.
    pub fn create_private_folder(&self, name: &OsStr) -> io::Result<()> {
        fs::create_dir(self.path.join(name))
    }

    /// Creates a file. Fails if the name already exists.
    pub fn create_private_file(&self, name: &OsStr) -> io::Result<File> {
        File::create_new(self.path.join(name))
    }

    pub fn kind_of(&self, name: &OsStr) -> io::Result<EntryKind> {
        Ok(EntryKind::from_file_type(self.path.join(name).symlink_metadata()?.file_type()))
    }

    /// Lists the name and kind of each entry.
    pub fn entries(&self) -> io::Result<impl Iterator<Item = io::Result<(OsString, EntryKind)>>> {
        Ok(self.path.read_dir()?.map(|entry| {
            let entry = entry?;
            Ok((entry.file_name(), EntryKind::from_file_type(entry.file_type()?)))
        }))
    }

    pub fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    pub(super) fn hard_link(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        fs::hard_link(self.path.join(from), self.path.join(to))
    }

    pub(super) fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }
}
