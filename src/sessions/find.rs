//! Which session a path, an id or a folder means.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::keepers::{Keepers, Session};
use super::list::{self, Row};
use super::mend::Settings;
use super::repair::mend_transcripts;
use super::undo::latest_change;
use crate::agents::keeper::{Keeper, Listing};
use crate::agents::{Agent, Choice};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::repair::{Options, Reason, Report, State};
use crate::undo::{Journals, MoveRecords};
use crate::watch::Watch;

/// Where to look: in the homes of these agents, and in no other.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub keepers: &'a Keepers,
    pub agents: &'a [Agent],
}

impl Scope<'_> {
    pub fn repairable(self) -> Vec<Agent> {
        self.agents.iter().copied().filter(|&agent| self.keepers.get(agent).is_some()).collect()
    }

    fn only_read(self) -> Vec<Agent> {
        self.agents.iter().copied().filter(|&agent| self.keepers.get(agent).is_none()).collect()
    }

    pub fn places(self, agents: &[Agent]) -> Vec<PathBuf> {
        agents.iter().rev().flat_map(|&agent| self.keepers.homes.places(agent)).collect()
    }
}

/// Which of a folder's sessions is meant.
#[derive(Clone, Copy, Debug)]
pub enum Pick {
    Newest,
    NewestRepairable,
    /// The newest that is stuck or was rejected, or else that lacks history, or else the newest that can be repaired.
    Stuck,
    /// The one that was repaired or revealed last. All those of a project that was revealed as a whole.
    LastChanged,
    /// All that can be repaired.
    All,
}

/// The session in the file at `path`. A database holds many, and needs `id`.
pub fn by_path(scope: Scope, path: &Path, id: Option<String>, watch: &Watch) -> Result<Session> {
    let input = Input::open(path, watch)?.with_session(id);
    let agent = scope.keepers.agent_of(path, &input)?;
    if scope.keepers.get(agent).is_some() {
        return scope.keepers.session_at(agent, path);
    }
    Choice::Among(scope.agents).agent_of(&input)?;
    let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Session { agent, id: agent.reader().head(&input)?.id.unwrap_or_else(stem), path: path.to_owned() })
}

/// The folder that a session ran in.
pub fn cwd_of(session: &Session, watch: &Watch) -> Result<Option<String>> {
    let input = Input::open(&session.path, watch)?.with_session(Some(session.id.clone()));
    Ok(session.agent.reader().head(&input)?.cwd)
}

/// The session with this id, or else the only one whose id starts so.
pub fn by_id(scope: Scope, start: &str, watch: &Watch) -> Result<Session> {
    let (mut matches, mut failures) = on_disk(scope, Keeper::sessions, watch)?;
    matches.retain(|session| session.id.starts_with(start));
    let has_exact = |matches: &[Session]| matches.iter().any(|session| session.id == start);
    if !has_exact(&matches) {
        let others = rows(&scope.only_read(), scope.keepers, None, None, watch)?;
        matches.extend(others.into_iter().filter(|row| row.id.starts_with(start)).map(Session::from));
    }
    if !matches.iter().any(|session| scope.keepers.get(session.agent).is_none() || has_messages(session, watch)) {
        let (mut strays, mut more_failures) = on_disk(scope, Keeper::strays, watch)?;
        strays.append(&mut half_moved(scope)?);
        matches.extend(strays.into_iter().filter(|session| session.id.starts_with(start)));
        failures.append(&mut more_failures);
    }
    if has_exact(&matches) {
        matches.retain(|session| session.id == start);
    }

    let mut ids: Vec<_> = matches.iter().map(|session| session.id.clone()).collect();
    ids.sort();
    ids.dedup();
    if ids.len() > 1 {
        return Err(Error::AmbiguousId { start: start.to_owned(), ids });
    }
    // One id can be in several projects. A client that did not find a session may have left a newer stub of it.
    if matches.len() > 1 {
        let modified = |session: &Session| session.path.metadata().and_then(|metadata| metadata.modified()).ok();
        matches.sort_by_cached_key(|session| Reverse((has_messages(session, watch), modified(session))));
    }
    let Some(found) = matches.into_iter().next() else {
        // The session may be where we could not look.
        let not_found = || Error::NoSessionWithId { start: start.to_owned(), places: scope.places(scope.agents) };
        return Err(failures.into_iter().next().unwrap_or_else(not_found));
    };
    tracing::debug!(path = ?found.path, "found the session by its id");
    Ok(found)
}

