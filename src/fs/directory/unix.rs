//! Implements `Directory` on Unix. Every call is relative to the folder's descriptor, so replacing one of its parents
//! with a symbolic link cannot redirect the call.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::Path;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
pub use cap_std::fs::FileType;
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use rustix::fs::RenameFlags;

use super::EntryKind;

pub struct Directory(Dir);

impl Directory {
    /// Opens the folder at `path`. Unlike the other methods, this one follows symbolic links.
    pub fn open(path: &Path) -> io::Result<Self> {
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Self)
    }

    pub fn open_folder(&self, name: &OsStr) -> io::Result<Self> {
        self.0.open_dir_nofollow(name).map(Self)
    }

    /// Opens a file for reading. If the file is a named pipe, the call does not wait for a writer.
    pub fn open_file(&self, name: &OsStr) -> io::Result<File> {
        Ok(self.0.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?.into_std())
    }

    pub fn create_private_folder(&self, name: &OsStr) -> io::Result<()> {
        self.0.create_dir_with(name, DirBuilder::new().mode(0o700))
    }

    /// Creates a file that only its owner can access. Fails if the name already exists.
    pub fn create_private_file(&self, name: &OsStr) -> io::Result<File> {
        Ok(self.0.open_with(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?.into_std())
    }

    pub fn kind_of(&self, name: &OsStr) -> io::Result<EntryKind> {
        Ok(EntryKind::from_file_type(self.0.symlink_metadata(name)?.file_type()))
    }

    /// Lists the name and kind of each entry. The kind is `Special` if the file system's listing does not include it.
    pub fn entries(&self) -> io::Result<impl Iterator<Item = io::Result<(OsString, EntryKind)>>> {
        Ok(self.0.entries()?.map(|entry| {
            let entry = entry?;
            Ok((entry.file_name(), entry.file_type().map_or(EntryKind::Special, EntryKind::from_file_type)))
        }))
    }

    pub fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        self.0.remove_file(name)
    }

    pub(super) fn hard_link(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        self.0.hard_link(from, &self.0, to)
    }

    pub(super) fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        self.0.rename(from, &self.0, to)
    }

    pub(super) fn rename_exclusively(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(rustix::fs::renameat_with(&self.0, from, &self.0, to, RenameFlags::NOREPLACE)?)
    }

    /// Locks the folder, so that other runs wait in this call until the returned file is dropped. If the file system
    /// cannot lock a folder, the call succeeds without a lock.
    pub(super) fn lock(&self) -> io::Result<File> {
        let folder = self.0.open(".")?.into_std();
        let _ = folder.lock();
        Ok(folder)
    }
}
