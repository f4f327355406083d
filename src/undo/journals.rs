//! Finds the journals of one transcript, and uses the transcript's bytes to decide which journal an undo applies.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use tracing::debug;

use super::journal::{Journal, read_operation};
use super::operation::Operation;
use super::store::{DONE, JournalDir, StoredFile, is_journal};
use crate::error::{AtPath, Error, Result};
use crate::fs::{self, Lock, Original};
use crate::job::JobContext;
use crate::jsonl::{Parser, Source};

/// The journals of one transcript.
#[derive(Clone)]
pub struct Journals {
    /// The transcript's path, with links resolved.
    pub target: PathBuf,
    /// Each folder that may hold the transcript's journals, with the transcript path under which they are filed there.
    /// Links can put one file in several homes. New journals go to the first folder that is writable.
    pub(super) places: Vec<(JournalDir, PathBuf)>,
}

/// Says whether a journal was written for this transcript or for another file. A journal's origin is the path that its
/// transcript had when the journal was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    This,
    /// No file exists at the journal's origin, so the transcript may have been moved from there.
    Gone,
    /// Another file is at the journal's origin. The transcript may be a copy of it, and must not delete its journal.
    Other,
}

pub(super) struct JournalEntry<'a> {
    pub dir: &'a JournalDir,
    pub file: StoredFile,
    pub owner: Owner,
    pub operation: Operation,
}

/// The last operation whose changes are still in a transcript.
pub struct Last<'a> {
    pub operation: Operation,
    /// The operation's journal, or the error that prevents its undo: `BadJournal` or `UndoConflict`.
    pub journal: Result<Journal>,
    /// The numbers of the earlier operations that have changed the transcript.
    pub earlier: Vec<u64>,
    pub(super) entry: JournalEntry<'a>,
    /// The transcript's newer journals, whose rewrites never took place or were reverted by hand.
    pub(super) stale: Vec<JournalEntry<'a>>,
}

/// Says whether a journal's changes are present in a transcript, judging by the transcript's bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum JournalState {
    Applied,
    /// The rewrite never took place, or has been undone.
    NotApplied,
    /// The transcript starts with neither the old bytes nor the new.
    Changed,
}

impl Journals {
    pub fn new(target: PathBuf, mut places: Vec<(JournalDir, PathBuf)>) -> Self {
        places.push((JournalDir::beside(fs::parent(&target)), target.clone()));
        Self { target, places }
    }

    /// Adds a folder that is searched for journals. New journals are never written there.
    pub fn also_search(&mut self, dir: JournalDir, transcript: PathBuf) {
        self.places.push((dir, transcript));
    }

    pub(super) fn owner_of(&self, origin: &Path) -> Owner {
        match fs::real_path(origin) {
            Ok(real) if real == self.target => Owner::This,
            Ok(_) => Owner::Other,
            Err(_) => Owner::Gone,
        }
    }

    /// Lists the journals that are filed under the transcript's name, newest first. A file outside a home may also have
    /// been renamed, so `any_name` adds the journals of the other files in its folder.
    pub(super) fn entries(&self, any_name: bool, job: &JobContext) -> Result<Vec<JournalEntry<'_>>> {
        let mut entries = Vec::new();
        for (dir, transcript) in &self.places {
            let name = if any_name && dir.store.is_none() { None } else { transcript.file_name() };
            for file in dir.files(name, job)?.into_iter().rev().filter(|file| is_journal(&file.path)) {
                match read_operation(&file.path, job) {
                    Ok(operation) => {
                        entries.push(JournalEntry { dir, owner: self.owner_of(&file.origin), file, operation });
                    }
                    // Another repair or undo, which holds the lock, has just renamed this journal.
                    Err(error) if error.is_missing() => {}
                    Err(error) => return Err(error),
                }
            }
        }
        entries.sort_by_key(|entry| Reverse(entry.operation.number));
        Ok(entries)
    }

    /// Lists the operations that have changed the transcript, newest first, without reading the transcript.
    pub fn operations(&self, job: &JobContext) -> Result<Vec<Operation>> {
        let entries = self.entries(false, job)?.into_iter();
        Ok(entries.filter(|entry| entry.owner != Owner::Other).map(|entry| entry.operation).collect())
    }

    /// Returns the highest operation number among the journals that could apply to the transcript, or 0 if there are
    /// none.
    pub fn latest_number(&self, job: &JobContext) -> Result<u64> {
        Ok(self.entries(false, job)?.first().map_or(0, |entry| entry.operation.number))
    }

    /// Returns the last operation whose changes are still in the transcript. If no journal under the transcript's name
    /// applies, the file may have been renamed, so the journals of its neighbours are tried too.
    pub fn last(&self, transcript: Source) -> Result<Option<Last<'_>>> {
        match last_among(self.entries(false, transcript.job)?, transcript)? {
            None => {
                Ok(last_among(self.entries(true, transcript.job)?, transcript)?.filter(|last| last.journal.is_ok()))
            }
            last => Ok(last),
        }
    }

    /// Cleans up after a killed rewrite of the transcript, if there was one.
    pub fn recover(&self, job: &JobContext) -> Result<()> {
        match Lock::abandoned(&self.target, job)? {
            Some(lock) => self.resolve_pending(&lock),
            None => Ok(()),
        }
    }

    /// Keeps the journal of a killed rewrite if that rewrite took place, and removes it if not.
    pub fn resolve_pending(&self, lock: &Lock) -> Result<()> {
        // Without an exclusive lock, the files may belong to a rewrite that is still running.
        if !lock.is_exclusive() {
            return Ok(());
        }
        for (dir, transcript) in &self.places {
            for StoredFile { path, origin } in dir.files(transcript.file_name(), lock.job)? {
                if self.owner_of(&origin) != Owner::This || fs::has_extension(&path, DONE) {
                    continue;
                }
                let took_place = is_journal(&path)
                    && match Journal::open(&path, lock.job) {
                        // A damaged journal is kept, so that an undo can report it.
                        Err(Error::BadJournal(_)) => true,
                        journal => {
                            let file = Original::open(&self.target)?;
                            journal_state(&journal?, file.source(lock.job), Owner::This)? != JournalState::NotApplied
                        }
                    };
                if took_place {
                    debug!(journal = %path.display(), "keeping the journal of a killed rewrite");
                    std::fs::rename(&path, path.with_extension(DONE)).at(&path)?;
                } else {
                    dir.remove(&path)?;
                }
            }
        }
        Ok(())
    }
}