fn has_messages(session: &Session, watch: &Watch) -> bool {
    let head = Input::open(&session.path, watch).and_then(|input| session.agent.reader().head(&input));
    head.is_ok_and(|head| head.is_session)
}

/// The sessions that a killed reveal has left on their way.
fn half_moved(scope: Scope) -> Result<Vec<Session>> {
    let mut sessions = Vec::new();
    for agent in scope.repairable() {
        for record in MoveRecords::in_home(&scope.keepers.homes.of(agent)).pending()? {
            if let Some(path) = record.transcript() {
                sessions.push(Session { agent, id: record.session_id.clone(), path: path.clone() });
            }
        }
    }
    Ok(sessions)
}

/// At least one session of the working folder `cwd`. With `may_climb`, the folders above it in its project count too:
/// for the newest only if it has none.
pub fn by_folder(scope: Scope, cwd: &Path, pick: Pick, may_climb: bool, watch: &Watch) -> Result<Vec<Session>> {
    let (agents, limit) = match pick {
        Pick::Newest => (scope.agents.to_vec(), Some(1)),
        Pick::NewestRepairable => (scope.repairable(), Some(1)),
        Pick::Stuck | Pick::LastChanged | Pick::All => (scope.repairable(), None),
    };
    let mut sessions = Vec::new();
    let mut folder = Some(cwd);
    while let Some(current) = folder {
        sessions.append(&mut in_folder(&agents, scope.keepers, current, limit, watch)?);
        let looks_on = sessions.is_empty() || matches!(pick, Pick::Stuck | Pick::LastChanged);
        // A folder that is not there may be a slip of the hand, and is in no project.
        if !(may_climb && looks_on && current.is_dir()) {
            break;
        }
        folder = parent_in_project(current, &scope.keepers.homes.environment.user_home);
    }
    if !sessions.is_empty() {
        tracing::debug!(?cwd, count = sessions.len(), ?pick, "choosing among a folder's sessions");
        let chosen = choose(sessions, pick, scope.keepers, watch)?;
        if may_climb && matches!(pick, Pick::LastChanged) {
            refuse_if_overtaken(scope, &chosen[0], watch)?;
        }
        return Ok(chosen);
    }
    let (_, failures) = on_disk(scope, Keeper::sessions, watch)?;
    let not_found = || Error::NoSessionInFolder { cwd: cwd.to_owned(), places: scope.places(&agents) };
    Err(failures.into_iter().next().unwrap_or_else(not_found))
}

/// The folder above, unless that is no longer the same work: outside a repository, the user's home, or the root.
fn parent_in_project<'a>(folder: &'a Path, user_home: &Path) -> Option<&'a Path> {
    let parent = folder.parent()?;
    if folder.join(".git").exists() || user_home.starts_with(parent) || parent.parent().is_none() {
        return None;
    }
    Some(parent)
}

/// `sessions` are the nearest folder's first, and newest first.
fn choose(mut sessions: Vec<Session>, pick: Pick, keepers: &Keepers, watch: &Watch) -> Result<Vec<Session>> {
    let index = match pick {
        Pick::Newest | Pick::NewestRepairable => 0,
        Pick::Stuck if sessions.len() == 1 => 0,
        Pick::Stuck => gravest(&sessions, keepers, watch),
        Pick::All => return Ok(sessions),
        Pick::LastChanged => return last_changed(sessions, keepers, watch),
    };
    watch.check()?;
    Ok(vec![sessions.swap_remove(index)])
}

