//! Finds the journals of one transcript, and decides from its bytes which of them an undo takes back.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use tracing::debug;

use super::journal::{Journal, read_operation};
use super::operation::Operation;
use super::store::{DONE, JournalDir, StoredFile, is_journal};
use crate::error::{Error, Result};
use crate::fs::{self, Lock, Original};
use crate::job::JobContext;
use crate::jsonl::{Parser, Source};

#[derive(Clone)]
pub struct Journals {
    /// The transcript, with links resolved.
    pub target: PathBuf,
    /// Each place where the transcript's journals can be, with the transcript's path as that place knows it. Links can
    /// put a file in several homes. New journals go to the first place that may be written.
    pub(super) places: Vec<(JournalDir, PathBuf)>,
}

/// Which file a journal was written for, as seen from one transcript.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    This,
    /// Nothing is at the journal's origin now, so the transcript may have moved from there.
    Gone,
    /// Another file is at the journal's origin. The transcript may be a copy of it, and must not delete its journal.
    Other,
}

pub(super) struct Entry<'a> {
    pub dir: &'a JournalDir,
    pub file: StoredFile,
    pub owner: Owner,
    pub operation: Operation,
}

/// The last operation whose changes are still in a transcript.
pub struct Last<'a> {
    pub operation: Operation,
    /// Its journal, or `BadJournal` or `UndoConflict`.
    pub journal: Result<Journal>,
    /// The numbers of the earlier operations that have changed the transcript.
    pub earlier: Vec<u64>,
    pub(super) entry: Entry<'a>,
    /// The transcript's newer journals, whose rewrites never took place or were reverted by hand.
    pub(super) stale: Vec<Entry<'a>>,
}

/// What a transcript's bytes show about a journal's rewrite.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Applied,
    /// The rewrite never took place, or has been undone.
    NotApplied,
    /// The transcript starts with neither the old bytes nor the new.
    Changed,
}

impl Journals {
    pub fn new(target: PathBuf, in_homes: Vec<(JournalDir, PathBuf)>) -> Self {
        let mut places = in_homes;
        places.push((JournalDir::beside(fs::parent(&target)), target.clone()));
        Self { target, places }
    }

    /// Adds a place where journals are looked for, but not written.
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

    /// Lists the journals that are filed under the transcript's name, newest first. A file outside a home can also have
    /// been renamed, so `any_name` adds the journals of its neighbours.
    pub(super) fn entries(&self, any_name: bool, job: &JobContext) -> Result<Vec<Entry<'_>>> {
        let mut entries = Vec::new();
        for (dir, transcript) in &self.places {
            let name = transcript.file_name().filter(|_| !any_name || dir.store.is_some());
            for file in dir.files(name, job)?.into_iter().rev().filter(|file| is_journal(&file.path)) {
                match read_operation(&file.path, job) {
                    Ok(operation) => entries.push(Entry { dir, owner: self.owner_of(&file.origin), file, operation }),
                    // Another repair or undo, which holds the lock, has just renamed this journal.
                    Err(error) if fs::is_missing(&error) => {}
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

    /// The highest number among the journals that could apply to the transcript, or 0.
    pub fn latest_number(&self, job: &JobContext) -> Result<u64> {
        Ok(self.entries(false, job)?.first().map_or(0, |entry| entry.operation.number))
    }

    pub fn last(&self, transcript: Source) -> Result<Option<Last<'_>>> {
        match last_among(self.entries(false, transcript.job)?, transcript)? {
            None => {
                Ok(last_among(self.entries(true, transcript.job)?, transcript)?.filter(|last| last.journal.is_ok()))
            }
            last => Ok(last),
        }
    }

    /// Clears what a killed rewrite of the transcript has left, if there was one.
    pub fn recover(&self, job: &JobContext) -> Result<()> {
        match Lock::abandoned(&self.target, job)? {
            Some(lock) => self.resolve_pending(&lock),
            None => Ok(()),
        }
    }

    /// Keeps the journal of a killed rewrite if that rewrite took place, and removes it if not.
    pub fn resolve_pending(&self, lock: &Lock) -> Result<()> {
        // Without a real lock, the files may belong to a rewrite that is under way.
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
                        // A damaged journal stays, for an undo to report.
                        Err(Error::BadJournal(_)) => true,
                        journal => {
                            let file = Original::open(&self.target)?;
                            effect(&journal?, file.source(lock.job), Owner::This)? != Effect::NotApplied
                        }
                    };
                if took_place {
                    debug!(journal = %path.display(), "keeping the journal of a killed rewrite");
                    std::fs::rename(&path, path.with_extension(DONE)).map_err(Error::at(&path))?;
                } else {
                    dir.remove(&path)?;
                }
            }
        }
        Ok(())
    }
}