/// Returns the newest of `entries` whose changes are in `transcript`, or whose damage or conflict must stop an undo.
fn last_among<'a>(entries: Vec<JournalEntry<'a>>, transcript: Source) -> Result<Option<Last<'a>>> {
    let mut doubtful = None;
    let mut stale = Vec::new();
    let mut older = entries.into_iter();
    while let Some(entry) = older.next() {
        let journal = match Journal::open(&entry.file.path, transcript.job) {
            Err(error @ Error::BadJournal(_)) => Err(error),
            journal => {
                let journal = journal?;
                match journal_state(&journal, transcript, entry.owner)? {
                    JournalState::Applied => Ok(journal),
                    JournalState::NotApplied => {
                        if entry.owner != Owner::Other {
                            stale.push(entry);
                        }
                        continue;
                    }
                    JournalState::Changed => Err(Error::UndoConflict(journal.path)),
                }
            }
        };
        let is_earlier = |other: &&JournalEntry| other.owner != Owner::Other || other.file.origin == entry.file.origin;
        let earlier = older.as_slice().iter().filter(is_earlier).map(|other| other.operation.number).collect();
        if journal.is_err() && entry.owner == Owner::Other {
            continue;
        }
        let last = Last { operation: entry.operation, journal, earlier, entry, stale: Vec::new() };
        match (&last.journal, last.entry.owner) {
            // The journal may belong to a deleted copy, so its conflict counts only if no other journal applies.
            (Err(Error::UndoConflict(_)), Owner::Gone) => doubtful = doubtful.or(Some(last)),
            _ => return Ok(Some(Last { stale, ..last })),
        }
    }
    Ok(doubtful)
}

/// Compares the start of `transcript` with the journal's fingerprints of the old and the new file.
fn journal_state(journal: &Journal, transcript: Source, owner: Owner) -> Result<JournalState> {
    let Journal { before, after, .. } = *journal;
    // An empty prefix matches any file, so it proves nothing about a file at another path.
    let starts_as_new = (after.len > 0 || owner == Owner::This) && after.is_start_of(transcript)?;
    // A format 1 journal got its final name before the rewrite, so only in format 2 does that name prove that the
    // rewrite took place.
    let is_confirmed = owner != Owner::Other && !journal.is_format_1() && fs::has_extension(&journal.path, DONE);
    if starts_as_new && is_confirmed {
        return Ok(JournalState::Applied);
    }
    Ok(match (starts_as_new, before.is_start_of(transcript)?) {
        (false, false) => JournalState::Changed,
        (true, false) => JournalState::Applied,
        (true, true) if after.len > before.len || is_record_at(transcript, after.len)? => JournalState::Applied,
        (_, true) => JournalState::NotApplied,
    })
}

/// Returns whether a complete record starts at `offset`.
///
/// After a repair removes a torn last line, the next record can start with the same bytes as that line, so the file
/// looks unrepaired. The difference is that the new record parses, and the torn line did not.
fn is_record_at(transcript: Source, offset: u64) -> Result<bool> {
    let mut lines = transcript.lines_from(offset);
    Ok(lines.next_line()?.is_some_and(|line| Parser::default().parse(line.bytes).is_some()))
}
