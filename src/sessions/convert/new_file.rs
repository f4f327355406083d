//! Writes a file that appears whole or not at all, and never in the place of another.

use std::fs::Metadata;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::fs;
use crate::import::lenient;
use crate::job::JobContext;

/// No client takes a file with this ending for a session.
const DRAFT_EXTENSION: &str = "threadmend-tmp";
/// No conversion goes this long without a write.
const SURELY_ABANDONED: Duration = Duration::from_hours(24);

/// The new file and its folders belong to whoever owns the folder that they are put in.
pub fn write(path: &Path, job: &JobContext, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::Internal("a new session has no file name".to_owned()));
    };
    let draft = path.with_extension(DRAFT_EXTENSION);
    let place = || {
        job.step().map_err(io::Error::other)?;
        let owner = nearest_metadata(folder)?;
        fs::create_folders_for(&owner, folder).map_err(io::Error::other)?;
        let file = fs::private().write(true).create_new(true).open(&draft)?;
        job.add_temporary_file(draft.clone());
        // The lock shows that this process lives. A disk without locks has its drafts judged by their age.
        let _ = file.lock();
        fs::hand_over(&owner, &draft)?;
        let mut out = BufWriter::with_capacity(256 << 10, Watched { file: &file, job });
        contents(&mut out)?;
        out.flush()?;
        drop(out);
        fs::sync_file(&file)?;
        let handle = fs::Directory::open(folder)?;
        job.commit().map_err(io::Error::other)?;
        handle.rename_new(draft.file_name().unwrap_or_default(), name)
    };
    if let Err(error) = place() {
        job.remove_temporary_files();
        return job.check().and(Err(Error::at(folder)(error)));
    }
    job.keep_temporary_files();
    if let Err(error) = fs::sync_folder(folder).map_err(Error::at(folder)) {
        job.warn(error.code(), format!("the session was written, but may not outlast a power cut: {error}"));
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

/// Deletes the drafts of conversions that were killed, each of which holds a conversation.
pub fn clear_abandoned(folders: &[PathBuf], job: &JobContext) {
    let ending = format!(".{DRAFT_EXTENSION}");
    for (_, draft) in folders.iter().flat_map(|folder| lenient::ending_in(&ending, folder, job)) {
        lenient::attempt(&draft, job, clear_if_abandoned(&draft));
    }
}

fn clear_if_abandoned(draft: &Path) -> Result<()> {
    let (file, metadata) = fs::open_regular(draft)?;
    let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age > SURELY_ABANDONED);
    // A draft is locked before its first byte is written.
    if is_old || (metadata.len() > 0 && file.try_lock_shared().is_ok()) {
        tracing::debug!(?draft, "deleting what a killed conversion left");
        fs::remove_if_present(draft)?;
    }
    Ok(())
}

/// Every write counts as progress, and fails once the call has been given up.
struct Watched<'a> {
    file: &'a std::fs::File,
    job: &'a JobContext,
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.job.step().map_err(io::Error::other)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
