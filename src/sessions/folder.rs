//! Finds the sessions of a working folder, and chooses the one that the user most likely means when they name none.

use std::path::Path;

use super::backends::{Backends, Session};
use super::conversation::RepairSettings;
use super::find::on_disk;
use super::history::history;
use super::list::{Query, Row, list};
use super::repair::repair_files;
use crate::agents::backend::Links;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::job::JobContext;
use crate::parallel::WorkerSet;
use crate::repair::{Reason, RuleSettings, State};
use crate::undo::is_same_place;

/// A session that was last used this long before the newest one is not repaired unless the user names it.
const RECENT_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// Says which of a folder's sessions to choose.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(test), napi_derive::napi(string_enum = "kebab-case"))]
pub enum Pick {
    Newest,
    /// The newest session, skipping converted copies that nobody has continued yet.
    NewestOriginal,
    NewestRepairable,
    /// The recent session that needs repair most, or else the newest, followed by all others that need repair.
    Stuck,
    /// The session that was repaired or revealed last.
    LastChanged,
    /// All the sessions that can be repaired.
    All,
    /// Like `All`, but includes the sessions of parent folders even if the folder has sessions of its own.
    AllWithParents,
}

/// Calls [`rows`] with `may_climb` set, and returns only the agent, id and path of each session.
pub fn sessions(backends: &Backends, cwd: &Path, pick: Pick, job: &JobContext) -> Result<Vec<Session>> {
    Ok(rows(backends, cwd, pick, true, job)?.into_iter().map(Session::from).collect())
}

/// Returns at least one session of the working folder `cwd`. If the folder has none and `may_climb` is set, this tries
/// its parent folders within the same project. As a last resort, it looks for sessions that started elsewhere and ran
/// some turns in `cwd`.
pub fn rows(backends: &Backends, cwd: &Path, pick: Pick, may_climb: bool, job: &JobContext) -> Result<Vec<Row>> {
    let is_any_agent = matches!(pick, Pick::Newest | Pick::NewestOriginal);
    let agents = if is_any_agent { backends.searched.clone() } else { backends.repairable() };
    let limit = matches!(pick, Pick::Newest | Pick::NewestRepairable).then_some(1);
    let query_for = |folder: &Path| Query {
        agents: agents.clone(),
        homes: backends.homes.clone(),
        cwd: Some(folder.to_owned()),
        limit,
        ..Query::default()
    };
    let mut rows = Vec::new();
    let mut folder = Some(cwd);
    while let Some(current) = folder {
        rows.append(&mut list(&query_for(current), job)?);
        let wants_more = rows.is_empty() || matches!(pick, Pick::Stuck | Pick::AllWithParents);
        // A folder that does not exist may be a typo, so its parents are not searched.
        if !(may_climb && wants_more && current.is_dir()) {
            break;
        }
        folder = parent_in_project(current, &backends.homes.user_home);
    }
    if rows.is_empty() {
        rows = list(&Query { agents: backends.repairable(), searches_turns: true, ..query_for(cwd) }, job)?;
    }
    if !rows.is_empty() {
        tracing::debug!(?cwd, count = rows.len(), ?pick, "choosing among a folder's sessions");
        return choose(rows, pick, backends, job);
    }
    let failures = on_disk(backends, job)?.failures;
    let not_found = || Error::NoSessionInFolder { cwd: cwd.to_owned(), places: backends.places(&agents) };
    Err(failures.into_iter().next().unwrap_or_else(not_found))
}

/// Returns the parent folder, unless it is outside the repository, or is the user's home or the root.
fn parent_in_project<'a>(folder: &'a Path, user_home: &Path) -> Option<&'a Path> {
    let parent = folder.parent()?;
    if folder.join(".git").exists() || user_home.starts_with(parent) || parent.parent().is_none() {
        return None;
    }
    Some(parent)
}

/// Applies `pick` to `rows`, which are ordered by nearest folder and then newest first.
fn choose(mut rows: Vec<Row>, pick: Pick, backends: &Backends, job: &JobContext) -> Result<Vec<Row>> {
    let index = match pick {
        Pick::Newest | Pick::NewestRepairable => 0,
        Pick::NewestOriginal => rows.iter().position(|row| !is_unused_copy(row, job)).unwrap_or(0),
        Pick::Stuck if rows.len() == 1 => 0,
        Pick::Stuck => return in_need_of_repair(rows, backends, job),
        Pick::All | Pick::AllWithParents => return Ok(rows),
        Pick::LastChanged => {
            let sessions: Vec<_> = rows.iter().cloned().map(Session::from).collect();
            let changes = history(backends, &sessions, false, job)?;
            let changed = &changes.first().ok_or(Error::NothingToUndo)?.sessions[0].file;
            rows.iter().position(|row| is_same_place(&row.file_path, &changed.path)).ok_or(Error::NothingToUndo)?
        }
    };
    job.check()?;
    Ok(vec![rows.swap_remove(index)])
}

fn is_unused_copy(row: &Row, job: &JobContext) -> bool {
    let Some(target) = row.format.profile().target else { return false };
    matches!(Input::open(&row.file_path, job).and_then(|input| (target.is_unused_copy)(&input)), Ok(true))
}

/// How much a session needs a repair. The greatest need comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Rejected,
    HistoryMissing,
    /// The session has been repaired and not yet resumed, so the user is probably still working on it.
    Untested,
    None,
}

/// Returns the sessions for `Pick::Stuck`.
fn in_need_of_repair(rows: Vec<Row>, backends: &Backends, job: &JobContext) -> Result<Vec<Row>> {
    let newest = rows.iter().map(|row| row.modified_at).max().unwrap_or(0);
    let mut checked = WorkerSet::for_parts(rows.len()).map(rows.into_iter(), |row| {
        (crate::memory::guard(|| repair_need(&row, backends, job)).unwrap_or(Need::None), row)
    });
    job.check()?;
    let recent = checked.iter().enumerate().filter(|(_, (_, row))| newest - row.modified_at <= RECENT_MILLIS);
    let index = recent.min_by_key(|(_, (need, _))| *need).map_or(0, |(index, _)| index);
    let (_, chosen) = checked.remove(index);
    let others = checked.into_iter().filter(|(need, _)| *need < Need::Untested).map(|(_, row)| row);
    Ok(std::iter::once(chosen).chain(others).collect())
}

/// Checks a session's own transcript with a dry run. The caller's limits are not used, because any healthy session
/// could exceed them.
fn repair_need(row: &Row, backends: &Backends, job: &JobContext) -> Result<Need> {
    let rules = RuleSettings { stubs_huge_images: true, ..RuleSettings::default() };
    let settings = RepairSettings { rules, is_dry_run: true, ..RepairSettings::default() };
    let own = backends.locate(row.format, &row.file_path, Links::Ignore)?;
    let report = repair_files(&own, Some(&[]), &settings, job)?.swap_remove(0).report?;
    let is_rejected = report.remaining.is_some_and(|error| matches!(error.reason, Reason::NoRule | Reason::Untested));
    Ok(match report.state {
        State::Stuck => Need::Rejected,
        _ if is_rejected => Need::Rejected,
        State::HistoryMissing => Need::HistoryMissing,
        _ if report.last_error.is_some_and(|error| error.is_handled) => Need::Untested,
        _ => Need::None,
    })
}
