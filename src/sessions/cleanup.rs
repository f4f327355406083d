//! Deletes undo journals, either when the caller asks or after their session has been deleted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::backends::{Backends, Located};
use super::find::by_id;
use crate::agents::backend::Links;
use crate::error::{Error, Result};
use crate::fs::{self, Lock};
use crate::job::JobContext;
use crate::undo::{JournalDir, MoveRecord};

/// One process cleans up a given home, or a given folder of transcripts, at most this often.
const INTERVAL: Duration = Duration::from_hours(1);

/// Cleans up after a rewrite of this transcript that was killed. At most once an hour, also deletes expired journals.
pub(super) fn run_if_due(own: &Located, job: &JobContext) -> Result<()> {
    own.file.journals.recover(job)?;
    let clean = || {
        if own.file.is_in_home && is_due(&own.file.store.root()) {
            clean_home(own, job)?;
        }
        let folder = fs::parent(&own.file.journals.target);
        if is_due(folder) { clean_folder(folder, job) } else { Ok(()) }
    };
    // A failed cleanup loses no data, so the call continues. A permission error gets no warning, because the files are
    // left for a user who may delete them.
    if let Err(error) = clean()
        && !fs::is_forbidden(&error)
    {
        job.check()?;
        job.warn_that("old undo journals were not deleted", &error);
    }
    Ok(())
}

fn is_due(folder: &Path) -> bool {
    static CLEANED: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

    let mut cleaned = crate::job::lock(&CLEANED);
    if cleaned.get(folder).is_some_and(|time| time.elapsed() < INTERVAL) {
        return false;
    }
    if cleaned.len().is_power_of_two() {
        cleaned.retain(|_, time| time.elapsed() < INTERVAL);
    }
    cleaned.insert(folder.to_owned(), Instant::now());
    true
}

fn clean_folder(folder: &Path, job: &JobContext) -> Result<()> {
    Lock::clear_orphans(folder, job)?;
    JournalDir::beside(folder).expire(job)
}

fn clean_home(own: &Located, job: &JobContext) -> Result<()> {
    let store = &own.file.store;
    if !fs::may_create(&store.root()) {
        // The store cannot be created, so the journals were written beside the transcripts.
        return own.backend.list(&store.home, job).walk.folders.iter().try_for_each(|folder| clean_folder(folder, job));
    }
    if store.session_ids(job)?.is_empty() {
        return Ok(());
    }
    let listing = own.backend.list(&store.home, job);
    let ids: HashSet<_> = listing.sessions.iter().chain(&listing.archived).map(|(id, _)| id.as_str()).collect();
    // An empty or incomplete listing does not prove that sessions are gone. A drive may just be unmounted.
    if ids.is_empty() || !listing.walk.failures.is_empty() {
        return Ok(());
    }
    store.expire(|id| !ids.contains(id), job)
}

/// Deletes the journals and move records of the session whose transcript is, or was, at `path`, and returns how many
/// there were. A deleted file cannot say which agent wrote it, so each backend looks where it would have put them.
pub fn discard_by_path(backends: &Backends, path: &Path, job: &JobContext) -> Result<usize> {
    let mut count = 0;
    for agent in backends.agents() {
        let own = backends.locate(agent, path, Links::Search)?;
        let file = &own.file;
        count += file.journals.discard(!file.is_subagent, job)?;
        for subagent in own.backend.relatives(file, true, job).unwrap_or_default().subagents {
            count += own.relative(&subagent)?.file.journals.discard(false, job)?;
        }
        let records = MoveRecord::list(&file.store)?;
        // A session with the same id in another project keeps its records.
        if !matches!(MoveRecord::last_of(&records, &file.id, &file.path), Ok(None)) {
            count += discard_records(&records, &file.id)?;
        }
    }
    Ok(count)
}

/// Works like `discard_by_path`, but finds the session by its id, even if the session has been deleted. If no session
/// has the id `start`, this uses the only session whose id begins with it.
pub fn discard_by_id(backends: &Backends, start: &str, job: &JobContext) -> Result<usize> {
    let found = match by_id(&Backends::searching(backends.repairable(), backends.homes.clone()), start, job) {
        Ok(session) if session.id == start => return discard_by_path(backends, &session.path, job),
        found => found,
    };
    let mut count = 0;
    for agent in backends.repairable() {
        let home = backends.homes.home(agent);
        let backend = backends.get(agent)?;
        let store = backends.store(agent);
        count += store.session(start).discard(|_| true, job)?;
        count += discard_records(&MoveRecord::list(&store)?, start)?;
        let is_its_own = |origin: &Path| backend.locate(origin, Links::Ignore).is_ok_and(|file| file.id == start);
        for folder in backend.list(&home, job).walk.folders {
            count += JournalDir::beside(&folder).discard(is_its_own, job)?;
            Lock::clear_orphans(&folder, job)?;
        }
    }
    match found {
        _ if count > 0 => Ok(count),
        Ok(session) => discard_by_path(backends, &session.path, job),
        Err(Error::NoSessionWithId { .. }) => Ok(0),
        Err(error) => Err(error),
    }
}

fn discard_records(records: &[MoveRecord], session_id: &str) -> Result<usize> {
    let own = records.iter().filter(|record| record.session_id == session_id);
    own.map(|record| record.discard().map(|()| 1)).sum()
}
