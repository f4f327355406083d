//! Removes all that we keep of a transcript, on request.

use std::path::Path;

use tracing::debug;

use super::journals::Journals;
use super::shelf::{Layout, Shelf};
use super::side_files;
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original};
use crate::os;
use crate::watch::Watch;

impl Journals {
    /// Removes the transcript's journals, including those left behind when it moved, and what killed rewrites left.
    /// If it has been deleted, its side files go too. Returns how many journals there were.
    pub fn discard(&self, watch: &Watch) -> Result<usize> {
        let is_there = self.target.try_exists().unwrap_or(true);
        if let Some(lock) = Lock::abandoned(&self.target, watch)?
            && is_there
        {
            self.settle(&lock)?;
        }
        let mut shelves = self.shelves.clone();
        for shelf in self.former()? {
            if self.has_moved_from(&shelf, is_there, watch)? {
                shelves.push(shelf);
            }
        }
        let mut count = 0;
        for shelf in shelves {
            count += forget(&shelf, watch)?;
        }
        debug!(file = %self.target.display(), count, "discarded its journals");
        Ok(count)
    }

    fn has_moved_from(&self, shelf: &Shelf, is_there: bool, watch: &Watch) -> Result<bool> {
        if !os::exists(&shelf.folder())? || self.is_anothers(shelf)? {
            return Ok(false);
        }
        if shelf.relative.file_name() == self.shelves[0].relative.file_name() {
            return Ok(true);
        }
        if !is_there {
            return Ok(false);
        }
        let last = self.last_elsewhere(Original::open(&self.target)?.source(watch))?;
        Ok(last.is_some_and(|last| last.shelf == *shelf))
    }

    /// For a folder of transcripts: removes the journals of all that are or were below it.
    pub fn discard_below(&self) -> Result<usize> {
        let mut count = 0;
        for shelf in &self.shelves {
            for below in shelf.all_below()? {
                count += below.clear()?;
            }
        }
        for path in os::descendants(&self.target)? {
            Lock::clear_if_orphaned(&path, &Watch::default())?;
            if let Some(shelf) = Shelf::beside_holding(&path) {
                count += shelf.clear()?;
            }
        }
        Ok(count)
    }
}

/// Clears `shelf`, and what else we left where its transcript was. Returns how many journals there were.
pub(super) fn forget(shelf: &Shelf, watch: &Watch) -> Result<usize> {
    if let Some(transcript) = shelf.transcript() {
        drop(Lock::abandoned(&transcript, watch)?);
        if is_gone(&transcript)?
            && let Some(folder) = shelf.side_folder()
        {
            side_files::remove_if_session_is_gone(&folder, watch)?;
        }
    }
    // Such a shelf does not say in which folder the killed rewrite was.
    if let Layout::Named(folders) = &shelf.layout
        && shelf.was_interrupted()?
    {
        for folder in folders {
            for path in os::descendants(folder)? {
                Lock::clear_if_orphaned(&path, watch)?;
            }
        }
    }
    shelf.clear()
}

fn is_gone(path: &Path) -> Result<bool> {
    Ok(os::if_present(path.metadata()).map_err(Error::at(path))?.is_none())
}
