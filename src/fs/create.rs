//! Creates files and folders that hold conversation text. Only the session's owner can read them, and git ignores them.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{chown_if_root, create_private_dirs, exists, if_present, private};
use crate::error::{AtPath, Result};
use crate::job::JobContext;

pub const GIT_IGNORE: &str = ".gitignore";
/// The `.gitignore` pattern for a folder that holds only our files.
pub const EVERYTHING: &str = "*\n";

/// Creates `folder` and any missing parents, private to the user who owns the file that `owner` describes. Returns the
/// folders that it created, outermost first.
pub fn create_folders_for(owner: &Metadata, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut missing = Vec::new();
    for ancestor in folder.ancestors() {
        if exists(ancestor)? {
            break;
        }
        missing.insert(0, ancestor.to_owned());
    }
    create_private_dirs(folder).at(folder)?;
    for new in &missing {
        chown_if_root(owner, new).at(new)?;
    }
    Ok(missing)
}

/// Opens a private file for appending, and creates it if necessary. If we run as root, the file is given to the user
/// who owns the file that `owner` describes.
pub fn open_for_owner(owner: &Metadata, path: &Path) -> io::Result<File> {
    let file = private().create(true).open(path)?;
    chown_if_root(owner, path)?;
    Ok(file)
}

/// Writes a `.gitignore` with `patterns` in `folder`, unless it has one. An empty `.gitignore` counts as missing,
/// because a killed run can leave one.
pub fn hide_from_git(owner: &Metadata, folder: &Path, patterns: &str) -> io::Result<()> {
    let path = folder.join(GIT_IGNORE);
    if if_present(path.symlink_metadata())?.is_some_and(|found| found.len() > 0) {
        return Ok(());
    }
    open_for_owner(owner, &path)?.write_all(patterns.as_bytes())
}

/// Creates the files and folders that a rewrite needs. Each is registered with the job as a temporary file, so it is
/// removed again unless the rewrite is committed.
#[derive(Clone, Copy)]
pub struct TemporaryFiles<'a> {
    pub owner: &'a Metadata,
    pub job: &'a JobContext,
    /// True if no other process can be rewriting the same file. Temporary names then need no random suffix.
    pub is_exclusive: bool,
}

impl TemporaryFiles<'_> {
    /// Creates `folder` with a `.gitignore` that holds `patterns`. Returns how many folders it created, including
    /// parents.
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
        hide_from_git(self.owner, folder, patterns).at(folder)?;
        Ok(count)
    }

    /// Creates a file at `path`. Fails if the path already exists.
    pub fn file(self, path: &Path) -> io::Result<File> {
        let file = private().create_new(true).open(path)?;
        self.job.add_temporary_file(path.to_owned());
        chown_if_root(self.owner, path)?;
        Ok(file)
    }

    /// Creates a file in `folder` whose name starts with `prefix`. Returns the file and its path.
    pub fn temporary(self, folder: &Path, prefix: &str) -> Result<(File, PathBuf)> {
        let (file, path) = tempfile::Builder::new()
            .prefix(prefix)
            .rand_bytes(if self.is_exclusive { 0 } else { 12 })
            .disable_cleanup(true)
            .make_in(folder, |path| self.file(path))
            .at(folder)?
            .into_parts();
        Ok((file, path.to_path_buf()))
    }
}
