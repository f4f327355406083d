//! The journals of one transcript: adding one, and finding the one that an undo takes back.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::journal::{Journal, JournalHeader, JournalWriter, Run};
use super::shelf::{DONE, Numbered, PENDING, Shelf, UNFINISHED};
use super::{SideFile, side_files, sweep};
use crate::error::{Error, Result};
use crate::jsonl::{Fingerprint, Lock, Original, Parser, Source};
use crate::os;
use crate::watch::Watch;

pub struct Journals {
    /// The transcript, with links resolved.
    pub target: PathBuf,
    /// New journals go on the first shelf. A file that links give several names may have journals on several.
    shelves: Vec<Shelf>,
    /// Where the agent keeps the session's side files.
    pub side_folder: Option<PathBuf>,
}

/// The last repair whose changes are still in the transcript.
pub struct Last {
    pub journal: Journal,
    pub(super) shelf: Shelf,
    /// The journal belongs to the file that this transcript was copied from, so an undo here must not delete it.
    pub(super) is_borrowed: bool,
}

/// A journal that is being written.
pub struct Begun {
    pub writer: JournalWriter,
    pending: PathBuf,
    /// The folders that have gained an entry, and so must be flushed.
    unsynced: Vec<PathBuf>,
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
    fn own(&self) -> Result<Vec<(&Shelf, Numbered)>> {
        let (mut own, mut seen) = (Vec::new(), Vec::new());
        for shelf in &self.shelves {
            let journals = shelf.journals()?;
            if let Some(real) = (!journals.is_empty()).then(|| shelf.folder().canonicalize()).transpose()?
                && !seen.contains(&real)
            {
                seen.push(real);
                own.push((shelf, journals));
            }
        }
        Ok(own)
    }

    /// The run of the newest journal whose header can be read.
    pub fn latest_run(&self, watch: &Watch) -> Result<Option<Run>> {
        let mut latest = None;
        for (_, path) in self.own()?.iter().filter_map(|(_, journals)| journals.last()) {
            match JournalHeader::of(path, watch) {
                // Another repair or undo, which holds the lock, has just renamed this journal.
                Err(error) if error.code() == "ENOENT" => {}
                header => latest = latest.max(header?.filter(|header| header.is_verified).map(|header| header.run)),
            }
        }
        Ok(latest)
    }

    /// The run of a journal that is damaged or no longer matches the transcript. `None` if even its run is in doubt.
    pub fn run_of(journal: &Path, watch: &Watch) -> Result<Option<Run>> {
        match JournalHeader::of(journal, watch)? {
            Some(header) if header.is_verified => Ok(Some(header.run)),
            _ => match Journal::open(journal.to_owned(), watch) {
                Err(Error::BadJournal(_)) => Ok(None),
                whole => Ok(Some(whole?.header.run)),
            },
        }
    }

    /// Starts the journal of a rewrite. Unless the rewrite is committed, the journal is removed with the lock.
    pub fn begin(&self, lock: &Lock, owner: &Metadata, run: Run, added: &[&SideFile]) -> Result<Begun> {
        let (shelf, folder) = (&self.shelves[0], self.shelves[0].folder());
        let number = shelf.journals()?.last().map_or(1, |(number, _)| number + 1);
        let unfinished = folder.join(format!("{UNFINISHED}{}", lock.distinction));
        let mut created = Vec::new();
        let mut create = || {
            for new in os::create_folders_for(owner, &folder)? {
                lock.watch.add_litter(new.clone());
                created.push(new);
            }
            os::remove_if_present(&unfinished)?;
            os::private().create_new(true).open(&unfinished).map_err(Error::at(&unfinished))
        };
        // Tried twice, since an undo of another file removes empty folders, and may just have removed one of ours.
        let file = create().or_else(|error| if error.code() == "ENOENT" { create() } else { Err(error) })?;
        lock.watch.add_litter(unfinished.clone());
        os::hand_over(owner, &unfinished).map_err(Error::at(&unfinished))?;
        let unsynced = folder.ancestors().take(created.len() + 1).map(Path::to_owned).collect();
        let writer = JournalWriter::new(file, unfinished, run, &side_files::list(added))?;
        Ok(Begun { writer, pending: folder.join(format!("{number:06}.{PENDING}")), unsynced })
    }

