//! Creates files and folders that hold conversation text: private to the session's owner, and out of git's sight.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{create_private_dirs, exists, hand_over, if_present, private};
use crate::error::{Error, Result};
use crate::job::JobContext;

pub const GIT_IGNORE: &str = ".gitignore";
/// The pattern for a folder that holds only our files.
pub const EVERYTHING: &str = "*\n";

/// Creates `folder` and those above it, private to `owner`. Returns the new ones, outermost first.
pub fn create_folders_for(owner: &Metadata, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut missing = Vec::new();
    for ancestor in folder.ancestors() {
        if exists(ancestor)? {
            break;
        }
        missing.insert(0, ancestor.to_owned());
    }
    create_private_dirs(folder).map_err(Error::at(folder))?;
    for new in &missing {
        hand_over(owner, new).map_err(Error::at(new))?;
    }
    Ok(missing)
}

/// Opens a file of `owner`'s for appending, and creates it if need be.
pub fn open_for(owner: &Metadata, path: &Path) -> io::Result<File> {
    let file = private().create(true).open(path)?;
    hand_over(owner, path)?;
    Ok(file)
}

/// Gives `folder` a `.gitignore` with `patterns`, unless it has one. An empty one is what a killed run left.
pub fn hide_from_git(owner: &Metadata, folder: &Path, patterns: &str) -> io::Result<()> {
    let path = folder.join(GIT_IGNORE);
    if if_present(path.symlink_metadata())?.is_some_and(|found| found.len() > 0) {
        return Ok(());
    }
    open_for(owner, &path)?.write_all(patterns.as_bytes())
}

/// Creates what a rewrite needs. All of it is litter, which goes again unless the rewrite is committed.
#[derive(Clone, Copy)]
pub struct Provisional<'a> {
    pub owner: &'a Metadata,
    pub job: &'a JobContext,
    /// No other process can be at work on the same file, so temporary names need not differ from theirs.
    pub is_alone: bool,
}

impl Provisional<'_> {
    /// Creates `folder`, in which git is to ignore `patterns`. Returns how many folders that took.
    pub fn folder(self, folder: &Path, patterns: &str) -> Result<usize> {
        let created = create_folders_for(self.owner, folder)?;
        let count = created.len();
        for new in created {
            self.job.add_temporary_file(new);
        }
        let ignore_file = folder.join(GIT_IGNORE);
        if !exists(&ignore_file)? {
            self.job.add_temporary_file(ignore_file);
        }
        hide_from_git(self.owner, folder, patterns).map_err(Error::at(folder))?;
        Ok(count)
    }

    /// Fails if the name is taken.
    pub fn file(self, path: &Path) -> io::Result<File> {
        let file = private().create_new(true).open(path)?;
        self.job.add_temporary_file(path.to_owned());
        hand_over(self.owner, path)?;
        Ok(file)
    }

    /// A new file in `folder`, whose name starts with `prefix`.
    pub fn temporary(self, folder: &Path, prefix: &str) -> Result<(File, PathBuf)> {
        let (file, path) = tempfile::Builder::new()
            .prefix(prefix)
            .rand_bytes(if self.is_alone { 0 } else { 12 })
            .disable_cleanup(true)
            .make_in(folder, |path| self.file(path))
            .map_err(Error::at(folder))?
            .into_parts();
        Ok((file, path.to_path_buf()))
    }
}
