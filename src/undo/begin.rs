//! Adds a journal, in steps that leave the truth on disk wherever the process dies.

use std::fs;
use std::path::{Path, PathBuf};

use tracing::debug;

use super::journal::JournalWriter;
use super::journals::Journals;
use super::run::Run;
use super::shelf::{Shelf, State, UNFINISHED};
use super::side_files::{self, SideFile};
use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Lock};
use crate::os;
use crate::watch::Watch;

/// A journal that is being written.
pub struct Begun {
    pub writer: JournalWriter,
    pending: PathBuf,
    /// The folders that have gained an entry, and so must be flushed.
    unsynced: Vec<PathBuf>,
}

/// A whole journal, whose rewrite has yet to take place.
#[must_use]
pub struct Pending(PathBuf);

impl Journals {
    /// Starts the journal of a rewrite. Unless the rewrite is committed, the journal is removed with the lock.
    pub fn begin(&self, lock: &Lock, run: Run, side_files: &[SideFile]) -> Result<Begun> {
        let list = side_files::list(side_files);
        let begin_on = |shelf: &Shelf| match Begun::on(shelf, lock, run, &list) {
            // An undo of another file removes empty folders, and has just removed one of ours.
            Err(error) if os::is_missing(&error) => Begun::on(shelf, lock, run, &list),
            result => result,
        };
        match begin_on(&self.shelves[0]) {
            Err(error) if os::is_forbidden(&error) => {
                debug!(%error, "the journal goes beside the transcript, since its usual folder may not be written");
                begin_on(&Shelf::beside(&self.target))
            }
            result => result,
        }
    }

    /// They are litter until the rewrite is committed.
    pub fn write_side_files(&self, lock: &Lock, files: &[SideFile], has_journal: bool) -> Result<()> {
        let Some(folder) = &self.side_folder else { return Ok(()) };
        side_files::write(folder, files, !has_journal, lock.provisional())
    }
}

impl Begun {
    fn on(shelf: &Shelf, lock: &Lock, run: Run, side_files: &[u8]) -> Result<Self> {
        let folder = shelf.folder();
        let pending = shelf.next_journal(State::Pending)?;
        let created = lock.provisional().folder(&folder, os::EVERYTHING)?;
        let (file, unfinished) = lock.provisional().temporary(&folder, UNFINISHED)?;
        let unsynced = folder.ancestors().take(created + 1).map(Path::to_owned).collect();
        Ok(Self { writer: JournalWriter::new(file, unfinished, run, side_files)?, pending, unsynced })
    }

    /// Once this returns, the journal survives a power cut. Call `confirm` on the result after the rewrite.
    pub fn finish(self, before: Fingerprint, after: Fingerprint, watch: &Watch) -> Result<Pending> {
        let unfinished = self.writer.finish(before, after)?;
        watch.step()?;
        if os::exists(&self.pending)? || os::exists(&State::Done.name_for(&self.pending))? {
            return Err(Error::FileChanged);
        }
        watch.add_litter(self.pending.clone());
        fs::rename(&unfinished, &self.pending).map_err(Error::at(&self.pending))?;
        for folder in &self.unsynced {
            os::sync_folder(folder).map_err(Error::at(folder))?;
        }
        Ok(Pending(self.pending))
    }
}

impl Pending {
    pub fn confirm(self) {
        // If the rename fails, the journal stays pending, and the next rewrite settles it.
        let _ = State::Done.give_to(&self.0);
    }
}
