//! Which session a path, an id or a folder means.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::backends::{Backends, Session};
use super::conversation::Settings;
use super::history::history;
use super::list::{self, Row};
use super::repair::repair_files;
use crate::agents::backend::Links;
use crate::agents::{Agent, Choice};
use crate::error::{Error, Result};
use crate::import::Input;
use crate::repair::{Options, Reason, Report, State};
use crate::watch::Watch;

/// Where to look: in the homes of these agents, and in no other.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub backends: &'a Backends,
    pub agents: &'a [Agent],
}

impl Scope<'_> {
    pub fn repairable(self) -> Vec<Agent> {
        self.agents.iter().copied().filter(|&agent| self.backends.of(agent).is_ok()).collect()
    }

    fn only_read(self) -> Vec<Agent> {
        self.agents.iter().copied().filter(|&agent| self.backends.of(agent).is_err()).collect()
    }

    pub fn places(self, agents: &[Agent]) -> Vec<PathBuf> {
        agents.iter().rev().flat_map(|&agent| self.backends.homes.places(agent)).collect()
    }
}

/// Which of a folder's sessions is meant.
#[derive(Clone, Copy, Debug)]
pub enum Pick {
    Newest,
    NewestRepairable,
    /// The newest that is stuck or was rejected, or else that lacks history, or else the newest that can be repaired.
    Stuck,
    /// The one that was repaired or revealed last.
    LastChanged,
    /// All that can be repaired.
    All,
    /// Like `All`, but the folders above count even if the folder has sessions of its own.
    AllWithParents,
}

/// The session in the file at `path`. A database holds many, and needs `id`.
pub fn by_path(scope: Scope, path: &Path, id: Option<String>, watch: &Watch) -> Result<Session> {
    let input = Input::open(path, watch)?.with_session(id);
    let agent = scope.backends.agent_of(path, &input)?;
    if scope.backends.of(agent).is_ok() {
        return Ok(scope.backends.locate(agent, path, Links::Search)?.session());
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
    let OnDisk { sessions: mut matches, archived, failures } = on_disk(scope, watch)?;
    matches.retain(|session| session.id.starts_with(start));
    let has_exact = |matches: &[Session]| matches.iter().any(|session| session.id == start);
    if !has_exact(&matches) {
        let others = rows(&scope.only_read(), scope.backends, None, None, watch)?;
        matches.extend(others.into_iter().filter(|row| row.id.starts_with(start)).map(Session::from));
    }
    if !matches.iter().any(|session| scope.backends.of(session.agent).is_err() || has_messages(session, watch)) {
        matches.extend(archived.into_iter().filter(|session| session.id.starts_with(start)));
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

/// At least one session of the working folder `cwd`. With `may_climb`, the folders above it in its project count too:
/// for the newest only if it has none. If none of them has a session, those that worked in `cwd` for a while count.
pub fn by_folder(scope: Scope, cwd: &Path, pick: Pick, may_climb: bool, watch: &Watch) -> Result<Vec<Session>> {
    let (agents, limit) = match pick {
        Pick::Newest => (scope.agents.to_vec(), Some(1)),
        Pick::NewestRepairable => (scope.repairable(), Some(1)),
        Pick::Stuck | Pick::LastChanged | Pick::All | Pick::AllWithParents => (scope.repairable(), None),
    };
    let mut sessions = Vec::new();
    let mut folder = Some(cwd);
    while let Some(current) = folder {
        sessions.append(&mut in_folder(&agents, scope.backends, current, limit, watch)?);
        let looks_on = sessions.is_empty() || matches!(pick, Pick::Stuck | Pick::AllWithParents);
        // A folder that is not there may be a slip of the hand, and is in no project.
        if !(may_climb && looks_on && current.is_dir()) {
            break;
        }
        folder = parent_in_project(current, &scope.backends.homes.environment.user_home);
    }
    if sessions.is_empty() {
        let agents = agents.iter().copied().filter(|agent| agent.profile().backend.is_some()).collect();
        let homes = scope.backends.homes.clone();
        let query = list::Query {
            agents,
            homes,
            cwd: Some(cwd.to_owned()),
            searches_turns: true,
            limit,
            count_messages: false,
        };
        sessions.extend(list::list(&query, watch)?.into_iter().map(Session::from));
    }
    if !sessions.is_empty() {
        tracing::debug!(?cwd, count = sessions.len(), ?pick, "choosing among a folder's sessions");
        return choose(sessions, pick, scope, watch);
    }
    let failures = on_disk(scope, watch)?.failures;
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
fn choose(mut sessions: Vec<Session>, pick: Pick, scope: Scope, watch: &Watch) -> Result<Vec<Session>> {
    let index = match pick {
        Pick::Newest | Pick::NewestRepairable => 0,
        Pick::Stuck if sessions.len() == 1 => 0,
        Pick::Stuck => gravest(&sessions, scope.backends, watch),
        Pick::All | Pick::AllWithParents => return Ok(sessions),
        Pick::LastChanged => {
            let changes = history(scope, &sessions, false, watch)?;
            return Ok(vec![changes.first().ok_or(Error::NothingToUndo)?.sessions[0].session()]);
        }
    };
    watch.check()?;
    Ok(vec![sessions.swap_remove(index)])
}

fn gravest(sessions: &[Session], backends: &Backends, watch: &Watch) -> usize {
    let mut lacking_history = None;
    for (index, session) in sessions.iter().enumerate() {
        let Ok(report) = check(backends, session, watch) else { continue };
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
fn check(backends: &Backends, session: &Session, watch: &Watch) -> Result<Report> {
    let rules = Options { stubs_huge_images: true, ..Options::default() };
    let settings = Settings { rules, is_dry_run: true, ..Settings::default() };
    let own = backends.locate(session.agent, &session.path, Links::Ignore)?;
    repair_files(&own, Some(&[]), &settings, watch)?.swap_remove(0).report
}

#[derive(Default)]
pub struct OnDisk {
    pub sessions: Vec<Session>,
    pub archived: Vec<Session>,
    /// Why some sessions may be missing.
    pub failures: Vec<Error>,
}

/// Lists the sessions that can be repaired, without opening them.
pub fn on_disk(scope: Scope, watch: &Watch) -> Result<OnDisk> {
    let mut all = OnDisk::default();
    for agent in scope.repairable() {
        let mut found = scope.backends.of(agent)?.list(&scope.backends.homes.of(agent), watch);
        let session = |(id, path)| Session { agent, id, path };
        all.sessions.extend(found.sessions.into_iter().map(session));
        all.archived.extend(found.archived.into_iter().map(session));
        all.failures.append(&mut found.walk.failures);
    }
    watch.check().map(|()| all)
}

/// Newest first.
fn in_folder(
    agents: &[Agent],
    backends: &Backends,
    cwd: &Path,
    limit: Option<usize>,
    watch: &Watch,
) -> Result<Vec<Session>> {
    Ok(rows(agents, backends, Some(cwd), limit, watch)?.into_iter().map(Session::from).collect())
}

fn rows(
    agents: &[Agent],
    backends: &Backends,
    cwd: Option<&Path>,
    limit: Option<usize>,
    watch: &Watch,
) -> Result<Vec<Row>> {
    let (agents, homes, cwd) = (agents.to_vec(), backends.homes.clone(), cwd.map(Path::to_owned));
    list::list(&list::Query { agents, homes, cwd, limit, ..list::Query::default() }, watch)
}

impl From<Row> for Session {
    fn from(row: Row) -> Self {
        Self { agent: row.agent, id: row.id, path: row.file_path }
    }
}
