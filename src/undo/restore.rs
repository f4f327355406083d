//! Puts back what a journal holds.

use std::fs;

use super::journal::Journal;
use super::journals::{Journals, Owner};
use super::store::PENDING;
use crate::error::{Error, Result};
use crate::fs::{Lock, Original, Rewrite};

/// What happens at the end of the part of the file that a journal covers.
#[derive(Clone, Copy)]
pub enum Ending {
    /// Lines that were appended later may move.
    MayMove,
    AsItWas,
    /// A blank line takes the place of what the repair added, since later turns or a fork rely on that offset.
    Padded,
}

impl Journals {
    /// Takes back the transcript's last change if it belongs to operation `number`, and returns whether it did. What has
    /// been appended since stays. `ending` gets the journal and the file's present length.
    ///
    /// # Errors
    /// Whatever the error, the transcript is as it was.
    pub fn restore(&self, lock: &Lock, number: u64, ending: impl FnOnce(&Journal, u64) -> Ending) -> Result<bool> {
        self.resolve_pending(lock)?;
        let repaired = Original::open(&self.target)?;
        let current = repaired.source(lock.job);
        let Some(last) = self.last(current)?.filter(|last| last.operation.number == number) else { return Ok(false) };
        let journal = last.journal?;
        // These would match neither version of the file after this undo, and so would block the next one.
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

        // The journal is pending during the rename, so that a kill leaves the transcript's bytes to decide.
        let pending = journal.path.with_extension(PENDING);
        fs::rename(&journal.path, &pending).map_err(Error::at(&journal.path))?;
        if let Err(error) = rewrite.commit(repaired, |_| Ok(())) {
            let _ = fs::rename(&pending, &journal.path);
            return Err(error);
        }
        if let Err(error) = last.entry.dir.remove(&pending) {
            lock.job.warn(error.code(), format!("the repair was undone, but its journal is left: {error}"));
        }
        Ok(true)
    }
}