fn gravest(sessions: &[Session], keepers: &Keepers, watch: &Watch) -> usize {
    let mut lacking_history = None;
    for (index, session) in sessions.iter().enumerate() {
        let Ok(report) = check(keepers, session, watch) else { continue };
        let is_rejected =
            report.remaining.is_some_and(|error| matches!(error.reason, Reason::NoRule | Reason::Untested));
        if report.state == State::Stuck || is_rejected {
            return index;
        }
        if report.state == State::HistoryMissing {
            lacking_history = lacking_history.or(Some(index));
        }
    }
    lacking_history.unwrap_or(0)
}

/// Judged by its own transcript, and without the caller's limits, under which any session could count as stuck.
fn check(keepers: &Keepers, session: &Session, watch: &Watch) -> Result<Report> {
    let rules = Options { stubs_huge_images: true, ..Options::default() };
    let settings = Settings { rules, is_dry_run: true, is_forced: false, keeps_journal: false };
    let paths = std::slice::from_ref(&session.path);
    mend_transcripts(keepers.of(session.agent)?, paths, &settings, watch)?.swap_remove(0).report
}

fn last_changed(sessions: Vec<Session>, keepers: &Keepers, watch: &Watch) -> Result<Vec<Session>> {
    let mut changed = Vec::new();
    for session in sessions {
        if let Some(change) = latest_change(keepers, &session, watch).map_err(Error::about(&session.path))? {
            changed.push((change, session));
        }
    }
    let last = changed.iter().map(|(change, _)| *change).max().ok_or(Error::NothingToUndo)?;
    changed.retain(|(change, _)| *change == last);
    if !last.is_move {
        changed.truncate(1);
    }
    Ok(changed.into_iter().map(|(_, session)| session).collect())
}

/// Whoever names no session may mean a later repair in another folder, and would then break one that works here.
fn refuse_if_overtaken(scope: Scope, session: &Session, watch: &Watch) -> Result<()> {
    let Some(change) = latest_change(scope.keepers, session, watch)? else { return Ok(()) };
    // A rewrite keeps the file's time, so a later one is the client's.
    let written = session.path.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    if written <= Duration::from_millis(change.number) {
        return Ok(());
    }
    for agent in scope.repairable() {
        let latest = Journals::latest_run_in(&scope.keepers.homes.of(agent), watch)?;
        if latest.is_some_and(|run| run.number() > change.number) {
            return Err(Error::LaterRepairElsewhere { id: session.id.clone() });
        }
    }
    Ok(())
}

/// What `listing` finds in the home of each agent that has a keeper, and why some may be missing.
pub fn on_disk(
    scope: Scope,
    listing: fn(&(dyn Keeper + 'static), &Watch) -> Result<Listing>,
    watch: &Watch,
) -> Result<(Vec<Session>, Vec<Error>)> {
    let (mut sessions, mut failures) = (Vec::new(), Vec::new());
    for agent in scope.repairable() {
        let mut found = listing(scope.keepers.of(agent)?, watch)?;
        sessions.extend(found.sessions.into_iter().map(|(id, path)| Session { agent, id, path }));
        failures.append(&mut found.failures);
    }
    Ok((sessions, failures))
}

/// Newest first.
fn in_folder(
    agents: &[Agent],
    keepers: &Keepers,
    cwd: &Path,
    limit: Option<usize>,
    watch: &Watch,
) -> Result<Vec<Session>> {
    Ok(rows(agents, keepers, Some(cwd), limit, watch)?.into_iter().map(Session::from).collect())
}

fn rows(
    agents: &[Agent],
    keepers: &Keepers,
    cwd: Option<&Path>,
    limit: Option<usize>,
    watch: &Watch,
) -> Result<Vec<Row>> {
    let (agents, homes, cwd) = (agents.to_vec(), keepers.homes.clone(), cwd.map(Path::to_owned));
    list::list(&list::Query { agents, homes, cwd, limit, ..list::Query::default() }, watch)
}

impl From<Row> for Session {
    fn from(row: Row) -> Self {
        Self { agent: row.agent, id: row.id, path: row.file_path }
    }
}
