//! Exposes the functions that find sessions on disk, by path, by id or by working folder, to JavaScript.

use std::path::Path;
use std::time::UNIX_EPOCH;

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::job::Job;
use super::list::ListedSession;
use super::{Promise, number, path_text};
use crate::agents::backend::Links;
use crate::agents::{Agent, claude};
use crate::error::{Error, Result};
use crate::fs;
use crate::job::JobContext;
use crate::sessions::find::{self, Scope};
use crate::sessions::folder::{self, Pick};
use crate::sessions::{self, Backends};

/// Says which agents' sessions to search, and where their homes are.
#[napi(object, object_to_js = false)]
pub struct Search {
    #[napi(ts_type = "import('../index.js').AgentFormat[]")]
    pub formats: Vec<Agent>,
    pub folders: Folders,
}

impl Search {
    pub fn run<T>(self, work: impl FnOnce(Scope) -> T) -> T {
        work(Scope { backends: &Backends::new(self.folders.into()), agents: &self.formats })
    }
}

#[napi(object, object_from_js = false)]
pub struct Session {
    #[napi(ts_type = "import('../index.js').AgentFormat")]
    pub format: Agent,
    pub id: String,
    pub file_path: String,
}

impl From<sessions::Session> for Session {
    fn from(sessions::Session { agent, id, path }: sessions::Session) -> Self {
        Self { format: agent, id, file_path: path_text(&path) }
    }
}

#[napi(catch_unwind, ts_return_type = "Promise<string | null>")]
pub fn locate_transcript<'env>(
    env: &'env Env,
    job: &Job,
    config_dir: String,
    session_id: String,
) -> Promise<'env, Option<String>> {
    job.run(env, move |context| {
        Ok(claude::locate(config_dir.as_ref(), &session_id, context)?.as_deref().map(path_text))
    })
}

#[napi(object, object_from_js = false)]
pub struct SessionFile {
    pub session: Session,
    pub modified_at: f64,
    pub bytes: f64,
}

fn with_size(session: sessions::Session) -> Result<Option<SessionFile>> {
    let Some(metadata) = fs::if_present(session.path.metadata()).map_err(Error::at(&session.path))? else {
        return Ok(None);
    };
    let age = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    let modified_at = number(age.as_millis() as u64);
    let bytes = number(metadata.len());
    Ok(Some(SessionFile { session: session.into(), modified_at, bytes }))
}

fn files_in(scope: Scope, context: &JobContext) -> Result<Vec<SessionFile>> {
    let find::OnDisk { sessions, mut failures, .. } = find::on_disk(scope, context)?;
    let mut files = Vec::new();
    for session in sessions {
        context.step()?;
        match with_size(session) {
            Ok(file) => files.extend(file),
            Err(error) => failures.push(error),
        }
    }
    for failure in failures {
        context.warn(failure.code(), failure.to_string());
    }
    Ok(files)
}

/// Lists the sessions that can be repaired, without opening them.
#[napi(catch_unwind, ts_return_type = "Promise<SessionFile[]>")]
pub fn session_files<'env>(env: &'env Env, job: &Job, search: Search) -> Promise<'env, Vec<SessionFile>> {
    job.run(env, move |context| search.run(|scope| files_in(scope, context)))
}

#[napi(object, object_from_js = false)]
pub struct Found {
    pub session: Session,
    pub cwd: Option<String>,
}

/// Returns the session in the file at `path`. `id` selects one if the file holds many.
#[napi(catch_unwind, ts_return_type = "Promise<Found>")]
pub fn session_at<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    id: Option<String>,
    search: Search,
) -> Promise<'env, Found> {
    job.run(env, move |context| {
        let session = search.run(|scope| find::by_path(scope, path.as_ref(), id, context))?;
        Ok(Found { cwd: find::cwd_of(&session, context)?, session: session.into() })
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<Session>")]
pub fn session_with_id<'env>(env: &'env Env, job: &Job, start: String, search: Search) -> Promise<'env, Session> {
    job.run(env, move |context| search.run(|scope| find::by_id(scope, &start, context)).map(Session::from))
}

#[napi(string_enum = "kebab-case")]
pub enum FolderPick {
    Newest,
    NewestOriginal,
    NewestRepairable,
    Stuck,
    LastChanged,
}

#[napi(object, object_to_js = false)]
pub struct FolderQuery {
    pub cwd: String,
    pub pick: FolderPick,
    /// If the folder has no session, use the nearest parent folder that has one.
    pub may_climb: bool,
}

/// Returns the chosen session first. With the pick `stuck`, the folder's other sessions that need repair follow it.
#[napi(catch_unwind, ts_return_type = "Promise<[ListedSession, ...ListedSession[]]>")]
pub fn sessions_of_folder<'env>(
    env: &'env Env,
    job: &Job,
    query: FolderQuery,
    search: Search,
) -> Promise<'env, Vec<ListedSession>> {
    let pick = match query.pick {
        FolderPick::Newest => Pick::Newest,
        FolderPick::NewestOriginal => Pick::NewestOriginal,
        FolderPick::NewestRepairable => Pick::NewestRepairable,
        FolderPick::Stuck => Pick::Stuck,
        FolderPick::LastChanged => Pick::LastChanged,
    };
    job.run(env, move |context| {
        let rows = search.run(|scope| folder::rows(scope, query.cwd.as_ref(), pick, query.may_climb, context))?;
        Ok(rows.into_iter().map(ListedSession::from).collect())
    })
}

/// Returns whether two absolute paths name the same folder on this system.
#[napi(catch_unwind)]
pub fn is_same_folder(first: String, second: String) -> bool {
    fs::is_same_folder(first.as_ref(), second.as_ref())
}

/// Returns the agent's home folder that contains the transcript at the absolute `path`, if there is one.
#[napi(catch_unwind)]
pub fn home_around(
    #[napi(ts_arg_type = "import('../index.js').AgentFormat")] agent: Agent,
    path: String,
    folders: Folders,
) -> Option<String> {
    let file = Backends::new(folders.into()).locate(agent, Path::new(&path), Links::Ignore).ok()?.file;
    file.is_in_home.then(|| path_text(&file.store.home))
}
