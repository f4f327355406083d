//! Undoes a rewrite by putting the bytes from its journal back into the transcript.

use std::fs;

use super::journal::Journal;
use super::journals::{Journals, Owner};
use super::store::PENDING;
use crate::error::{AtPath, Error, Result};
use crate::fs::{Lock, Original, Rewrite};

/// Says how an undo joins the restored part of a file to the lines that were appended after the repair.
#[derive(Clone, Copy)]
pub enum Ending {
    /// Later lines may move. If the restored part ends in an unfinished line, a newline is added before them.
    MayMove,
    /// The old bytes are restored exactly, and nothing is added after them.
    AsItWas,
    /// A blank line replaces the bytes that the repair added, because later turns or a fork rely on the offsets.
    Padded,
}

impl Journals {
    /// Undoes the transcript's last change if it belongs to operation `number`, and returns whether it did. Lines that
    /// were appended since then are kept. `ending` is called with the journal and the file's current length.
    ///
    /// # Errors
    /// After any error, the transcript is unchanged.
    pub fn restore(&self, lock: &Lock, number: u64, ending: impl FnOnce(&Journal, u64) -> Ending) -> Result<bool> {
        self.resolve_pending(lock)?;
        let repaired = Original::open(&self.target)?;
        let current = repaired.source(lock.job);
        let Some(last) = self.last(current)?.filter(|last| last.operation.number == number) else { return Ok(false) };
        let journal = last.journal?;
        // A stale journal describes a change that the file does not contain. Once this undo has changed the file, such
        // a journal would look like a conflict to the next undo, so it is deleted now.
        for entry in last.stale {
            entry.dir.remove(&entry.file.path)?;
        }
        let mut rewrite = Rewrite::begin(lock, &repaired)?;
        journal.replay(lock.job, |new, saved, old| {
            rewrite.copy_until(current, new.start)?;
            rewrite.skip_until(current, new.end, |_| Ok(()))?;
            saved.stream(old, |bytes| rewrite.write(bytes))
        })?;
        rewrite.copy_until(current, journal.after.len)?;
        if rewrite.fingerprints() != (journal.after, journal.before) {
            return Err(Error::UndoConflict(journal.path));
        }
        let added = journal.after.len.saturating_sub(journal.before.len) as usize;
        match ending(&journal, current.len) {
            Ending::Padded => rewrite.write(format!("{}\n", " ".repeat(added.saturating_sub(1))).as_bytes())?,
            // A later turn must not be joined to the unfinished line that has just been restored.
            Ending::MayMove if current.is_line_start(journal.after.len)? => rewrite.start_line_before_more()?,
            Ending::MayMove | Ending::AsItWas => {}
        }
        if last.entry.owner == Owner::Other {
            return rewrite.commit(repaired, |_| Ok(())).map(|()| true);
        }

        // The journal is marked as pending during the rename. If we are killed, the next run then checks the
        // transcript's bytes to see whether the undo took place.
        let pending = journal.path.with_extension(PENDING);
        fs::rename(&journal.path, &pending).at(&journal.path)?;
        if let Err(error) = rewrite.commit(repaired, |_| Ok(())) {
            let _ = fs::rename(&pending, &journal.path);
            return Err(error);
        }
        if let Err(error) = last.entry.dir.remove(&pending) {
            lock.job.warn_that("the repair was undone, but its journal could not be removed", &error);
        }
        Ok(true)
    }
}
