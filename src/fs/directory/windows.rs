//! Windows lists, creates, links, renames and removes by path. The folders on that path are held open, and in such a
//! way that none can be renamed or deleted, so none can be swapped for a link.
//!
//! cap-std does the same, but it asks the handle for its path, and mangles the answer where that is on a share.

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

/// Opens a folder as well as a file, and a link in place of what it points to.
const NO_FOLLOW: u32 = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;

pub struct Directory {
    path: PathBuf,
    /// This folder, and those that it was reached through.
    held: Vec<Rc<File>>,
}

impl Directory {
    /// Links in `path` itself are followed.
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

    /// For reading. A link is opened as a link, which its metadata shows.
    pub fn open_file(&self, name: &OsStr) -> io::Result<File> {
        File::options().read(true).custom_flags(NO_FOLLOW).open(self.path.join(name))
    }

    /// What is created inherits its folder's access list, which under a user's profile is private.
    pub fn create_private_folder(&self, name: &OsStr) -> io::Result<()> {
        fs::create_dir(self.path.join(name))
    }

    /// Fails if the name is taken.
    pub fn create_private_file(&self, name: &OsStr) -> io::Result<File> {
        File::create_new(self.path.join(name))
    }

    pub fn kind_of(&self, name: &OsStr) -> io::Result<EntryKind> {
        Ok(EntryKind::from_file_type(self.path.join(name).symlink_metadata()?.file_type()))
    }

    /// Each name with its kind.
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
