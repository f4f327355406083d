//! Writes side files, which hold content that a repair has moved out of a transcript.
//!
//! Once its repair is committed, we never delete a side file, not even in an undo, because a fork or a copy of the
//! session may refer to it. The file disappears when the client deletes the session's folder.

use std::io::Write;
use std::path::Path;

use tracing::debug;

use crate::error::{AtPath, Result};
use crate::fs::{self, Fingerprint, Original, TemporaryFiles};
use crate::job::JobContext;
use crate::jsonl::Source;
use crate::rules::SideFile;

/// The `.gitignore` patterns for our files only. The client keeps its own files in the same folder, and git should
/// still see those.
const GIT_PATTERNS: &str = "/threadmend-*\n/.gitignore\n";

/// Writes those of `files` that are missing or incomplete in `folder`. They are flushed only if `is_only_copy` is set,
/// because otherwise the journal holds the same text and has been flushed already.
pub fn write(folder: &Path, files: &[SideFile], is_only_copy: bool, temporary_files: TemporaryFiles) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let created = temporary_files.folder(folder, GIT_PATTERNS)?;
    for SideFile { name, content } in files {
        let path = folder.join(name);
        let (mut file, missing) = match existing_prefix_len(&path, content, temporary_files.job).at(&path)? {
            Some(len) if len == content.len() => continue,
            // Another transcript may already refer to this file, so it must not be registered as temporary.
            Some(len) => (fs::open_for_owner(temporary_files.owner, &path).at(&path)?, &content[len..]),
            None => (temporary_files.file(&path).at(&path)?, &content[..]),
        };
        file.write_all(missing).at(&path)?;
        if is_only_copy {
            fs::sync_file(&file).at(&path)?;
        }
        temporary_files.job.step()?;
    }
    if is_only_copy {
        fs::sync_folders(folder, created)?;
    }
    Ok(())
}

/// Returns how many bytes of `content` the file at `path` already holds, since a killed repair may have written only
/// the start. Returns `None` if the file must be created. A file with different content is first renamed to
/// `*.changed`.
fn existing_prefix_len(path: &Path, content: &[u8], job: &JobContext) -> Result<Option<usize>> {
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
