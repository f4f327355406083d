//! Applies edits to a transcript and writes their journal, in steps that leave the truth on disk after a kill.

use std::path::{Path, PathBuf};

use super::journal::JournalWriter;
use super::journals::Journals;
use super::operation::Operation;
use super::side_files;
use super::store::{DONE, PENDING, next_journal};
use crate::error::{Error, Result};
use crate::fs::{self, Fingerprint, Lock, Original, Rewrite};
use crate::repair::FileEdits;

/// The edits for one open file.
pub struct Planned<'a> {
    pub original: Original,
    /// The fingerprint of the bytes that the edits were made for.
    pub fingerprint: Fingerprint,
    pub edits: &'a FileEdits,
    /// The folder for the side files among the edits.
    pub side_folder: Option<&'a Path>,
}

/// A journal that is being written. Unless its rewrite is committed, it is removed along with the lock.
struct NewJournal {
    writer: JournalWriter,
    folder: PathBuf,
    /// How many folders were created for it.
    new_folders: usize,
}

impl Journals {
    /// Replaces the transcript. Without an `operation`, no journal is kept.
    ///
    /// # Errors
    /// Whatever the error, the transcript is as it was.
    pub fn write(&self, lock: &Lock, planned: Planned, operation: Option<Operation>) -> Result<()> {
        let Planned { original, fingerprint, edits, side_folder } = planned;
        let source = original.source(lock.job).prefix(fingerprint.len);
        self.resolve_pending(lock)?;
        // The journal is begun first, so that the cleanup can find whatever a kill leaves from here on.
        let mut journal = operation.map(|operation| self.begin(lock, operation)).transpose()?;
        let mut rewrite = Rewrite::begin(lock, &original)?;
        for (range, with) in &edits.replacements {
            rewrite.copy_until(source, range.start)?;
            if let Some(journal) = &mut journal {
                journal.writer.start_edit(range, with.len() as u64)?;
                rewrite.skip_until(source, range.end, |old| journal.writer.write(old))?;
            } else {
                rewrite.skip_until(source, range.end, |_| Ok(()))?;
            }
            rewrite.write(with)?;
        }
        rewrite.copy_until(source, source.len)?;
        let (before, after) = rewrite.fingerprints();
        if before != fingerprint {
            return Err(Error::FileChanged);
        }
        let pending = journal.map(|journal| journal.finish(before, after, lock)).transpose()?;
        if let Some(folder) = side_folder {
            side_files::write(folder, &edits.side_files, pending.is_none(), lock.provisional())?;
        }

        let reaches_the_end = edits.replacements.last().is_some_and(|(range, _)| range.end == source.len);
        let fixes_torn_line = reaches_the_end && !source.is_line_start(source.len)?;
        rewrite.commit(original, |original| {
            // If the file has grown, the last line may have been completed.
            if fixes_torn_line && original.has_grown()? { Err(Error::FileChanged) } else { Ok(()) }
        })?;
        if let Some(pending) = pending {
            // If this rename fails, the journal stays pending, and the next rewrite resolves that.
            let _ = std::fs::rename(&pending, pending.with_extension(DONE));
        }
        Ok(())
    }

    fn begin(&self, lock: &Lock, operation: Operation) -> Result<NewJournal> {
        for (dir, transcript) in &self.places {
            let begin = || NewJournal::create(dir.folder_for(transcript), lock, operation);
            match begin() {
                Err(error) if fs::is_forbidden(&error) && dir.store.is_some() => {
                    tracing::debug!(%error, "the home may not be written, so the journal goes to the next place");
                }
                // The undo of another file has just removed an empty folder on the way to ours.
                Err(error) if fs::is_missing(&error) => return begin(),
                journal => return journal,
            }
        }
        unreachable!("one of the places is beside the transcript")
    }
}

impl NewJournal {
    fn create(folder: PathBuf, lock: &Lock, operation: Operation) -> Result<Self> {
        let new_folders = lock.provisional().folder(&folder, fs::EVERYTHING)?;
        let (file, path) = lock.provisional().temporary(&folder, "unfinished")?;
        Ok(Self { writer: JournalWriter::new(file, path, operation)?, folder, new_folders })
    }

    /// Returns the path of the pending journal, which by then would survive a power cut.
    fn finish(self, before: Fingerprint, after: Fingerprint, lock: &Lock) -> Result<PathBuf> {
        let unfinished = self.writer.finish(before, after)?;
        lock.job.step()?;
        let pending = next_journal(&self.folder)?.with_extension(PENDING);
        fs::move_to_free_name(&unfinished, &pending).map_err(Error::at(&pending))?;
        lock.job.add_temporary_file(pending.clone());
        fs::sync_folders(&self.folder, self.new_folders)?;
        Ok(pending)
    }
}
