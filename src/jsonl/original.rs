//! A file that is open for reading while clients may append to it.

use std::fs::{File, Metadata};
use std::path::Path;
use std::time::Duration;

use super::Source;
use crate::error::Result;
use crate::os;
use crate::watch::Watch;

/// How long a file must stand still before an unfinished last line counts as torn rather than in flight.
pub const QUIET: Duration = Duration::from_millis(25);
/// A file that was last written longer ago than this has no write in flight.
const RECENT: Duration = Duration::from_secs(2);

pub struct Original {
    pub(super) file: File,
    /// As it was when opened.
    pub metadata: Metadata,
}

impl Original {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, metadata) = os::open_regular(path)?;
        Ok(Self { file, metadata })
    }

    /// What the file held when it was opened.
    pub fn source<'a>(&'a self, watch: &'a Watch) -> Source<'a> {
        Source::file(&self.file, self.metadata.len(), watch)
    }

    /// What it holds now.
    pub(super) fn current<'a>(&'a self, watch: &'a Watch) -> Result<Source<'a>> {
        Ok(Source::file(&self.file, self.file.metadata()?.len(), watch))
    }

    pub fn has_grown(&self) -> Result<bool> {
        Ok(self.file.metadata()?.len() > self.metadata.len())
    }

    /// Its whole lines, and an unfinished last one unless that is an append in flight, which only looks torn.
    pub fn settled<'a>(&'a self, watch: &'a Watch) -> Result<Source<'a>> {
        let source = self.source(watch);
        if source.is_line_start(source.len)? {
            return Ok(source);
        }
        // A time in the future is recent too.
        let is_recent = self.metadata.modified()?.elapsed().ok().is_none_or(|age| age < RECENT);
        if is_recent && !self.has_grown()? {
            watch.compute(|| std::thread::sleep(QUIET));
        }
        Ok(if self.has_grown()? { source.prefix(source.last_line_start()?) } else { source })
    }

    /// Whether another process has it open for writing. `None` if there is no telling.
    pub fn has_writers(&self) -> Option<bool> {
        os::has_writers(&self.file)
    }
}
