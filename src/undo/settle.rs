//! Clears up after killed rewrites, and removes the journals that are spent.

use tracing::debug;

use super::effect::Effect;
use super::journal::Journal;
use super::journals::Journals;
use super::shelf::{Shelf, State};
use super::side_files::{self, Listed};
use super::sweep;
use crate::error::Result;
use crate::jsonl::{Lock, Original, Source};
use crate::os;
use crate::watch::Watch;

impl Journals {
    /// Clears what a killed rewrite left behind, and now and then sweeps.
    pub fn tidy(&self, watch: &Watch) -> Result<()> {
        if let Some(lock) = Lock::abandoned(&self.target, watch)? {
            self.settle(&lock)?;
        }
        sweep::now_and_then(&self.shelves[0], watch)
    }

    /// Clears what killed rewrites left of the transcript's deleted neighbours. One that kept no journal is not known
    /// to the sweep.
    pub fn tidy_folder(&self, watch: &Watch) -> Result<()> {
        sweep::locks_now_and_then(self.target.parent().unwrap_or(&self.target), watch)
    }

    /// Settles the journals that killed rewrites left pending: each is kept if its rewrite took place, else removed.
    pub fn settle(&self, lock: &Lock) -> Result<()> {
        for shelf in &self.shelves {
            match self.settle_shelf(shelf, lock) {
                // Whoever may write there settles it.
                Err(error) if os::is_forbidden(&error) => {}
                result => result?,
            }
        }
        Ok(())
    }

    fn settle_shelf(&self, shelf: &Shelf, lock: &Lock) -> Result<()> {
        if !os::exists(&shelf.folder())? {
            shelf.remove_if_empty();
            return Ok(());
        }
        shelf.remove_unfinished()?;
        for (_, path) in shelf.journals()? {
            // Without a real lock, a pending journal may be that of a rewrite which is under way.
            if State::of(&path) != Some(State::Pending) || !lock.is_exclusive() {
                continue;
            }
            // A damaged journal stays, for an undo to report.
            let Some(journal) = Journal::open_if_sound(path, lock.watch)? else { continue };
            let is_spent =
                Effect::of(&journal, Original::open(&self.target)?.source(lock.watch), false)? == Effect::Spent;
            debug!(journal = %journal.path.display(), is_spent, "settling the journal of a killed rewrite");
            if is_spent {
                // The kill may have cut a side file short, so one that differs has not been changed on purpose.
                let listed = journal.side_files(lock.watch)?.into_iter().map(Listed::whatever_it_holds).collect();
                self.remove(shelf, &journal, listed, lock.watch)?;
            } else {
                State::Done.give_to(&journal.path)?;
            }
        }
        shelf.remove_if_empty();
        Ok(())
    }

    /// Removes journals, newest first, while the transcript shows that their rewrites are not in effect.
    pub fn remove_spent(&self, lock: &Lock, transcript: Source) -> Result<()> {
        if !lock.is_exclusive() {
            return Ok(());
        }
        for (shelf, journals) in self.own()? {
            for (_, path) in journals.into_iter().rev() {
                let journal = Journal::open(path, lock.watch)?;
                if Effect::of(&journal, transcript, false)? != Effect::Spent {
                    break;
                }
                self.remove(shelf, &journal, journal.side_files(lock.watch)?, lock.watch)?;
            }
        }
        Ok(())
    }

    pub(super) fn remove_side_files(&self, listed: Vec<Listed>, watch: &Watch) -> Result<()> {
        let Some(folder) = &self.side_folder else { return Ok(()) };
        side_files::remove_unnamed(folder, listed, Some(&self.target), watch)
    }

    /// The side files go first, since only the journal knows of them.
    pub(super) fn remove(&self, shelf: &Shelf, journal: &Journal, listed: Vec<Listed>, watch: &Watch) -> Result<()> {
        self.remove_side_files(listed, watch)?;
        os::remove_if_present(&journal.path)?;
        os::remove_if_present(&shelf.missed_mark())?;
        shelf.remove_if_empty();
        Ok(())
    }
}
