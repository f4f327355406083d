//! Creates a new session file atomically. The contents go to a temporary draft, which is then renamed without replacing
//! any existing file.

use std::fs::Metadata;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{AtPath, Error, Result};
use crate::fs;
use crate::import::lenient;
use crate::job::JobContext;

/// No client treats a file with this extension as a session.
const DRAFT_EXTENSION: &str = "threadmend-tmp";
/// A running conversion never goes this long without writing, so an older draft is abandoned.
const ABANDONED_AFTER: Duration = Duration::from_hours(24);

/// Creates the file at `path`. The file and any new folders get the owner of the nearest folder that already exists.
pub fn write(path: &Path, job: &JobContext, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::Internal("a new session has no file name".to_owned()));
    };
    let draft = path.with_extension(DRAFT_EXTENSION);
    let place = || {
        job.step()?;
        let owner = nearest_metadata(folder)?;
        fs::create_folders_for(&owner, folder)?;
        let file = fs::private().write(true).create_new(true).open(&draft)?;
        job.add_temporary_file(draft.clone());
        // The lock tells other processes that the draft is in use. On a file system without locks, they go by its age.
        let _ = file.lock();
        fs::chown_if_root(&owner, &draft)?;
        let mut out = BufWriter::with_capacity(256 << 10, ProgressWriter { file: &file, job });
        contents(&mut out)?;
        out.flush()?;
        drop(out);
        fs::sync_file(&file)?;
        let handle = fs::Directory::open(folder)?;
        job.commit()?;
        handle.rename_new(draft.file_name().unwrap_or_default(), name)
    };
    if let Err(error) = place() {
        job.remove_temporary_files();
        return job.check().and(Err(Error::at(folder, error)));
    }
    job.keep_temporary_files();
    if let Err(error) = fs::sync_folder(folder).at(folder) {
        job.warn_that("the session was written, but may be lost in a power failure", &error);
    }
    Ok(())
}

fn nearest_metadata(folder: &Path) -> io::Result<Metadata> {
    for ancestor in folder.ancestors() {
        if let Some(metadata) = fs::if_present(ancestor.metadata())? {
            return Ok(metadata);
        }
    }
    Err(io::ErrorKind::NotFound.into())
}

/// Deletes the drafts that killed conversions have left behind, because each one holds a copy of a conversation.
pub fn clear_abandoned(folders: &[PathBuf], job: &JobContext) {
    let ending = format!(".{DRAFT_EXTENSION}");
    for (_, draft) in folders.iter().flat_map(|folder| lenient::ending_in(&ending, folder, job)) {
        lenient::attempt(&draft, job, clear_if_abandoned(&draft));
    }
}

fn clear_if_abandoned(draft: &Path) -> Result<()> {
    let (file, metadata) = fs::open_regular(draft)?;
    let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
    // A writer locks its draft before the first write, so a draft that has content and no lock is abandoned.
    if is_old || (metadata.len() > 0 && file.try_lock_shared().is_ok()) {
        tracing::debug!(?draft, "deleting what a killed conversion left");
        fs::remove_if_present(draft)?;
    }
    Ok(())
}

/// A file writer that reports each write as progress, and fails once the call has been aborted or has timed out.
struct ProgressWriter<'a> {
    file: &'a std::fs::File,
    job: &'a JobContext,
}

impl Write for ProgressWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.job.step()?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