/// Returns the newest of `entries` that is applied to `transcript`, or that must stop an undo.
fn last_among<'a>(entries: Vec<Entry<'a>>, transcript: Source) -> Result<Option<Last<'a>>> {
    let mut doubtful = None;
    let mut stale = Vec::new();
    let mut older = entries.into_iter();
    while let Some(entry) = older.next() {
        let journal = match Journal::open(&entry.file.path, transcript.job) {
            Err(error @ Error::BadJournal(_)) => Err(error),
            journal => {
                let journal = journal?;
                match effect(&journal, transcript, entry.owner)? {
                    Effect::Applied => Ok(journal),
                    Effect::NotApplied => {
                        stale.extend(Some(entry).filter(|entry| entry.owner != Owner::Other));
                        continue;
                    }
                    Effect::Changed => Err(Error::UndoConflict(journal.path)),
                }
            }
        };
        let is_earlier = |other: &&Entry| other.owner != Owner::Other || other.file.origin == entry.file.origin;
        let earlier = older.as_slice().iter().filter(is_earlier).map(|other| other.operation.number).collect();
        if journal.is_err() && entry.owner == Owner::Other {
            continue;
        }
        let last = Last { operation: entry.operation, journal, earlier, entry, stale: Vec::new() };
        match (&last.journal, last.entry.owner) {
            // The journal may be that of a deleted copy, so it counts only if no other journal applies.
            (Err(Error::UndoConflict(_)), Owner::Gone) => doubtful = doubtful.or(Some(last)),
            _ => return Ok(Some(Last { stale, ..last })),
        }
    }
    Ok(doubtful)
}

fn effect(journal: &Journal, transcript: Source, owner: Owner) -> Result<Effect> {
    let Journal { before, after, .. } = *journal;
    // An empty prefix matches any file, so it proves nothing about a file at another path.
    let starts_as_new = (after.len > 0 || owner == Owner::This) && after.is_start_of(transcript)?;
    // A format 1 journal got its final name before the rewrite, so only in format 2 does the name prove anything.
    let is_confirmed = owner != Owner::Other && !journal.is_format_1() && fs::has_extension(&journal.path, DONE);
    if starts_as_new && is_confirmed {
        return Ok(Effect::Applied);
    }
    Ok(match (starts_as_new, before.is_start_of(transcript)?) {
        (false, false) => Effect::Changed,
        (true, false) => Effect::Applied,
        (true, true) if after.len > before.len || is_record_at(transcript, after.len)? => Effect::Applied,
        (_, true) => Effect::NotApplied,
    })
}

/// Whether a whole record starts at `offset`. After a repair has cut off a torn last line, the next record can start
/// with the same bytes, so that the file looks unrepaired. But that record parses, and the torn line did not.
fn is_record_at(transcript: Source, offset: u64) -> Result<bool> {
    let mut lines = transcript.lines(offset..transcript.len);
    Ok(lines.next_line()?.is_some_and(|line| Parser::default().parse(line.bytes).is_some()))
}