    /// Those of `files` that are not there yet, and so are this repair's to write and its undo's to remove.
    pub fn new_side_files<'a>(&self, files: &'a [SideFile]) -> Result<Vec<&'a SideFile>> {
        let mut new = Vec::new();
        for (folder, file) in self.side_folder.iter().flat_map(|folder| files.iter().map(move |file| (folder, file))) {
            new.extend((!os::exists(&folder.join(&file.name))?).then_some(file));
        }
        Ok(new)
    }

    pub fn write_side_files(&self, files: &[&SideFile], owner: &Metadata, watch: &Watch) -> Result<()> {
        self.side_folder.as_ref().map_or(Ok(()), |folder| side_files::write(folder, files, owner, watch))
    }

    /// # Errors
    /// `BadJournal` or `UndoConflict` if the last repair's journal is damaged, or the transcript no longer matches it.
    pub fn last(&self, transcript: Source) -> Result<Option<Last>> {
        let mut newest: Option<(Last, bool)> = None;
        for (shelf, journals) in self.own()? {
            for (_, path) in journals.into_iter().rev() {
                let journal = Journal::open(path, transcript.watch)?;
                let standing = Effect::of(&journal, transcript, false)?;
                if standing == Effect::Spent {
                    continue;
                }
                if newest.as_ref().is_none_or(|(last, _)| last.journal.header.run < journal.header.run) {
                    let last = Last { journal, shelf: shelf.clone(), is_borrowed: false };
                    newest = Some((last, standing == Effect::Shown));
                }
                break;
            }
        }
        match newest {
            Some((last, true)) => Ok(Some(last)),
            // The mismatched journal may be that of another conversation which had this name before this one moved
            // here.
            Some((last, false)) => {
                let moved = self.last_elsewhere(transcript)?;
                let is_later = |moved: &Last| moved.journal.header.run > last.journal.header.run;
                moved.filter(is_later).map(Some).ok_or(Error::UndoConflict(last.journal.path))
            }
            None => self.last_elsewhere(transcript),
        }
    }

    /// Searches other shelves for a journal that matches the transcript's bytes, in case it was moved or copied.
    fn last_elsewhere(&self, transcript: Source) -> Result<Option<Last>> {
        let mut newest: Option<Last> = None;
        for shelf in self.former()? {
            let journals = shelf.journals()?;
            if journals.is_empty() {
                continue;
            }
            let is_borrowed = self.is_anothers(&shelf)?;
            for (_, path) in journals.into_iter().rev() {
                let journal = match Journal::open(path, transcript.watch) {
                    Err(Error::BadJournal(_)) if is_borrowed => continue,
                    journal => journal?,
                };
                if journal.after.len > 0 && Effect::of(&journal, transcript, is_borrowed)? == Effect::Shown {
                    if newest.as_ref().is_none_or(|last| last.journal.header.run < journal.header.run) {
                        newest = Some(Last { journal, shelf, is_borrowed });
                    }
                    break;
                }
            }
        }
        Ok(newest)
    }

    fn former(&self) -> Result<Vec<Shelf>> {
        let mut former = Vec::new();
        for shelf in &self.shelves {
            former.extend(shelf.former()?.into_iter().filter(|other| !self.shelves.contains(other)));
        }
        Ok(former)
    }

    /// Whether `shelf` belongs to another transcript that still exists.
    fn is_anothers(&self, shelf: &Shelf) -> Result<bool> {
        let Some(path) = shelf.transcript() else { return Ok(false) };
        Ok(os::if_present(path.canonicalize()).map_err(Error::at(&path))?.is_some_and(|real| real != self.target))
    }

    /// The run of each repair that has a journal; nothing for one whose header is damaged.
    pub fn runs(&self, watch: &Watch) -> Result<Vec<Option<Run>>> {
        let mut paths: Vec<_> = self.own()?.into_iter().flat_map(|(_, journals)| journals).collect();
        if paths.is_empty()
            && let Some(last) = self.last_elsewhere(Original::open(&self.target)?.source(watch))?
        {
            paths = last.shelf.journals()?;
            paths.truncate(paths.iter().position(|(_, path)| *path == last.journal.path).map_or(0, |index| index + 1));
        }
        paths.iter().map(|(_, path)| Ok(JournalHeader::of(path, watch)?.map(|header| header.run))).collect()
    }

    /// For a folder of transcripts: removes the journals of all that are or were below it.
    pub fn discard_below(&self) -> Result<usize> {
        self.shelves.iter().map(Shelf::clear).sum()
    }

    /// Removes the transcript's journals, including those left behind when it moved. Returns how many there were.
    pub fn discard(&self, watch: &Watch) -> Result<usize> {
        let mut count = self.discard_below()?;
        let is_there = os::exists(&self.target)?;
        for shelf in self.former()? {
            let is_ours = !shelf.journals()?.is_empty() && !self.is_anothers(&shelf)? && {
                shelf.relative.file_name() == self.shelves[0].relative.file_name()
                    || (is_there && self.was_moved_from(&shelf, watch)?)
            };
            count += if is_ours { shelf.clear()? } else { 0 };
        }
        Ok(count)
    }

    fn was_moved_from(&self, shelf: &Shelf, watch: &Watch) -> Result<bool> {
        Ok(self.last_elsewhere(Original::open(&self.target)?.source(watch))?.is_some_and(|last| last.shelf == *shelf))
    }

    /// Clears what a killed rewrite left behind, and now and then sweeps.
    pub fn tidy(&self, watch: &Watch) -> Result<()> {
        if let Some(lock) = Lock::abandoned(&self.target, watch)? {
            self.settle(&lock)?;
        }
        // A failed sweep has removed nothing doubtful, so it is only a warning and the repair goes on.
        if let Err(error) = sweep::now_and_then(&self.shelves[0], watch) {
            watch.check()?;
            watch.warn(error.code(), format!("old undo journals were not swept: {error}"));
        }
        Ok(())
    }

    /// Settles the journals that killed rewrites left pending: each is kept if its rewrite took place, else removed.
    pub fn settle(&self, lock: &Lock) -> Result<()> {
        for shelf in self.shelves.iter().filter(|_| lock.is_exclusive()) {
            let unfinished = shelf.folder().join(UNFINISHED);
            if os::exists(&unfinished)? {
                os::remove_if_present(&unfinished)?;
            }
            for (_, path) in shelf.journals()?.into_iter().filter(|(_, path)| is_pending(path)) {
                let journal = match Journal::open(path, lock.watch) {
                    // A damaged journal stays, for an undo to report.
                    Err(Error::BadJournal(_)) => continue,
                    journal => journal?,
                };
                match Effect::of(&journal, Original::open(&self.target)?.source(lock.watch), false)? {
                    Effect::Spent => self.remove(shelf, &journal, lock.watch)?,
                    _ => drop(rename(&journal.path, DONE)?),
                }
            }
            shelf.remove_if_empty();
        }
        Ok(())
    }

    /// Removes journals, newest first, while the transcript shows that their rewrites are not in effect.
    pub fn remove_spent(&self, lock: &Lock, transcript: Source) -> Result<()> {
        for (shelf, journals) in self.own()?.into_iter().filter(|_| lock.is_exclusive()) {
            for (_, path) in journals.into_iter().rev() {
                let journal = Journal::open(path, lock.watch)?;
                if Effect::of(&journal, transcript, false)? != Effect::Spent {
                    break;
                }
                self.remove(shelf, &journal, lock.watch)?;
            }
        }
        Ok(())
    }

    pub(super) fn remove_side_files(&self, journal: &Journal, watch: &Watch) -> Result<()> {
        let Some(folder) = &self.side_folder else { return Ok(()) };
        side_files::remove(folder, &journal.side_files(watch)?, watch)
    }

    pub(super) fn remove(&self, shelf: &Shelf, journal: &Journal, watch: &Watch) -> Result<()> {
        self.remove_side_files(journal, watch)?;
        os::remove_if_present(&journal.path)?;
        os::remove_if_present(&shelf.folder().join(sweep::MISSED))?;
        shelf.remove_if_empty();
        Ok(())
    }
}

