//! Keeps a transcript open for reading while clients may still append to it.

use std::fs::{File, Metadata};
use std::path::Path;
use std::time::{Duration, Instant};

use super::Source;
use crate::error::Result;
use crate::fs;
use crate::job::JobContext;

/// How long a file must stay unchanged before we treat an unfinished last line as torn, and not as still being written.
pub const QUIET_PERIOD: Duration = Duration::from_millis(25);
/// If a file was last modified longer ago than this, we assume that no write is in progress.
const RECENT: Duration = Duration::from_secs(2);
/// How long to wait for a writer to close the file. Clients keep it open only for a single write.
pub const WRITER_TIMEOUT: Duration = Duration::from_secs(2);

/// An open transcript, as it is before a rewrite replaces it.
pub struct Original {
    pub(super) file: File,
    /// The file's metadata at the time it was opened.
    pub metadata: Metadata,
}

impl Original {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, metadata) = fs::open_regular(path)?;
        Ok(Self { file, metadata })
    }

    /// Returns a source that ends where the file ended when it was opened.
    pub fn source<'a>(&'a self, job: &'a JobContext) -> Source<'a> {
        Source::file(&self.file, self.metadata.len(), job)
    }

    /// Returns a source that also includes everything appended since the file was opened.
    pub(super) fn current<'a>(&'a self, job: &'a JobContext) -> Result<Source<'a>> {
        Ok(Source::file(&self.file, self.file.metadata()?.len(), job))
    }

    pub fn has_grown(&self) -> Result<bool> {
        Ok(self.file.metadata()?.len() > self.metadata.len())
    }

    /// Returns whether `path` still names this file, and nobody has written to the file since it was opened.
    pub fn is_unchanged(&self, path: &Path) -> Result<bool> {
        let now = self.file.metadata()?;
        Ok(fs::is_at(&self.file, path)?
            && now.len() == self.metadata.len()
            && now.modified()? == self.metadata.modified()?)
    }

    /// Returns the file's content without a last line that a client is still writing, because that line would look
    /// torn. An unfinished last line is included if the file is not growing.
    pub fn stable_source<'a>(&'a self, job: &'a JobContext) -> Result<Source<'a>> {
        let source = self.source(job);
        if source.is_line_start(source.len)? {
            return Ok(source);
        }
        // A modification time in the future also counts as recent.
        let is_recent = self.metadata.modified()?.elapsed().ok().is_none_or(|age| age < RECENT);
        if is_recent && !self.has_grown()? {
            job.compute(|| std::thread::sleep(QUIET_PERIOD));
        }
        Ok(if self.has_grown()? { source.prefix(source.last_line_start()?) } else { source })
    }

    /// Returns whether any process has the file open for writing. `path` is the file's real path.
    ///
    /// Returns false if the system cannot tell. The rewrite then goes ahead, and copies over any lines that are written
    /// to the old file just after the rename.
    pub(super) fn has_writer(&self, path: &Path, job: &JobContext) -> bool {
        // On a Windows share, the check could make a client's append fail. A share never replaces an open file, so the
        // rename itself will detect a writer.
        if fs::is_on_windows_share(path) {
            return false;
        }
        fs::has_writers(&self.file).unwrap_or_else(|| job.compute(|| fs::is_open_for_writing(path)).unwrap_or(false))
    }

    /// Waits for all writers to close the file, and returns whether they did so in time. One check is not enough,
    /// because a child process that the host is forking holds the host's files open until it starts its own program.
    pub fn wait_for_writers(&self, path: &Path, job: &JobContext) -> Result<bool> {
        let since = Instant::now();
        while self.has_writer(path, job) {
            if since.elapsed() >= WRITER_TIMEOUT {
                tracing::debug!(file = %path.display(), "a writer keeps the file open");
                return Ok(false);
            }
            job.step()?;
            job.wait(Duration::from_millis(2))?;
        }
        Ok(true)
    }
}
