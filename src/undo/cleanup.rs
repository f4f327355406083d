//! Deletes journals, because they hold parts of a conversation that its owner may have deleted.
//!
//! A caller can discard a session's journals at once. Otherwise they expire: they are deleted when they are 30 days old
//! and their session is gone.

use std::path::Path;
use std::time::Duration;

use super::journals::{Journals, Owner};
use super::moves::MoveRecord;
use super::store::{JournalDir, Store, StoredFile, is_journal};
use crate::error::Result;
use crate::fs::{self, Lock, Original};
use crate::job::JobContext;

const KEEP_FOR: Duration = Duration::from_hours(30 * 24);

fn is_old(path: &Path) -> bool {
    path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEEP_FOR))
}

/// Returns whether the file at `path` has been deleted. A file behind a broken link does not count as deleted, because
/// the link may point to a drive that is not mounted.
fn is_gone(path: &Path) -> Result<bool> {
    Ok(!fs::exists(path)? && !path.ancestors().any(|folder| folder.is_symlink() && !folder.exists()))
}

impl JournalDir {
    /// Deletes the files whose original transcript path satisfies `is_wanted`. Returns how many of them were journals.
    pub fn discard(&self, is_wanted: impl Fn(&Path) -> bool, job: &JobContext) -> Result<usize> {
        let mut files = self.files(None, job)?;
        files.retain(|file| is_wanted(&file.origin));
        self.delete(&files, job)
    }

    /// Deletes `files`, and any temporary copies of their transcripts that killed rewrites have left. Returns how many
    /// of `files` were journals.
    fn delete(&self, files: &[StoredFile], job: &JobContext) -> Result<usize> {
        for file in files {
            Lock::abandoned(&file.origin, job)?;
            self.remove(&file.path)?;
        }
        Ok(files.iter().filter(|file| is_journal(&file.path)).count())
    }

    /// Deletes the old journals of transcripts that no longer exist at their original path.
    pub fn expire(&self, job: &JobContext) -> Result<()> {
        let files = self.files(None, job)?;
        for same_origin in files.chunk_by(|first, second| first.origin == second.origin) {
            if same_origin.iter().all(|file| is_old(&file.path)) && is_gone(&same_origin[0].origin)? {
                self.delete(same_origin, job)?;
            }
        }
        Ok(())
    }
}

impl Store {
    /// Lists the ids of the sessions that have journals or move records.
    pub fn session_ids(&self, job: &JobContext) -> Result<Vec<String>> {
        self.migrate(job)?;
        let folders = fs::children(&self.root())?.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(folders.chain(MoveRecord::list(self)?.into_iter().map(|record| record.session_id)).collect())
    }

    /// Deletes the old journals and move records of the sessions for which `is_unlisted` returns true.
    pub fn expire(&self, is_unlisted: impl Fn(&str) -> bool, job: &JobContext) -> Result<()> {
        for id in self.session_ids(job)?.iter().filter(|id| is_unlisted(id)) {
            job.step()?;
            self.session(id).expire(job)?;
        }
        for record in MoveRecord::list(self)? {
            if is_unlisted(&record.session_id) && is_old(&record.path) {
                record.discard()?;
            }
        }
        Ok(())
    }
}

impl Journals {
    /// Deletes the transcript's journals, and returns how many there were. With `is_whole_session`, it also deletes the
    /// journals of the session's other files. A copy of the session in another folder keeps its journals.
    pub fn discard(&self, is_whole_session: bool, job: &JobContext) -> Result<usize> {
        Lock::abandoned(&self.target, job)?;
        let mut origins: Vec<_> = self.entries(false, job)?.into_iter().map(|entry| entry.file.origin).collect();
        if self.target.is_file()
            && let Some(last) = self.last(Original::open(&self.target)?.source(job))?
        {
            origins.push(last.entry.file.origin);
        }
        origins.extend(self.places.iter().map(|(_, transcript)| transcript.clone()));
        let (copies, own): (Vec<_>, Vec<_>) =
            origins.into_iter().partition(|origin| self.owner_of(origin) == Owner::Other);

        let mut count = 0;
        for (dir, _) in &self.places {
            let is_of_copy = |origin: &Path| copies.iter().any(|copy| origin.starts_with(fs::parent(copy)));
            let is_of_session = |origin: &Path| is_whole_session && dir.store.is_some() && !is_of_copy(origin);
            count += dir.discard(|origin| is_of_session(origin) || own.iter().any(|one| one == origin), job)?;
        }
        Ok(count)
    }
}
