//! Exposes reveal to JavaScript. A reveal makes Claude Code sessions appear in the session picker of a working folder.

use std::path::PathBuf;

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::find::{Search, Session};
use super::job::Job;
use super::sessions::Notice;
use super::{Promise, path_text};
use crate::agents::Agent;
use crate::agents::backend::Links;
use crate::agents::claude::reveal::{self, Revealer};
use crate::error::{Error, Result};
use crate::sessions::Backends;
use crate::sessions::find::Scope;

const NO_PICKER: Error = Error::NotRevealable("only Claude Code's picker depends on the folder that holds a file");

/// Returns Claude Code's home, in which a whole project is revealed. Fails if the search excludes Claude Code.
pub fn claude_home(scope: Scope) -> Result<PathBuf> {
    if scope.agents.contains(&Agent::Claude) { Ok(scope.backends.homes.home(Agent::Claude)) } else { Err(NO_PICKER) }
}

#[napi(object, object_to_js = false)]
pub struct RevealOptions {
    pub cwd: String,
    pub dry_run: bool,
    pub force: bool,
}

impl From<RevealOptions> for reveal::Request {
    fn from(options: RevealOptions) -> Self {
        Self { cwd: options.cwd.into(), is_dry_run: options.dry_run, is_forced: options.force }
    }
}

#[napi(object, object_from_js = false)]
pub struct Revealed {
    pub session: Session,
    pub cwd: String,
    /// The session had to be moved or edited. In a dry run, this means that it would have to be.
    pub is_needed: bool,
    pub notices: Vec<Notice>,
}

impl From<reveal::Revealed> for Revealed {
    fn from(reveal::Revealed { id, path, cwd, is_needed, notices }: reveal::Revealed) -> Self {
        let session = Session { format: Agent::Claude, id, file_path: path_text(&path) };
        Self { session, cwd, is_needed, notices: notices.into_iter().map(Notice::from).collect() }
    }
}

#[napi(catch_unwind, ts_return_type = "Promise<Revealed>")]
pub fn reveal_session<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    folders: Folders,
    options: RevealOptions,
) -> Promise<'env, Revealed> {
    job.run(env, move |context| {
        let backends = Backends::new(folders.into());
        let own = backends.identify(path.as_ref(), Links::Search, context)?;
        if own.agent != Agent::Claude {
            return Err(NO_PICKER);
        }
        Revealer::new(own.file.store.home, &backends.homes, &options.into(), context)?
            .reveal_session(&own.file.path)
            .map(Revealed::from)
    })
}

#[napi(object, object_from_js = false)]
pub struct Left {
    pub path: String,
    pub reason: String,
}

#[napi(object, object_from_js = false)]
pub struct RevealedProject {
    pub sessions: Vec<Revealed>,
    /// How many files were moved that belong to the project and not to one session.
    pub shared: u32,
    pub left: Vec<Left>,
}

#[napi(catch_unwind, ts_return_type = "Promise<RevealedProject>")]
pub fn reveal_project<'env>(
    env: &'env Env,
    job: &Job,
    from: String,
    search: Search,
    options: RevealOptions,
) -> Promise<'env, RevealedProject> {
    job.run(env, move |context| {
        let request = options.into();
        let project = search.run(|scope| {
            Revealer::new(claude_home(scope)?, &scope.backends.homes, &request, context)?.reveal_project(from.as_ref())
        })?;
        let left = project.left.into_iter().map(|left| Left { path: path_text(&left.path), reason: left.reason });
        Ok(RevealedProject {
            sessions: project.sessions.into_iter().map(Revealed::from).collect(),
            shared: project.shared as u32,
            left: left.collect(),
        })
    })
}
