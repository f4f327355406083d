//! Takes back the last repair of a file.

use std::path::Path;

use serde::Serialize;

use super::journal::Run;
use super::journals::Journals;
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original, Rewrite};
use crate::watch::Watch;

#[derive(Debug, Serialize)]
pub struct Undone {
    /// How many earlier repairs can still be undone.
    pub remaining: usize,
}

fn journals_of(path: &Path, watch: &Watch) -> Result<Journals> {
    Original::open(path)?;
    let journals = Journals::of(path, None)?;
    journals.tidy(watch)?;
    if journals.count() == 0 {
        // They may lie under the name that the file had before a move.
        journals.sweep(watch);
    }
    if journals.count() == 0 { Err(Error::NothingToUndo) } else { Ok(journals) }
}

/// The run that an undo of this file would take back.
pub fn last_run(path: &Path, watch: &Watch) -> Result<Run> {
    Ok(journals_of(path, watch)?.newest(watch)?.ok_or(Error::NothingToUndo)?.run)
}

/// Restores what the last repair replaced, and keeps what has been appended since.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn undo(path: &Path, watch: &Watch) -> Result<Undone> {
    let journals = journals_of(path, watch)?;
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
