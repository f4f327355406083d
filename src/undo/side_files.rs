//! Writes side files, which hold content that a repair has moved out of a transcript.
//!
//! A side file is never deleted once its repair is committed, not even by an undo, because a fork or a copy of the
//! session may name it. It goes when the client deletes the session's folder.

use std::io::Write;
use std::path::Path;

use tracing::debug;

use crate::error::{Error, Result};
use crate::fs::{self, Fingerprint, Original, Provisional};
use crate::job::JobContext;
use crate::jsonl::Source;
use crate::rules::SideFile;

/// The client keeps files of its own in the same folder, and git should still see those.
const GIT_PATTERNS: &str = "/threadmend-*\n/.gitignore\n";

/// Writes those of `files` that are not there whole. They are flushed only if they are the only copy of their text:
/// a journal is flushed, and holds the same.
pub fn write(folder: &Path, files: &[SideFile], is_only_copy: bool, provisional: Provisional) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let created = provisional.folder(folder, GIT_PATTERNS)?;
    for SideFile { name, content } in files {
        let path = folder.join(name);
        let (mut file, missing) = match whole_part(&path, content, provisional.job).map_err(Error::about(&path))? {
            Some(len) if len == content.len() => continue,
            // Another transcript may name it already, so it is no litter.
            Some(len) => (fs::open_for(provisional.owner, &path).map_err(Error::at(&path))?, &content[len..]),
            None => (provisional.file(&path).map_err(Error::at(&path))?, &content[..]),
        };
        file.write_all(missing).map_err(Error::at(&path))?;
        if is_only_copy {
            fs::sync_file(&file).map_err(Error::at(&path))?;
        }
        provisional.job.step()?;
    }
    if is_only_copy {
        fs::sync_folders(folder, created)?;
    }
    Ok(())
}

/// How much of `content` the file at `path` holds already; a killed repair leaves only the start. `None` if the name is
/// free. A file that holds anything else is moved out of the way.
fn whole_part(path: &Path, content: &[u8], job: &JobContext) -> Result<Option<usize>> {
    if !fs::exists(path)? {
        return Ok(None);
    }
    let found = Fingerprint::read(Original::open(path)?.source(job))?;
    if found.is_start_of(Source::memory(content, job))? {
        return Ok(Some(found.len as usize));
    }
    debug!(file = %path.display(), "a side file has been changed, so it is set aside and written again");
    std::fs::rename(path, path.with_added_extension("changed"))?;
    Ok(None)
}
