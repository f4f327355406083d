//! A file that is open for reading while clients may append to it.

use std::fs::{File, Metadata};
use std::path::Path;
use std::time::{Duration, Instant};

use super::Source;
use crate::error::Result;
use crate::fs;
use crate::job::JobContext;

/// How long a file must stand still before an unfinished last line counts as torn rather than in flight.
pub const QUIET: Duration = Duration::from_millis(25);
/// A file that was last written longer ago than this has no write in flight.
const RECENT: Duration = Duration::from_secs(2);
/// How long to wait for a writer to close the file. Clients hold it for a single write.
pub const PATIENCE: Duration = Duration::from_secs(2);

pub struct Original {
    pub(super) file: File,
    /// As it was when opened.
    pub metadata: Metadata,
}

impl Original {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, metadata) = fs::open_regular(path)?;
        Ok(Self { file, metadata })
    }

    /// What the file held when it was opened.
    pub fn source<'a>(&'a self, job: &'a JobContext) -> Source<'a> {
        Source::file(&self.file, self.metadata.len(), job)
    }

    /// What it holds now.
    pub(super) fn current<'a>(&'a self, job: &'a JobContext) -> Result<Source<'a>> {
        Ok(Source::file(&self.file, self.file.metadata()?.len(), job))
    }

    pub fn has_grown(&self) -> Result<bool> {
        Ok(self.file.metadata()?.len() > self.metadata.len())
    }

    /// Whether `path` still leads to this file, and nobody has written to the file since it was opened.
    pub fn is_unchanged(&self, path: &Path) -> Result<bool> {
        let now = self.file.metadata()?;
        Ok(fs::is_at(&self.file, path)?
            && now.len() == self.metadata.len()
            && now.modified()? == self.metadata.modified()?)
    }

    /// Its whole lines, and an unfinished last one unless that is an append in flight, which only looks torn.
    pub fn when_quiet<'a>(&'a self, job: &'a JobContext) -> Result<Source<'a>> {
        let source = self.source(job);
        if source.is_line_start(source.len)? {
            return Ok(source);
        }
        // A time in the future is recent too.
        let is_recent = self.metadata.modified()?.elapsed().ok().is_none_or(|age| age < RECENT);
        if is_recent && !self.has_grown()? {
            job.compute(|| std::thread::sleep(QUIET));
        }
        Ok(if self.has_grown()? { source.prefix(source.last_line_start()?) } else { source })
    }

    /// Whether a process has the file open for writing. `path` is its real path. Where the system cannot tell, a rewrite
    /// goes ahead, and carries over what is written just after it.
    pub(super) fn has_writer(&self, path: &Path, job: &JobContext) -> bool {
        // Asking a share could fail a client's append. It replaces no open file, so the rename itself will tell.
        if fs::is_on_windows_share(path) {
            return false;
        }
        fs::has_writers(&self.file).unwrap_or_else(|| job.compute(|| fs::is_open_for_writing(path)).unwrap_or(false))
    }

    /// Returns whether all writers have closed the file in time. A child that the host is forking counts as a writer of
    /// the host's files until it starts its program, so one look is not enough.
    pub fn wait_for_writers(&self, path: &Path, job: &JobContext) -> Result<bool> {
        let since = Instant::now();
        while self.has_writer(path, job) {
            if since.elapsed() >= PATIENCE {
                tracing::debug!(file = %path.display(), "a writer keeps the file open");
                return Ok(false);
            }
            job.step()?;
            job.wait(Duration::from_millis(2))?;
        }
        Ok(true)
    }
}
