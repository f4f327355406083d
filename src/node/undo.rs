//! Taking repairs back, and discarding what that needs.

use napi::Env;
use napi_derive::napi;

use super::agents::Folders;
use super::find::{Promise, Search, Session};
use super::job::{Job, Trouble};
use super::path_text;
use crate::sessions::{self, Keepers, discard};

#[napi(object, object_from_js = false)]
pub struct UndoneFile {
    pub file_path: String,
    pub remaining: u32,
    pub error: Option<Trouble>,
}

#[napi(object, object_from_js = false)]
pub struct Undone {
    pub files: Vec<UndoneFile>,
    pub was_reveal: bool,
    pub remaining: u32,
}

impl From<sessions::Undone> for Undone {
    fn from(undone: sessions::Undone) -> Self {
        let files = undone.files.into_iter().map(|(path, outcome)| UndoneFile {
            file_path: path_text(&path),
            error: outcome.as_ref().err().map(Trouble::from),
            remaining: outcome.unwrap_or_default() as u32,
        });
        Self { files: files.collect(), was_reveal: undone.was_reveal, remaining: undone.remaining as u32 }
    }
}

#[napi(object, object_from_js = false)]
pub struct UndoneSession {
    pub session: Session,
    pub undone: Undone,
}

#[napi(catch_unwind, ts_return_type = "Promise<Undone>")]
pub fn undo_file<'env>(env: &'env Env, job: &Job, path: String, folders: Folders) -> Promise<'env, Undone> {
    job.run(env, move |watch| Ok(sessions::undo_file(&Keepers::new(folders.into()), path.as_ref(), watch)?.into()))
}

#[napi(catch_unwind, ts_return_type = "Promise<UndoneSession>")]
pub fn undo_session<'env>(
    env: &'env Env,
    job: &Job,
    path: String,
    folders: Folders,
    force: bool,
) -> Promise<'env, UndoneSession> {
    job.run(env, move |watch| {
        let (session, undone) = sessions::undo_session(&Keepers::new(folders.into()), path.as_ref(), force, watch)?;
        Ok(UndoneSession { session: session.into(), undone: undone.into() })
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<number>")]
pub fn discard_journals<'env>(env: &'env Env, job: &Job, path: String, folders: Folders) -> Promise<'env, u32> {
    job.run(env, move |watch| Ok(discard::by_path(&Keepers::new(folders.into()), path.as_ref(), watch)? as u32))
}

#[napi(catch_unwind, ts_return_type = "Promise<number>")]
pub fn discard_journals_by_id<'env>(env: &'env Env, job: &Job, start: String, search: Search) -> Promise<'env, u32> {
    job.run(env, move |watch| Ok(search.run(|scope| discard::by_start_of_id(scope, &start, watch))? as u32))
}
