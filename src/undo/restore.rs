//! Puts back what a journal holds.

use super::journals::Journals;
use super::last::Last;
use super::shelf::State;
use super::side_files;
use crate::error::{Error, Result};
use crate::jsonl::{Lock, Original, Rewrite};
use crate::watch::Watch;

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
        Ending::Padded => rewrite.write(format!("{}\n", " ".repeat(added.saturating_sub(1))).as_bytes())?,
        // A later turn must not be joined to the unfinished line that has just been restored.
        Ending::MayMove if current.is_line_start(journal.after.len)? => rewrite.start_line_before_more()?,
        Ending::MayMove | Ending::AsItWas => {}
    }

    let mut listed = journal.side_files(watch)?;
    if let Some(folder) = &journals.side_folder {
        side_files::add_named(&mut listed, folder, current)?;
    }

    if is_borrowed {
        rewrite.commit(repaired, last_look)?;
        warn_of_leftovers(journals.remove_side_files(listed, watch), watch);
        return Ok(());
    }
    // If it is neither removed nor renamed back, the journal stays pending, and the next rewrite settles it.
    journal.path = State::Pending.give_to(&journal.path)?;
    if let Err(error) = rewrite.commit(repaired, last_look) {
        let _ = State::Done.give_to(&journal.path);
        return Err(error);
    }
    warn_of_leftovers(journals.remove(&shelf, &journal, listed, watch), watch);
    Ok(())
}

/// The file has been restored by now, so a failure to clear up must not be reported as if it had not.
fn warn_of_leftovers(cleared: Result<()>, watch: &Watch) {
    if let Err(error) = cleared {
        watch.warn(error.code(), format!("the repair was undone, but its journal or side files are left: {error}"));
    }
}
