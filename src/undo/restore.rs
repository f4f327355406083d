//! Puts back what a journal holds.

use super::journals::{self, Journals, Last};
use super::shelf::{DONE, PENDING};
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original, Rewrite};

/// What happens where the repaired part of the file ends.
#[derive(Clone, Copy)]
pub enum Ending {
    /// What has been appended may move.
    MayMove,
    AsItWas,
    /// A blank line takes the place of what the repair added, since later turns or a fork rely on that offset.
    Padded,
}

/// Restores what the repair replaced in `repaired`, and keeps what has been appended since.
///
/// # Errors
/// Whatever the error, the file is as it was.
pub fn restore(
    journals: &Journals,
    last: Last,
    (lock, repaired): (&Lock, Original),
    ending: Ending,
    last_look: impl FnOnce(&Original) -> Result<()>,
) -> Result<()> {
    let (Last { mut journal, shelf, is_borrowed }, watch) = (last, lock.watch);
    let current = repaired.source(watch);
    let mut rewrite = Rewrite::begin(lock, &repaired)?;
    journal.replay(watch, |new, saved, old| {
        rewrite.copy_until(current, new.start)?;
        rewrite.skip_until(current, new.end, |_| Ok(()))?;
        saved.stream(old, |bytes| rewrite.write(bytes))
    })?;
    rewrite.copy_until(current, journal.after.len)?;
    if rewrite.fingerprints() != (journal.after, journal.before) {
        return Err(Error::UndoConflict(journal.path));
    }
    let added = journal.after.len.saturating_sub(journal.before.len) as usize;
    match ending {
        Ending::Padded => rewrite.write(format!("{:>added$}", "\n").as_bytes())?,
        // A later turn must not be joined to the unfinished line that has just been restored.
        Ending::MayMove if current.is_line_start(journal.after.len)? => rewrite.start_line_before_more()?,
        Ending::MayMove | Ending::AsItWas => {}
    }

    if !is_borrowed {
        journal.path = journals::rename(&journal.path, PENDING)?;
    }
    let committed = rewrite.commit(repaired, last_look);
    // If the removal or the rename fails, the journal stays pending, and the next rewrite settles it.
    let _ = match (&committed, is_borrowed) {
        (Ok(()), false) => journals.remove(&shelf, &journal, watch),
        (Ok(()), true) => journals.remove_side_files(&journal, watch),
        (Err(_), false) => journals::rename(&journal.path, DONE).map(drop),
        (Err(_), true) => Ok(()),
    };
    committed
}
