//! Lists the contents of folders in name order, either one level deep or recursively.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use super::if_present;
use crate::error::{AtPath, Error, Result};
use crate::job::JobContext;

/// Returns the entries of a folder in name order, or none if there is no such folder.
pub fn children(folder: &Path) -> Result<Vec<DirEntry>> {
    let list = || if_present(folder.read_dir())?.into_iter().flatten().collect::<io::Result<Vec<_>>>();
    let mut entries = list().at(folder)?;
    entries.sort_by_cached_key(DirEntry::file_name);
    Ok(entries)
}

/// Returns the same as `Walk::descendants`, but fails if any folder cannot be listed.
pub fn descendants(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut walk = Walk::default();
    let found = walk.descendants(folder, &JobContext::default());
    walk.failures.into_iter().next().map_or(Ok(found), Err)
}

/// Lists many folders. If one cannot be listed, the walk records the error and continues.
#[derive(Default)]
pub struct Walk {
    /// Every folder that the walk has tried to list.
    pub folders: Vec<PathBuf>,
    pub failures: Vec<Error>,
}

impl Walk {
    pub fn children(&mut self, folder: &Path, job: &JobContext) -> Vec<DirEntry> {
        self.folders.push(folder.to_owned());
        job.step().and_then(|()| children(folder)).unwrap_or_else(|error| {
            self.failures.push(error);
            Vec::new()
        })
    }

    /// Returns everything below `folder` that is not a folder, in name order. Links to folders are not followed, so the
    /// walk cannot loop.
    pub fn descendants(&mut self, folder: &Path, job: &JobContext) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for entry in self.children(folder, job) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.append(&mut self.descendants(&entry.path(), job));
            } else {
                found.push(entry.path());
            }
        }
        found
    }
}
