//! Defines where journals are stored.
//!
//! Each session has one [`JournalDir`] in its agent's home. Inside it, a transcript's journals are filed under the
//! transcript's name, and then under the folder that it was in when it was changed:
//!
//! ```text
//! <home>/threadmend/claude/<id>/<id>.jsonl/projects/<project>/000001.undo
//! ```
//!
//! A transcript that has been moved can therefore find its journals by id and name, and a copy can tell that they
//! belong to the original. A file outside a home, or in a read-only home, uses `<its folder>/.threadmend-undo/` in the
//! same way.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::fs;
use crate::job::JobContext;

/// The name of the journal folder that is created next to a transcript when its home cannot be used.
pub const BESIDE: &str = ".threadmend-undo";
/// The extension of a journal whose rewrite has taken place.
pub const DONE: &str = "undo";
/// The extension of a journal while its transcript is being replaced. If the process is killed, only the transcript's
/// bytes show whether the replacement took place.
pub const PENDING: &str = "pending";

pub fn is_journal(path: &Path) -> bool {
    fs::has_extension(path, DONE) || fs::has_extension(path, PENDING)
}

/// Returns the path for a new journal in `folder`, without its extension.
pub fn next_journal(folder: &Path) -> Result<PathBuf> {
    let numbers =
        fs::children(folder)?.into_iter().filter_map(|entry| entry.path().file_stem()?.to_str()?.parse().ok());
    Ok(folder.join(format!("{:06}", numbers.max().unwrap_or(0u32).saturating_add(1))))
}

/// All the journals in one agent's home.
#[derive(Clone)]
pub struct Store {
    pub home: PathBuf,
    /// The agent's name. Two agents can share a home, so each has its own folder there.
    pub agent: &'static str,
}

impl Store {
    pub fn root(&self) -> PathBuf {
        self.home.join("threadmend").join(self.agent)
    }

    pub fn session(&self, id: &str) -> JournalDir {
        // A file named `...jsonl` has the id `..`, which must not become a path outside the root.
        let name = if id.trim_matches('.').is_empty() { "_" } else { id };
        JournalDir { root: self.root().join(name), base: self.home.clone(), store: Some(self.clone()) }
    }
}

/// The journals of one session in a home, or of the files in one folder.
#[derive(Clone)]
pub struct JournalDir {
    pub(super) root: PathBuf,
    /// The transcripts' paths are stored relative to this folder, so that it can be moved or copied as a whole.
    base: PathBuf,
    pub(super) store: Option<Store>,
}

/// A journal, or another file in a folder of journals.
pub struct StoredFile {
    pub path: PathBuf,
    /// The path that the transcript had when this file was written.
    pub origin: PathBuf,
}

impl JournalDir {
    pub fn beside(folder: &Path) -> Self {
        Self { root: folder.join(BESIDE), base: folder.to_owned(), store: None }
    }

    pub(super) fn folder_for(&self, transcript: &Path) -> PathBuf {
        let mut folder = self.root.join(transcript.file_name().unwrap_or_default());
        folder.extend(fs::parent(transcript).strip_prefix(&self.base).into_iter().flatten());
        folder
    }

    /// Lists the files stored for transcripts called `name`, or for all transcripts if `name` is `None`.
    pub(super) fn files(&self, name: Option<&OsStr>, job: &JobContext) -> Result<Vec<StoredFile>> {
        if let Some(store) = &self.store {
            store.migrate(job)?;
        }
        let paths = match fs::descendants(&self.root.join(name.unwrap_or_default())) {
            // If this user may not read the folder, their rewrites cannot have stored journals in it either.
            Err(error) if fs::is_forbidden(&error) => Vec::new(),
            paths => paths?,
        };
        Ok(paths.into_iter().filter_map(|path| Some(StoredFile { origin: self.origin_of(&path)?, path })).collect())
    }

    fn origin_of(&self, stored: &Path) -> Option<PathBuf> {
        let mut parts = stored.parent()?.strip_prefix(&self.root).ok()?.iter();
        let name = parts.next()?;
        Some(self.base.join(parts.as_path()).join(name))
    }

    /// Removes a file, and then its folder if that is empty. A `.gitignore` is removed only together with its folder.
    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        if !path.ends_with(fs::GIT_IGNORE) {
            fs::remove_if_present(path)?;
        }
        let folder = fs::parent(path);
        if fs::children(folder)?.iter().all(|entry| entry.file_name() == fs::GIT_IGNORE) {
            fs::remove_if_present(&folder.join(fs::GIT_IGNORE))?;
            fs::remove_empty_folders(folder, &self.root);
        }
        Ok(())
    }
}
