//! Takes back the last repair of a file.

use std::path::Path;

use serde::Serialize;

use super::journals::Journals;
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original, Rewrite};
use crate::watch::Watch;

#[derive(Debug, Serialize)]
pub struct Undone {
    /// How many earlier repairs can still be undone.
    pub remaining: usize,
}

/// Restores what the last repair replaced, and keeps what has been appended since.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn undo(path: &Path, watch: &Watch) -> Result<Undone> {
    Original::open(path)?;
    let journals = Journals::of(path, None)?;
    journals.tidy(watch)?;
    if journals.count() == 0 {
        // They may lie under the name that the file had before a move.
        journals.sweep(watch);
    }
    if journals.count() == 0 {
        return Err(Error::NothingToUndo);
    }
    let lock = Lock::acquire(&journals.target, watch)?;
    let repaired = Original::open(&lock.target)?;
    let journal = journals.last(repaired.source(watch))?.ok_or(Error::NothingToUndo)?;

    let mut rewrite = Rewrite::begin(&lock, &repaired)?;
    journal.replay(watch, |new, source, old| {
        rewrite.copy_until(new.start)?;
        rewrite.skip_until(new.end, |_| Ok(()))?;
        source.stream(old, |bytes| rewrite.write(bytes))
    })?;
    rewrite.copy_until(journal.after.len)?;
    if rewrite.fingerprints() != (journal.after, journal.before) {
        return Err(Error::UndoConflict(journal.path));
    }
    // A later turn must not be joined to the unfinished line that has just been restored.
    if repaired.source(watch).is_line_start(journal.after.len)? {
        rewrite.start_line_before_more()?;
    }
    rewrite.commit()?;
    // Should this fail, the next undo finds the journal spent and removes it.
    let _ = journals.remove(journal);
    Ok(Undone { remaining: journals.count() })
}