impl Begun {
    /// Once this returns, the journal survives a power cut. Call `confirm` on the result after the rewrite.
    pub fn finish(self, before: Fingerprint, after: Fingerprint, watch: &Watch) -> Result<Pending> {
        let unfinished = self.writer.finish(before, after)?;
        watch.step()?;
        if os::exists(&self.pending)? || os::exists(&self.pending.with_extension(DONE))? {
            return Err(Error::FileChanged);
        }
        watch.add_litter(self.pending.clone());
        fs::rename(&unfinished, &self.pending).map_err(Error::at(&self.pending))?;
        self.unsynced.iter().try_for_each(|folder| os::sync_folder(folder).map_err(Error::at(folder)))?;
        Ok(Pending(self.pending))
    }
}

#[must_use]
pub struct Pending(PathBuf);

impl Pending {
    pub fn confirm(self) {
        // If the rename fails, the journal stays pending, and the next rewrite settles it.
        let _ = rename(&self.0, DONE);
    }
}

fn is_pending(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == PENDING)
}

pub(super) fn rename(journal: &Path, state: &str) -> Result<PathBuf> {
    let renamed = journal.with_extension(state);
    fs::rename(journal, &renamed).map_err(Error::at(journal))?;
    Ok(renamed)
}

/// Whether a journal's rewrite is in effect in a transcript.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// The transcript starts with the bytes that the rewrite left.
    Shown,
    /// The transcript starts with its old bytes: the rewrite never took place, or has been undone.
    Spent,
    Changed,
}

impl Effect {
    fn of(journal: &Journal, transcript: Source, is_borrowed: bool) -> Result<Self> {
        let Journal { before, after, .. } = *journal;
        // A format 1 journal got its final name before the rewrite, so only in format 2 does the name prove anything.
        let took_place = journal.header.is_verified && !is_pending(&journal.path) && !is_borrowed;
        let is_shown = match after.is_start_of(transcript)? {
            true if took_place => return Ok(Self::Shown),
            false => false,
            true => !before.is_start_of(transcript)? || after.len > before.len || is_record_at(transcript, after.len)?,
        };
        Ok(match is_shown {
            true => Self::Shown,
            false if before.is_start_of(transcript)? => Self::Spent,
            false => Self::Changed,
        })
    }
}

/// Whether a whole record starts at `offset`. After a repair has cut off a torn last line, the next record can start
/// with the same bytes, so that the file looks unrepaired. But that record parses, and the torn line did not.
fn is_record_at(transcript: Source, offset: u64) -> Result<bool> {
    let mut lines = transcript.lines(offset..transcript.len);
    Ok(lines.next_line()?.is_some_and(|line| Parser::default().parse(line.bytes).is_some()))
}
