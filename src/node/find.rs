//! Exposes the functions that find sessions on disk, by path, by id or by working folder, to JavaScript.

use std::path::PathBuf;

use napi_derive::napi;

use super::job::Job;
use super::{Promise, path_text};
use crate::agents::backend::Links;
use crate::agents::{Agent, Homes, claude};
use crate::fs;
use crate::sessions::find;
use crate::sessions::folder::{self, Pick};
use crate::sessions::list::{self, Query, Row};
use crate::sessions::{self, Backends};

/// Says which agents' sessions to search, and where their homes are.
#[napi(object)]
pub struct Search {
    pub agents: Vec<Agent>,
    pub homes: Homes,
}

impl Search {
    pub fn into_backends(self) -> Backends {
        Backends::searching(self.agents, self.homes)
    }
}

#[napi(object, object_from_js = false)]
pub struct Session {
    pub format: Agent,
    pub id: String,
    pub file_path: String,
}

impl From<sessions::Session> for Session {
    fn from(sessions::Session { agent, id, path }: sessions::Session) -> Self {
        Self { format: agent, id, file_path: path_text(&path) }
    }
}

#[napi(catch_unwind)]
pub fn locate_transcript(job: &Job, config_dir: PathBuf, session_id: String) -> Promise<Option<String>> {
    job.run(move |context| Ok(claude::locate(&config_dir, &session_id, context)?.as_deref().map(path_text)))
}

/// Lists the sessions that can be repaired, without opening them.
#[napi(catch_unwind)]
pub fn session_files(job: &Job, search: Search) -> Promise<Vec<Row>> {
    job.run(move |context| list::unopened(&search.into_backends(), context))
}

#[napi(catch_unwind)]
pub fn list_sessions(job: &Job, query: Query) -> Promise<Vec<Row>> {
    job.run(move |context| list::list(&query, context))
}

#[napi(object, object_from_js = false)]
pub struct Found {
    pub session: Session,
    pub cwd: Option<String>,
}

/// Returns the session in the file at `path`. `id` selects one if the file holds many.
#[napi(catch_unwind)]
pub fn session_at(job: &Job, path: PathBuf, id: Option<String>, search: Search) -> Promise<Found> {
    job.run(move |context| {
        let session = find::by_path(&search.into_backends(), &path, id, context)?;
        Ok(Found { cwd: find::cwd_of(&session, context)?, session: session.into() })
    })
}

#[napi(catch_unwind)]
pub fn session_with_id(job: &Job, start: String, search: Search) -> Promise<Session> {
    job.run(move |context| find::by_id(&search.into_backends(), &start, context).map(Session::from))
}

/// Returns the chosen session first. With the pick `stuck`, the folder's other sessions that need repair follow it.
#[napi(catch_unwind, ts_return_type = "Promise<[Row, ...Row[]]>")]
pub fn sessions_of_folder(job: &Job, cwd: PathBuf, pick: Pick, may_climb: bool, search: Search) -> Promise<Vec<Row>> {
    job.run(move |context| folder::rows(&search.into_backends(), &cwd, pick, may_climb, context))
}

/// Returns whether two absolute paths name the same folder on this system.
#[napi(catch_unwind)]
pub fn is_same_folder(first: PathBuf, second: PathBuf) -> bool {
    fs::is_same_folder(&first, &second)
}

/// Returns the agent's home folder that contains the transcript at the absolute `path`, if there is one.
#[napi(catch_unwind)]
pub fn home_around(agent: Agent, path: PathBuf, homes: Homes) -> Option<String> {
    let file = Backends::new(homes).locate(agent, &path, Links::Ignore).ok()?.file;
    file.is_in_home.then(|| path_text(&file.store.home))
}
