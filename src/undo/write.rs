//! Applies edits to a transcript and writes their journal. The steps are ordered so that, if the process is killed at
//! any point, the next run can tell from the files whether the edits were applied.

use std::path::{Path, PathBuf};

use super::journal::JournalWriter;
use super::journals::Journals;
use super::operation::Operation;
use super::side_files;
use super::store::{DONE, PENDING, next_journal};
use crate::error::{AtPath, Error, Result};
use crate::fs::{self, Fingerprint, Lock, Original, Rewrite};
use crate::repair::FileEdits;

/// The edits for one open file.
pub struct Planned<'a> {
    pub original: Original,
    /// The fingerprint of the bytes from which the edits were computed.
    pub fingerprint: Fingerprint,
    pub edits: &'a FileEdits,
    /// The folder in which to write the side files of `edits`.
    pub side_folder: Option<&'a Path>,
}

/// A journal that is being written. Unless its rewrite is committed, it is removed when the lock is dropped.
struct NewJournal {
    writer: JournalWriter,
    folder: PathBuf,
    /// The number of folders that were created to hold the journal.
    new_folders: usize,
}

impl Journals {
    /// Replaces the transcript with its edited version. If `operation` is `None`, no journal is written.
    ///
    /// # Errors
    /// After any error, the transcript is unchanged.
    pub fn write(&self, lock: &Lock, planned: Planned, operation: Option<Operation>) -> Result<()> {
        let Planned { original, fingerprint, edits, side_folder } = planned;
        let source = original.source(lock.job).prefix(fingerprint.len);
        self.resolve_pending(lock)?;
        // The journal is created first. If we are killed later, the cleanup finds our temporary files through it.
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
            side_files::write(folder, &edits.side_files, pending.is_none(), lock.temporary_files())?;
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

    /// Creates a journal in the first of the transcript's journal folders that is writable.
    fn begin(&self, lock: &Lock, operation: Operation) -> Result<NewJournal> {
        for (dir, transcript) in &self.places {
            let begin = || NewJournal::create(dir.folder_for(transcript), lock, operation);
            match begin() {
                Err(error) if fs::is_forbidden(&error) && dir.store.is_some() => {
                    tracing::debug!(%error, "the home is not writable, so the journal goes to the next folder");
                }
                // The undo of another file has just removed an empty parent of our folder, so we try once more.
                Err(error) if error.is_missing() => return begin(),
                journal => return journal,
            }
        }
        unreachable!("one of the places is beside the transcript")
    }
}

impl NewJournal {
    fn create(folder: PathBuf, lock: &Lock, operation: Operation) -> Result<Self> {
        let new_folders = lock.temporary_files().folder(&folder, fs::EVERYTHING)?;
        let (file, path) = lock.temporary_files().temporary(&folder, "unfinished")?;
        Ok(Self { writer: JournalWriter::new(file, path, operation)?, folder, new_folders })
    }

    /// Flushes the journal and gives it its pending name, so that it survives a power cut. Returns its path.
    fn finish(self, before: Fingerprint, after: Fingerprint, lock: &Lock) -> Result<PathBuf> {
        let unfinished = self.writer.finish(before, after)?;
        lock.job.step()?;
        let pending = next_journal(&self.folder)?.with_extension(PENDING);
        fs::move_to_free_name(&unfinished, &pending).at(&pending)?;
        lock.job.add_temporary_file(pending.clone());
        fs::sync_folders(&self.folder, self.new_folders)?;
        Ok(pending)
    }
}
