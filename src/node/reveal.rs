//! Putting sessions into the picker of a folder.

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::find::{Promise, Search, Session};
use super::job::Job;
use super::path_text;
use super::sessions::Notice;
use super::undo::Undone;
use crate::sessions::{Keepers, reveal};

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
    /// It had to be moved or edited, or in a dry run would have to.
    pub is_needed: bool,
    pub notices: Vec<Notice>,
}

impl From<reveal::Revealed> for Revealed {
    fn from(reveal::Revealed { session, cwd, is_needed, notices }: reveal::Revealed) -> Self {
        Self { session: session.into(), cwd, is_needed, notices: notices.into_iter().map(Notice::from).collect() }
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
    job.run(env, move |watch| {
        reveal::reveal_session(&Keepers::new(folders.into()), path.as_ref(), &options.into(), watch).map(Revealed::from)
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
    /// How many files that belong to no single session came along.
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
    job.run(env, move |watch| {
        let project = search.run(|scope| reveal::reveal_project(scope, from.as_ref(), &options.into(), watch))?;
        let left = project.left.into_iter().map(|left| Left { path: path_text(&left.path), reason: left.reason });
        Ok(RevealedProject {
            sessions: project.sessions.into_iter().map(Revealed::from).collect(),
            shared: project.shared as u32,
            left: left.collect(),
        })
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<Undone>")]
pub fn undo_project<'env>(
    env: &'env Env,
    job: &Job,
    from: String,
    search: Search,
    options: RevealOptions,
) -> Promise<'env, Undone> {
    job.run(env, move |watch| {
        search.run(|scope| reveal::undo_project(scope, from.as_ref(), &options.into(), watch)).map(Undone::from)
    })
}
