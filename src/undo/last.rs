//! Finds the journal that an undo takes back.

use tracing::debug;

use super::effect::Effect;
use super::journal::Journal;
use super::journals::Journals;
use super::shelf::Shelf;
use crate::error::{Error, Result};
use crate::jsonl::Source;

/// The last repair whose changes are still in the transcript.
pub struct Last {
    pub journal: Journal,
    pub(super) shelf: Shelf,
    /// The journal belongs to the file that this transcript was copied from, so an undo here must not delete it.
    pub(super) is_borrowed: bool,
}

impl Last {
    fn is_older_than(&self, journal: &Journal) -> bool {
        self.journal.header.run < journal.header.run
    }
}

impl Journals {
    /// # Errors
    /// `BadJournal` or `UndoConflict` if the last repair's journal is damaged, or the transcript no longer matches it.
    pub fn last(&self, transcript: Source) -> Result<Option<Last>> {
        let Some((last, effect)) = self.last_own(transcript)? else { return self.last_elsewhere(transcript) };
        if effect == Effect::Shown {
            return Ok(Some(last));
        }
        // The mismatched journal may be that of another conversation which had this name before this one moved here.
        match self.last_elsewhere(transcript)? {
            Some(moved) if last.is_older_than(&moved.journal) => Ok(Some(moved)),
            _ => Err(Error::UndoConflict(last.journal.path)),
        }
    }

    /// The newest of the transcript's own journals that is not spent.
    fn last_own(&self, transcript: Source) -> Result<Option<(Last, Effect)>> {
        let mut newest: Option<(Last, Effect)> = None;
        for (shelf, journals) in self.own()? {
            for (_, path) in journals.into_iter().rev() {
                let journal = Journal::open(path, transcript.watch)?;
                let effect = Effect::of(&journal, transcript, false)?;
                if effect == Effect::Spent {
                    continue;
                }
                if newest.as_ref().is_none_or(|(last, _)| last.is_older_than(&journal)) {
                    newest = Some((Last { journal, shelf: shelf.clone(), is_borrowed: false }, effect));
                }
                break;
            }
        }
        Ok(newest)
    }

    /// Searches other shelves for a journal that matches the transcript's bytes, in case it was moved or copied.
    pub(super) fn last_elsewhere(&self, transcript: Source) -> Result<Option<Last>> {
        let mut newest: Option<Last> = None;
        for shelf in self.former()? {
            if let Some(found) = self.last_on(shelf, transcript)?
                && newest.as_ref().is_none_or(|last| last.is_older_than(&found.journal))
            {
                newest = Some(found);
            }
        }
        if let Some(Last { journal, is_borrowed, .. }) = &newest {
            debug!(journal = %journal.path.display(), is_borrowed, "a journal under another name matches the bytes");
        }
        Ok(newest)
    }

    fn last_on(&self, shelf: Shelf, transcript: Source) -> Result<Option<Last>> {
        let journals = shelf.journals()?;
        if journals.is_empty() {
            return Ok(None);
        }
        let is_borrowed = self.is_anothers(&shelf)?;
        for (_, path) in journals.into_iter().rev() {
            let journal = match Journal::open(path, transcript.watch) {
                Err(Error::BadJournal(_)) if is_borrowed => continue,
                journal => journal?,
            };
            if journal.after.len > 0 && Effect::of(&journal, transcript, is_borrowed)? == Effect::Shown {
                return Ok(Some(Last { journal, shelf, is_borrowed }));
            }
        }
        Ok(None)
    }
}
