//! Decides when journals are deleted: on request, or once their session has gone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::backends::{Backends, Located};
use super::find::{Scope, by_id};
use crate::agents::backend::Links;
use crate::error::{Error, Result};
use crate::fs::{self, Lock};
use crate::undo::{JournalDir, MoveRecord};
use crate::watch::Watch;

/// How often one process cleans up one home, or one folder of transcripts.
const INTERVAL: Duration = Duration::from_hours(1);

/// Clears what a killed rewrite has left of this transcript. At most once an hour, it also deletes expired journals.
pub(super) fn run_if_due(own: &Located, watch: &Watch) -> Result<()> {
    own.file.journals.recover(watch)?;
    let clean = || {
        if own.file.is_in_home && is_due(&own.file.store.root()) {
            clean_home(own, watch)?;
        }
        let folder = fs::parent(&own.file.journals.target);
        if is_due(folder) { clean_folder(folder, watch) } else { Ok(()) }
    };
    // A failed cleanup loses nothing, so the call goes on. What this user may not touch is left to whoever may.
    if let Err(error) = clean()
        && !fs::is_forbidden(&error)
    {
        watch.check()?;
        watch.warn(error.code(), format!("old undo journals were not deleted: {error}"));
    }
    Ok(())
}

fn is_due(folder: &Path) -> bool {
    static CLEANED: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

    let mut cleaned = CLEANED.lock().unwrap_or_else(PoisonError::into_inner);
    if cleaned.get(folder).is_some_and(|time| time.elapsed() < INTERVAL) {
        return false;
    }
    if cleaned.len().is_power_of_two() {
        cleaned.retain(|_, time| time.elapsed() < INTERVAL);
    }
    cleaned.insert(folder.to_owned(), Instant::now());
    true
}

fn clean_folder(folder: &Path, watch: &Watch) -> Result<()> {
    Lock::clear_orphans(folder, watch)?;
    JournalDir::beside(folder).expire(watch)
}

fn clean_home(own: &Located, watch: &Watch) -> Result<()> {
    let store = &own.file.store;
    if !fs::may_create(&store.root()) {
        // Then the journals lie beside the transcripts.
        return own
            .backend
            .list(&store.home, watch)
            .walk
            .folders
            .iter()
            .try_for_each(|folder| clean_folder(folder, watch));
    }
    if store.session_ids(watch)?.is_empty() {
        return Ok(());
    }
    let listing = own.backend.list(&store.home, watch);
    let ids: HashSet<_> = listing.sessions.iter().chain(&listing.archived).map(|(id, _)| id.as_str()).collect();
    // An empty listing may only mean that a drive is not mounted.
    if ids.is_empty() || !listing.walk.failures.is_empty() {
        return Ok(());
    }
    store.expire(|id| !ids.contains(id), watch)
}

/// Deletes the journals and move records of the session whose transcript is, or was, at `path`, and returns how many
/// there were. A deleted file cannot say which agent wrote it, so each backend looks where it would have put them.
pub fn discard_by_path(backends: &Backends, path: &Path, watch: &Watch) -> Result<usize> {
    let mut count = 0;
    for agent in backends.agents() {
        let own = backends.locate(agent, path, Links::Search)?;
        let file = &own.file;
        count += file.journals.discard(!file.is_subagent, watch)?;
        for subagent in own.backend.relatives(file, true, watch).unwrap_or_default().subagents {
            count += own.relative(&subagent)?.file.journals.discard(false, watch)?;
        }
        let records = MoveRecord::list(&file.store)?;
        // A session with the same id in another project keeps its records.
        if !matches!(MoveRecord::last_of(&records, &file.id, &file.path), Ok(None)) {
            count += discard_records(&records, &file.id)?;
        }
    }
    Ok(count)
}

/// Like `discard_by_path`, for the session with this id, even a deleted one, or else the only one whose id starts so.
pub fn discard_by_id(scope: Scope, start: &str, watch: &Watch) -> Result<usize> {
    let agents = scope.repairable();
    let found = match by_id(Scope { agents: &agents, ..scope }, start, watch) {
        Ok(session) if session.id == start => return discard_by_path(scope.backends, &session.path, watch),
        found => found,
    };
    let mut count = 0;
    for agent in agents {
        let home = scope.backends.homes.of(agent);
        let backend = scope.backends.of(agent)?;
        let store = scope.backends.store(agent);
        count += store.session(start).discard(|_| true, watch)?;
        count += discard_records(&MoveRecord::list(&store)?, start)?;
        let is_its_own = |origin: &Path| backend.locate(origin, Links::Ignore).is_ok_and(|file| file.id == start);
        for folder in backend.list(&home, watch).walk.folders {
            count += JournalDir::beside(&folder).discard(is_its_own, watch)?;
            Lock::clear_orphans(&folder, watch)?;
        }
    }
    match found {
        _ if count > 0 => Ok(count),
        Ok(session) => discard_by_path(scope.backends, &session.path, watch),
        Err(Error::NoSessionWithId { .. }) => Ok(0),
        Err(error) => Err(error),
    }
}

fn discard_records(records: &[MoveRecord], session_id: &str) -> Result<usize> {
    let own = records.iter().filter(|record| record.session_id == session_id);
    own.map(|record| record.discard().map(|()| 1)).sum()
}
