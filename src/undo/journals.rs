//! The journals of one transcript, and the shelves that they may be on.

use std::path::{Path, PathBuf};

use super::journal::{Journal, JournalHeader};
use super::run::Run;
use super::shelf::{Numbered, Shelf};
use crate::error::{Error, Result};
use crate::jsonl::Original;
use crate::os;
use crate::watch::Watch;

pub struct Journals {
    /// The transcript, with links resolved.
    pub target: PathBuf,
    /// New journals go on the first shelf, or beside the transcript if the first may not be written. A file that links
    /// give several names may have journals on several.
    pub(super) shelves: Vec<Shelf>,
    /// Where the agent keeps the session's side files.
    pub side_folder: Option<PathBuf>,
}

impl Journals {
    pub fn new(target: PathBuf, all: Vec<Shelf>, side_folder: Option<PathBuf>) -> Self {
        let mut shelves = Vec::new();
        for shelf in all.into_iter().chain([Shelf::beside(&target)]) {
            if !shelves.contains(&shelf) {
                shelves.push(shelf);
            }
        }
        Self { target, shelves, side_folder }
    }

    /// The shelves that have journals, each once however many paths lead to it.
    pub(super) fn own(&self) -> Result<Vec<(&Shelf, Numbered)>> {
        let (mut own, mut seen) = (Vec::new(), Vec::new());
        for shelf in &self.shelves {
            let journals = match shelf.journals() {
                // This user's rewrites could not use that shelf either.
                Err(error) if os::is_forbidden(&error) => continue,
                journals => journals?,
            };
            if journals.is_empty() {
                continue;
            }
            if let Some(real) = os::if_present(os::real_path(&shelf.folder()))?
                && !seen.contains(&real)
            {
                seen.push(real);
                own.push((shelf, journals));
            }
        }
        Ok(own)
    }

    /// The shelves that the transcript's journals would be on, had it been moved or copied here.
    pub(super) fn former(&self) -> Result<Vec<Shelf>> {
        let mut former = Vec::new();
        for shelf in &self.shelves {
            former.extend(shelf.former()?.into_iter().filter(|other| !self.shelves.contains(other)));
        }
        Ok(former)
    }

    /// Whether `shelf` belongs to another transcript that still exists.
    pub(super) fn is_anothers(&self, shelf: &Shelf) -> Result<bool> {
        let Some(path) = shelf.transcript() else { return Ok(false) };
        let real = os::if_present(os::real_path(&path)).map_err(Error::at(&path))?;
        Ok(real.is_some_and(|real| real != self.target))
    }

    /// The run of the newest journal whose header can be read.
    pub fn latest_run(&self, watch: &Watch) -> Result<Option<Run>> {
        let mut latest = None;
        for (_, path) in self.own()?.iter().filter_map(|(_, journals)| journals.last()) {
            match JournalHeader::of(path, watch) {
                Ok(Some(header)) if header.is_verified => latest = latest.max(Some(header.run)),
                Ok(_) => {}
                // Another repair or undo, which holds the lock, has just renamed this journal.
                Err(error) if os::is_missing(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(latest)
    }

    /// The latest run in all of `home`, among the journals that can be read.
    pub fn latest_run_in(home: &Path, watch: &Watch) -> Result<Option<Run>> {
        let journals = Shelf::journals_in(home)?;
        Ok(journals.iter().filter_map(|path| Some(JournalHeader::of(path, watch).ok()??.run)).max())
    }

    /// The run of a journal that is damaged or no longer matches the transcript. `None` if even its run is in doubt.
    pub fn run_of(journal: &Path, watch: &Watch) -> Result<Option<Run>> {
        if let Some(header) = JournalHeader::of(journal, watch)?
            && header.is_verified
        {
            return Ok(Some(header.run));
        }
        Ok(Journal::open_if_sound(journal.to_owned(), watch)?.map(|whole| whole.header.run))
    }

    /// The run of each repair that has a journal; nothing for one whose header is damaged.
    pub fn runs(&self, watch: &Watch) -> Result<Vec<Option<Run>>> {
        let mut paths: Numbered = self.own()?.into_iter().flat_map(|(_, journals)| journals).collect();
        if paths.is_empty()
            && let Some(last) = self.last_elsewhere(Original::open(&self.target)?.source(watch))?
        {
            paths = last.shelf.journals()?;
            let position = paths.iter().position(|(_, path)| *path == last.journal.path);
            paths.truncate(position.map_or(0, |index| index + 1));
        }
        let mut runs = Vec::new();
        for (_, path) in paths {
            runs.push(JournalHeader::of(&path, watch)?.map(|header| header.run));
        }
        Ok(runs)
    }
}
