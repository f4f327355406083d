//! Finds a session by its path or its id. The `folder` module finds sessions by their working folder.

use std::cmp::Reverse;
use std::path::Path;

use super::backends::{Backends, Session};
use super::list::{self, Row};
use crate::agents::Choice;
use crate::agents::backend::Links;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::job::JobContext;

/// Returns the session in the file at `path`. A database holds many sessions, so it also needs `id`.
pub fn by_path(backends: &Backends, path: &Path, id: Option<String>, job: &JobContext) -> Result<Session> {
    let input = Input::open(path, job)?.with_session(id);
    let agent = backends.agent_of(path, &input)?;
    if backends.get(agent).is_ok() {
        return Ok(backends.locate(agent, path, Links::Search)?.session());
    }
    Choice::Among(&backends.searched).agent_of(&input)?;
    let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Session { agent, id: agent.reader().head(&input)?.id.unwrap_or_else(stem), path: path.to_owned() })
}

/// Returns the working folder that a session ran in.
pub fn cwd_of(session: &Session, job: &JobContext) -> Result<Option<String>> {
    let input = Input::open(&session.path, job)?.with_session(Some(session.id.clone()));
    Ok(session.agent.reader().head(&input)?.cwd)
}

/// Returns the session whose id is `start`, or else the only session whose id begins with `start`.
pub fn by_id(backends: &Backends, start: &str, job: &JobContext) -> Result<Session> {
    let OnDisk { sessions: mut matches, archived, failures } = on_disk(backends, job)?;
    matches.retain(|session| session.id.starts_with(start));
    let has_exact = |matches: &[Session]| matches.iter().any(|session| session.id == start);
    if !has_exact(&matches) {
        let agents = backends.searched.iter().copied().filter(|&agent| backends.get(agent).is_err()).collect();
        let query = list::Query { agents, homes: backends.homes.clone(), ..Default::default() };
        let others = list::list(&query, job)?;
        matches.extend(others.into_iter().filter(|row| row.id.starts_with(start)).map(Session::from));
    }
    if !matches.iter().any(|session| backends.get(session.agent).is_err() || has_messages(session, job)) {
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
    // One id can exist in several projects, because a client that fails to find a session may create an empty file for
    // it. Prefer a file that has messages, and then the newest.
    if matches.len() > 1 {
        let modified = |session: &Session| session.path.metadata().and_then(|metadata| metadata.modified()).ok();
        matches.sort_by_cached_key(|session| Reverse((has_messages(session, job), modified(session))));
    }
    let Some(found) = matches.into_iter().next() else {
        // Report a listing error first, because the session may be in the folder that could not be read.
        let not_found =
            || Error::NoSessionWithId { start: start.to_owned(), places: backends.places(&backends.searched) };
        return Err(failures.into_iter().next().unwrap_or_else(not_found));
    };
    tracing::debug!(path = ?found.path, "found the session by its id");
    Ok(found)
}

fn has_messages(session: &Session, job: &JobContext) -> bool {
    let head = Input::open(&session.path, job).and_then(|input| session.agent.reader().head(&input));
    head.is_ok_and(|head| head.is_session)
}

#[derive(Default)]
pub struct OnDisk {
    pub sessions: Vec<Session>,
    pub archived: Vec<Session>,
    /// Errors during the listing, which may have hidden some sessions.
    pub failures: Vec<Error>,
}

/// Lists the sessions that can be repaired, without opening them.
pub fn on_disk(backends: &Backends, job: &JobContext) -> Result<OnDisk> {
    let mut all = OnDisk::default();
    for agent in backends.repairable() {
        let mut found = backends.get(agent)?.list(&backends.homes.home(agent), job);
        let session = |(id, path)| Session { agent, id, path };
        all.sessions.extend(found.sessions.into_iter().map(session));
        all.archived.extend(found.archived.into_iter().map(session));
        all.failures.append(&mut found.walk.failures);
    }
    job.check().map(|()| all)
}

impl From<Row> for Session {
    fn from(row: Row) -> Self {
        Self { agent: row.format, id: row.id, path: row.file_path }
    }
}
